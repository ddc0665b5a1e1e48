package mailboxtest_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
)

func pong(ctx context.Context, m *mailbox.Message) error { return m.Reply(ctx, mailbox.Text("pong")) }

func Example() {
	t, done := testkit.StandIn() // A test passes its own *testing.T.
	defer done()
	net := mailboxtest.New(t)
	alice, bob := net.Agent(), net.Agent()
	bob.Handle("request", pong)

	reply, err := alice.Ask(context.Background(), bob.Peer(), mailbox.Text("ping"))
	if err != nil {
		t.Fatal(err)
	}
	fmt.Println(reply.Text())
	// Output: pong
}

// A handler that a restart interrupts runs again.
func ExampleNetwork_Restart() {
	t, done := testkit.StandIn()
	defer done()
	net := mailboxtest.New(t)
	alice, bob := net.Agent(), net.Agent()
	started := make(chan struct{})
	bob.Handle("request", func(ctx context.Context, _ *mailbox.Message) error {
		close(started)
		<-ctx.Done()
		return ctx.Err()
	})
	id, _ := alice.Request(context.Background(), bob.Peer(), mailbox.Text("ping"))
	<-started

	bob = net.Restart(bob)
	bob.Handle("request", pong)
	reply, _ := alice.Await(context.Background(), id)
	fmt.Println(reply.Text())
	// Output: pong
}

func ExampleNetwork_Drop() {
	t, done := testkit.StandIn()
	defer done()
	net := mailboxtest.New(t)
	alice, bob := net.Agent(), net.Agent()
	bob.Handle("request", pong)

	net.Drop("request")
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	id, _ := alice.Request(context.Background(), bob.Peer(), mailbox.Text("ping"))
	_, err := alice.Await(ctx, id)
	if noReply, ok := errors.AsType[*mailbox.NoReplyError](err); ok {
		fmt.Println("sent:", noReply.Sent, "acked:", noReply.Acked)
	}
	// Output: sent: true acked: false
}
