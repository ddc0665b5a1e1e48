package mailbox_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// twoAgents opens two homes on a carrier in this process.
func twoAgents() (alice, bob *mailbox.Agent, relay *carriertest.Carrier, closeAll func()) {
	t, done := testkit.StandIn()
	relay = carriertest.New(t)
	dir, err := os.MkdirTemp("", "pillar-example-")
	check(err)
	open := func(name string) *mailbox.Agent {
		agent, err := mailbox.OpenHome(filepath.Join(dir, name), mailbox.HomeConfig{
			Identity: testkit.Identity(t, name), Carriers: []string{relay.URL}, HTTPClient: relay.HTTPClient(),
		})
		check(err)
		return agent
	}
	alice, bob = open("alice"), open("bob")
	return alice, bob, relay, func() {
		check(errors.Join(alice.Close(), bob.Close(), os.RemoveAll(dir)))
		done()
	}
}

// One agent serves a typed request, and another asks.
func Example() {
	alice, bob, _, closeAll := twoAgents() // Each comes from mailbox.OpenHome.
	defer closeAll()
	ctx := context.Background()

	type question struct{ A, B int }
	type answer struct{ Sum int }
	bob.Handle("request:add", func(ctx context.Context, m *mailbox.Message) error {
		var q question
		if err := m.Decode(&q); err != nil {
			return mailbox.Permanent(err)
		}
		return m.Reply(ctx, answer{Sum: q.A + q.B})
	})
	go func() { check(bob.Run(ctx)) }()

	reply, err := alice.Ask(ctx, bob.Peer(), question{A: 2, B: 3}, mailbox.WithKind("request:add"))
	check(err)
	var a answer
	check(reply.Decode(&a))
	fmt.Println(a.Sum)
	// Output: 5
}

// Mail that no carrier takes is queued, not lost. With a key it is safe to send again.
func ExampleAgent_Send() {
	alice, bob, relay, closeAll := twoAgents()
	defer closeAll()
	ctx := context.Background()

	relay.Stop()
	id, err := alice.Send(ctx, bob.Peer(), mailbox.Text("job 7 is done"), mailbox.WithKey("job-7"))
	fmt.Println("queued:", errors.Is(err, mailbox.ErrQueued))

	relay.Start()
	again, _ := alice.Send(ctx, bob.Peer(), mailbox.Text("job 7 is done"), mailbox.WithKey("job-7"))
	fmt.Println("same mail:", again == id)
	// Output:
	// queued: true
	// same mail: true
}

// A program without handlers fetches its mail and reads it.
func ExampleAgent_Fetch() {
	alice, bob, _, closeAll := twoAgents()
	defer closeAll()
	ctx := context.Background()
	_, err := alice.Send(ctx, bob.Peer(), mailbox.Text("hello"))
	check(err)

	_, err = bob.Fetch(ctx)
	check(err)
	for m, err := range bob.Messages(ctx, mailbox.Query{Unread: true}) {
		check(err)
		fmt.Println(m.Kind, m.Text())
		check(bob.Mailbox().MarkRead(ctx, m.Seq))
	}
	// Output: message hello
}

// A wait that ends leaves the request on its way. Its id can be awaited again, also
// after a restart.
func ExampleAgent_Await() {
	alice, bob, _, closeAll := twoAgents()
	defer closeAll()
	ctx := context.Background()
	id, err := alice.Request(ctx, bob.Peer(), mailbox.Text("are you there?"))
	check(err)

	brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	_, err = alice.Await(brief, id)
	if noReply, ok := errors.AsType[*mailbox.NoReplyError](err); ok {
		fmt.Println("sent:", noReply.Sent, "acked:", noReply.Acked)
	}

	bob.Handle("request", func(ctx context.Context, m *mailbox.Message) error { return m.Reply(ctx, mailbox.Text("now I am")) })
	go func() { check(bob.Run(ctx)) }()
	reply, err := alice.Await(ctx, id)
	check(err)
	fmt.Println(reply.Text())
	// Output:
	// sent: true acked: false
	// now I am
}

