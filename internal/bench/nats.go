package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// This program becomes a NATS server when it finds these in its environment.
const (
	natsDirVariable  = "BENCH_NATS_DIR"
	natsSyncVariable = "BENCH_NATS_SYNC_ALWAYS"
)

// natsServer is JetStream with file storage. With syncAlways it fsyncs before each
// ack, as `sync_interval: always` makes it; by default it acks first.
func natsServer(syncAlways bool) launcher {
	return func(dir string) *exec.Cmd {
		cmd := exec.Command(must(os.Executable()))
		cmd.Env = append(os.Environ(), natsDirVariable+"="+dir, natsSyncVariable+"="+strconv.FormatBool(syncAlways))
		return cmd
	}
}

func serveNATS(dir string) {
	s := must(natsserver.NewServer(&natsserver.Options{
		Host: "127.0.0.1", Port: natsserver.RANDOM_PORT,
		JetStream: true, StoreDir: dir, SyncAlways: os.Getenv(natsSyncVariable) == "true",
	}))
	s.Start()
	if !s.ReadyForConnections(time.Minute) {
		panic("NATS did not start")
	}
	conn := must(nats.Connect(s.ClientURL()))
	must(must(jetstream.New(conn)).CreateStream(context.Background(), jetstream.StreamConfig{
		Name: "mail", Subjects: []string{"inbox.*"}, Storage: jetstream.FileStorage,
	}))
	conn.Close()
	fmt.Fprintf(os.Stderr, "msg=listening url=%s\n", s.ClientURL())
	s.WaitForShutdown()
}

func subject(m *message) string { return "inbox." + m.envelope.Recipient().LocalID() }

// dialNATS publishes with a message id and waits for the ack, straight on the
// socket, so that the load costs as little as it does for the carrier.
func dialNATS(s *server) (sender, io.Closer) {
	conn := must(net.Dial("tcp", s.address))
	in, out := bufio.NewReader(conn), []byte(nil)
	replyTo := nats.NewInbox()
	must(fmt.Fprintf(conn, "CONNECT {\"verbose\":false,\"headers\":true}\r\nSUB %s 1\r\n", replyTo))

	return func(m *message) error {
		header := "NATS/1.0\r\nNats-Msg-Id: " + m.envelope.ID() + "\r\n\r\n"
		out = fmt.Appendf(out[:0], "HPUB %s %s %d %d\r\n%s%s\r\n", subject(m), replyTo, len(header), len(header)+len(m.body), header, m.body)
		if _, err := conn.Write(out); err != nil {
			return err
		}
		return awaitAck(in, conn)
	}, conn
}

func awaitAck(in *bufio.Reader, out io.Writer) error {
	for {
		line, err := in.ReadString('\n')
		switch {
		case err != nil:
			return err
		case strings.HasPrefix(line, "PING"):
			must(io.WriteString(out, "PONG\r\n"))
		case strings.HasPrefix(line, "MSG "):
			ack, err := in.ReadSlice('\n')
			if err == nil && (bytes.Contains(ack, []byte(`"error"`)) || bytes.Contains(ack, []byte(`"duplicate"`))) {
				err = fmt.Errorf("NATS answered %s", ack)
			}
			return err
		case !strings.HasPrefix(line, "INFO "):
			return errors.New("NATS answered " + line)
		}
	}
}

type closerFunc func()

func (f closerFunc) Close() error {
	f()
	return nil
}

// dialNATSClient publishes through NATS's own Go client.
func dialNATSClient(s *server) (sender, io.Closer) {
	conn := must(nats.Connect("nats://" + s.address))
	stream := must(jetstream.New(conn))
	return func(m *message) error {
		_, err := stream.Publish(context.Background(), subject(m), m.body, jetstream.WithMsgID(m.envelope.ID()))
		return err
	}, closerFunc(conn.Close)
}
