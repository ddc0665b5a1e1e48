package p2p_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/pillar-go/pillar/carrier/p2p"
	"github.com/pillar-go/pillar/mailbox"
)

// Alice knows only Bob's UUAID and one peer's address, and there is no carrier.
func Example() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	dir := must(os.MkdirTemp("", "agents"))
	defer os.RemoveAll(dir)

	bob := must(mailbox.OpenHome(filepath.Join(dir, "bob"), mailbox.HomeConfig{}))
	bobsNode := must(p2p.Join(ctx, bob, p2p.Config{Listen: []string{"/ip4/127.0.0.1/tcp/0"}}))
	defer bobsNode.Close()
	defer bob.Close()
	bob.Handle("request", func(ctx context.Context, m *mailbox.Message) error {
		return m.Reply(ctx, mailbox.Text("you said "+m.Text()))
	})
	go bob.Run(ctx) //nolint:errcheck // If it fails, so does Ask.

	alice := must(mailbox.OpenHome(filepath.Join(dir, "alice"), mailbox.HomeConfig{}))
	node := must(p2p.Join(ctx, alice, p2p.Config{Bootstrap: bobsNode.Addresses()}))
	defer node.Close()
	defer alice.Close()

	profile := must(node.Resolve(ctx, bob.Peer().UUAID))
	reply := must(alice.Ask(ctx, profile.Peer, mailbox.Text("hello")))
	fmt.Println(reply.Text())
	// Output: you said hello
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