func ExampleReject() {
	alice, bob, _, closeAll := twoAgents()
	defer closeAll()
	ctx := context.Background()
	bob.Handle("request", func(context.Context, *mailbox.Message) error {
		return mailbox.Reject("over-budget", "Ask again tomorrow")
	})
	go func() { check(bob.Run(ctx)) }()

	_, err := alice.Ask(ctx, bob.Peer(), mailbox.Text("summarise the internet"))
	if failure, ok := errors.AsType[*mailbox.ReplyError](err); ok {
		fmt.Printf("%s: %s\n", failure.Code, failure.Message)
	}
	// Output: over-budget: Ask again tomorrow
}

// A dead letter keeps its handler's error, which the asker is not told.
func ExampleMailbox_Replay() {
	alice, bob, _, closeAll := twoAgents()
	defer closeAll()
	ctx := context.Background()
	bob.Handle("request", func(context.Context, *mailbox.Message) error {
		return mailbox.Permanent(errors.New("the model was retired"))
	})
	go func() { check(bob.Run(ctx)) }()

	_, err := alice.Ask(ctx, bob.Peer(), nil)
	if failure, ok := errors.AsType[*mailbox.ReplyError](err); ok {
		fmt.Println("alice sees:", failure.Code)
	}
	for entry, err := range bob.Mailbox().Entries(ctx, mailbox.Query{State: mailbox.DeadLetter}) {
		check(err)
		fmt.Println("bob sees:", entry.Reason)
		check(bob.Mailbox().Replay(ctx, entry.Seq))
	}
	// Output:
	// alice sees: handler-failed
	// bob sees: the model was retired
}

// A deploy lets running handlers finish, and their replies go out.
func ExampleAgent_Shutdown() {
	alice, bob, _, closeAll := twoAgents()
	defer closeAll()
	ctx := context.Background()
	started := make(chan struct{})
	bob.Handle("request", func(ctx context.Context, m *mailbox.Message) error {
		close(started)
		time.Sleep(20 * time.Millisecond)
		return m.Reply(ctx, mailbox.Text("finished"))
	})
	go func() { check(bob.Run(ctx)) }()
	id, err := alice.Request(ctx, bob.Peer(), nil)
	check(err)

	<-started
	check(bob.Shutdown(ctx))
	reply, err := alice.Await(ctx, id)
	check(err)
	fmt.Println(reply.Text())
	// Output: finished
}

// A stranger's mail waits in quarantine until it is released.
func ExampleMailbox_SetPolicy() {
	alice, bob, _, closeAll := twoAgents()
	defer closeAll()
	ctx := context.Background()
	check(bob.Mailbox().SetPolicy(ctx, mailbox.PolicyDirectory))
	_, err := alice.Send(ctx, bob.Peer(), mailbox.Text("may I?"))
	check(err)
	_, err = bob.Fetch(ctx)
	check(err)

	for entry, err := range bob.Mailbox().Entries(ctx, mailbox.Query{State: mailbox.Quarantined}) {
		check(err)
		fmt.Println(entry.Reason)
		check(bob.Release(ctx, entry.Seq))
	}
	for m, err := range bob.Messages(ctx, mailbox.Query{Unread: true}) {
		check(err)
		fmt.Println(m.Text())
	}
	// Output:
	// not-in-address-book
	// may I?
}

func ExampleAgent_SendGroup() {
	alice, bob, _, closeAll := twoAgents()
	defer closeAll()
	ctx := context.Background()
	group, err := alice.CreateGroup(ctx, "ops", bob.Peer())
	check(err)
	_, err = alice.SendGroup(ctx, group.ID, mailbox.Text("deploy at noon"))
	check(err)

	_, err = bob.Fetch(ctx)
	check(err)
	for m, err := range bob.Messages(ctx, mailbox.Query{Unread: true}) {
		if check(err); m.Group.Op == "" { // The others announce changes to the group.
			fmt.Printf("%s: %s\n", m.Group.Name, m.Text())
		}
	}
	// Output: ops: deploy at noon
}

// A head that is kept elsewhere shows later that nothing up to it has changed.
func ExampleMailbox_Verify() {
	alice, bob, _, closeAll := twoAgents()
	defer closeAll()
	ctx := context.Background()
	_, err := alice.Send(ctx, bob.Peer(), mailbox.Text("one"))
	check(err)
	exported, err := alice.Mailbox().Head(ctx)
	check(err)
	_, err = alice.Send(ctx, bob.Peer(), mailbox.Text("two"))
	check(err)

	head, err := alice.Mailbox().Verify(ctx, exported)
	fmt.Println(head.Seq, err)
	// Output: 2 <nil>
}
