//go:build unix

package mailbox_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/mailbox"
)

// The test binary starts itself as a carrier or a receiver when this is set.
const roleVariable = "MAILBOX_TEST_ROLE"

func TestMain(m *testing.M) {
	roles := map[string]func(dir string) error{"carrier": beCarrier, "receiver": beReceiver}
	if role := roles[os.Getenv(roleVariable)]; role != nil {
		go func() {
			_, _ = os.Stdin.Read(make([]byte, 1)) // It ends when the test does.
			os.Exit(0)
		}()
		fmt.Fprintln(os.Stderr, role(os.Args[1]))
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

func beCarrier(dir string) error {
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	store, err := sqlitestore.Open(filepath.Join(dir, "carrier.db"))
	if err != nil {
		return err
	}
	server, err := carrier.NewServer(carrier.ServerConfig{Store: store, Limits: carrier.FleetLimits()})
	if err != nil {
		return err
	}
	return http.Serve(listener, server)
}

// beReceiver prints the text of each message that it handles.
func beReceiver(dir string) error {
	agent, err := mailbox.OpenHome(dir, mailbox.HomeConfig{})
	if err != nil {
		return err
	}
	agent.Handle("message", func(_ context.Context, m *mailbox.Message) error {
		_, err := fmt.Println(m.Text())
		return err
	})
	return agent.Run(context.Background())
}

// startRole returns a function that ends the process with SIGKILL.
func startRole(tb testing.TB, role, dir string, prepare func(*exec.Cmd)) (kill func()) {
	cmd := exec.Command(os.Args[0], dir)
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+role), os.Stderr
	prepare(cmd)
	_, err := cmd.StdinPipe()
	require.NoError(tb, err)
	require.NoError(tb, cmd.Start())
	kill = sync.OnceFunc(func() {
		assert.NoError(tb, cmd.Process.Kill())
		assert.ErrorContains(tb, cmd.Wait(), "killed")
	})
	tb.Cleanup(kill)
	return kill
}

// carrierProcess keeps its port across restarts, because the test holds the socket.
type carrierProcess struct {
	url    string
	socket *os.File
	kill   func()
}

func startCarrier(tb testing.TB, dir string) *carrierProcess {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(tb, err)
	defer listener.Close()
	c := &carrierProcess{url: "http://" + listener.Addr().String()}
	c.socket, err = listener.File()
	require.NoError(tb, err)
	tb.Cleanup(func() { c.socket.Close() })
	c.start(tb, dir)
	return c
}

func (c *carrierProcess) start(tb testing.TB, dir string) {
	c.kill = startRole(tb, "carrier", dir, func(cmd *exec.Cmd) { cmd.ExtraFiles = []*os.File{c.socket} })
}

func openOn(tb testing.TB, dir string, carriers ...string) *mailbox.Agent {
	agent, err := mailbox.OpenHome(dir, mailbox.HomeConfig{Carriers: carriers})
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, agent.Close()) })
	return agent
}

// output is what one life of the receiver has printed.
type output struct {
	mu   sync.Mutex
	text strings.Builder
	// lines counts the messages.
	lines int
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lines += strings.Count(string(p), "\n")
	return o.text.Write(p)
}

func (o *output) count() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.lines
}

func TestNothingIsLostWhenCarriersAndTheReceiverAreKilled(t *testing.T) {
	const senders, patience = 4, 10 * time.Minute
	total := 10_000
	if testing.Short() {
		total = 200
	}
	killed, wiped, steady := startCarrier(t, t.TempDir()), startCarrier(t, t.TempDir()), startCarrier(t, t.TempDir())
	home := t.TempDir()
	receiver := openOn(t, home, killed.url, wiped.url, steady.url) // Here it only looks on.

	// Each quarter is let go by the test, so that every fault strikes while mail flows.
	quarters := [4]chan struct{}{make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan struct{})}
	var sending sync.WaitGroup
	for s := range senders {
		sender := openOn(t, t.TempDir(), killed.url, wiped.url, steady.url)
		sending.Go(func() {
			for i := range total / senders {
				select {
				case <-quarters[i*len(quarters)*senders/total]:
				case <-t.Context().Done():
					return
				}
				if _, err := sender.Send(t.Context(), receiver.Peer(), mailbox.Text(fmt.Sprintf("%d/%d", s, i))); err != nil {
					assert.ErrorIs(t, err, mailbox.ErrQueued)
				}
			}
		})
	}
	t.Cleanup(sending.Wait)

	var lives []*output
	var killReceiver func()
	startReceiver := func() {
		life := &output{}
		lives = append(lives, life)
		killReceiver = startRole(t, "receiver", home, func(cmd *exec.Cmd) { cmd.Stdout = life })
	}
	restartReceiver := func() {
		killReceiver()
		startReceiver()
	}
	startReceiver()
	for quarter, fault := range []func(){
		restartReceiver,
		func() { killed.kill(); killed.socket.Close() },
		func() { wiped.kill(); wiped.start(t, t.TempDir()) },
		restartReceiver,
	} {
		close(quarters[quarter])
		require.Eventually(t, func() bool {
			handled := 0
			for _, life := range lives {
				handled += life.count()
			}
			return handled >= (2*quarter+1)*total/8
		}, patience, time.Millisecond)
		fault()
	}
	require.Eventually(t, func() bool {
		status, err := receiver.Mailbox().Status(t.Context())
		return err == nil && status.Head.Seq >= int64(total) && status.Unread == 0
	}, patience, 50*time.Millisecond)
	killReceiver()

	repeats := requireOnceEach(t, lives, total)
	t.Logf("%d messages handled, %d of them again after a kill", total, repeats)
	head, err := receiver.Mailbox().Verify(t.Context())
	require.NoError(t, err)
	require.Equal(t, int64(total), head.Seq)
}

// requireOnceEach allows a repeat only of the message that was a sender's last in an
// earlier life, since a sender's messages are handled one at a time.
func requireOnceEach(t *testing.T, lives []*output, total int) (repeats int) {
	seen, inProgress := map[string]bool{}, map[string]bool{}
	for _, life := range lives {
		lastOf := map[string]string{}
		for text := range strings.FieldsSeq(life.text.String()) {
			if seen[text] {
				require.True(t, inProgress[text], "%s was repeated though no kill interrupted it", text)
				delete(inProgress, text)
				repeats++
			}
			sender, _, _ := strings.Cut(text, "/")
			seen[text], lastOf[sender] = true, text
		}
		for _, text := range lastOf {
			inProgress[text] = true
		}
	}
	require.Equal(t, total, len(seen))
	return repeats
}
