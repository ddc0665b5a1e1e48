// Quickstart runs a carrier and two agents in one process: one asks, and the other
// acks and answers. It takes no arguments and leaves nothing behind.
package main

import (
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/mailbox"
)

type question struct {
	A, B int
}

type answer struct {
	Sum int
}

func main() {
	if err := run(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(out io.Writer) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "pillar-quickstart-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	// A carrier is an http.Handler. It relays mail that it cannot read.
	store, err := sqlitestore.Open(filepath.Join(dir, "carrier.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	relay, err := carrier.NewServer(carrier.ServerConfig{Store: store})
	if err != nil {
		return err
	}
	defer relay.Close()
	server := httptest.NewServer(relay) // Any HTTP server will do; this one finds a free port.
	defer server.Close()
	fmt.Fprintln(out, "carrier:", server.URL)

	// An agent lives in a folder, where it gets an identity the first time.
	config := mailbox.HomeConfig{Carriers: []string{server.URL}}
	alice, err := mailbox.OpenHome(filepath.Join(dir, "alice"), config)
	if err != nil {
		return err
	}
	defer alice.Close()
	bob, err := mailbox.OpenHome(filepath.Join(dir, "bob"), config)
	if err != nil {
		return err
	}
	defer bob.Close()
	fmt.Fprintf(out, "alice:   %s\nbob:     %s\n", alice.Peer(), bob.Peer())

	bob.Handle("request", func(ctx context.Context, m *mailbox.Message) error {
		var q question
		if err := m.Decode(&q); err != nil {
			return mailbox.Permanent(err)
		}
		return m.Reply(ctx, answer{Sum: q.A + q.B})
	})
	go bob.Run(ctx) //nolint:errcheck // If it fails, Ask times out and says so.

	fmt.Fprintln(out, "alice asks: what is 2 + 3?")
	reply, err := alice.Ask(ctx, bob.Peer(), question{A: 2, B: 3},
		mailbox.OnAck(func(*mailbox.Message) { fmt.Fprintln(out, "bob acks") }))
	if err != nil {
		return err
	}
	var a answer
	if err := reply.Decode(&a); err != nil {
		return err
	}
	fmt.Fprintln(out, "bob replies:", a.Sum)
	return nil
}
