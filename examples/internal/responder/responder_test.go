//go:build unix

package responder_test

import (
	"context"
	"fmt"
	"log"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/examples/internal/hook"
	"github.com/pillar-go/pillar/examples/internal/responder"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
	"github.com/pillar-go/pillar/refusal"
)

func ExampleAttach() {
	agent, err := mailbox.OpenHome("home", mailbox.HomeConfig{MustExist: true})
	if err != nil {
		log.Fatal(err)
	}
	defer agent.Close()
	responder.Attach(agent, responder.Config{Text: "back on Monday", Cap: 30})
	fmt.Println(agent.Run(context.Background()))
}

func TestTheCapHoldsForEachSenderForAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := mailboxtest.New(t)
		bob, friend, stranger := network.Agent(), network.Agent(), network.Agent()
		require.NoError(t, bob.AddressBook().Add(mailbox.Contact{Peer: friend.Peer()}))
		responder.Attach(bob, responder.Config{Text: "hello", Cap: 2})
		ask := func(asker *mailbox.Agent) string {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			_, err := asker.Ask(ctx, bob.Peer(), mailbox.Text("hi"))
			return refusal.Code(err)
		}
		require.Equal(t, []string{"", "", "no-reply"}, []string{ask(stranger), ask(stranger), ask(stranger)})
		require.Equal(t, []string{"", "", "no-reply"}, []string{ask(friend), ask(friend), ask(friend)})
		time.Sleep(time.Minute)
		require.Len(t, network.Carrier.Held(stranger.Peer().UUAID), 3+2, "acks and replies")
		require.Len(t, network.Carrier.Held(friend.Peer().UUAID), 3+3, "a friend's request has only waited")
		require.Equal(t, []string{"", ""}, []string{ask(friend), ask(stranger)})
	})
}

func TestAFloodWaitsUpToALimitAndHoldsUpNoOne(t *testing.T) {
	if testing.Short() {
		t.Skip("sends a thousand envelopes")
	}
	synctest.Test(t, func(t *testing.T) {
		network := mailboxtest.New(t)
		bob, flooder, other := network.Agent(), network.Agent(), network.Agent()
		responder.Attach(bob, responder.Config{Policy: mailbox.PolicyOpen, Cap: 1})
		for range 1 + 500 {
			_, err := flooder.Request(t.Context(), bob.Peer(), mailbox.Text("hi"))
			require.NoError(t, err)
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		_, err := flooder.Ask(ctx, bob.Peer(), mailbox.Text("hi"))
		require.Equal(t, "request-failed:rate-limited", refusal.Code(err))
		_, err = other.Ask(ctx, bob.Peer(), mailbox.Text("hi"))
		require.NoError(t, err)
	})
}

func TestOnlyRequestsAreAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := mailboxtest.New(t)
		alice, bob := network.Agent(), network.Agent()
		responder.Attach(alice, responder.Config{})
		responder.Attach(bob, responder.Config{})
		for _, kind := range []string{mailbox.KindAck, mailbox.KindReply, mailbox.KindMessage, mailbox.KindRequest} {
			_, err := alice.Send(t.Context(), bob.Peer(), mailbox.Text("hi"), mailbox.WithKind(kind))
			require.NoError(t, err)
		}
		time.Sleep(time.Hour)
		require.Len(t, network.Carrier.Held(alice.Peer().UUAID), 2, "one ack and one reply")
		require.Len(t, network.Carrier.Held(bob.Peer().UUAID), 4)
	})
}

func TestAHookAnswersInJSONOrAsksForARetry(t *testing.T) {
	network := mailboxtest.New(t)
	alice, bob := network.Agent(), network.Agent(mailboxtest.WithOptions(mailbox.Options{RetryDelay: time.Millisecond}))
	command := `test "$PILLAR_KIND" = request:prose && exec echo prose; mkdir "$PILLAR_HOME" && exit 75; echo '{"sum": 3}'`
	responder.Attach(bob, responder.Config{
		Hook: hook.Hook{Command: command, Timeout: time.Minute}, HookJSON: true,
		Policy: mailbox.PolicyOpen, Cap: 2, Home: filepath.Join(t.TempDir(), "tried"),
	})
	reply, err := alice.Ask(t.Context(), bob.Peer(), mailbox.Text("1+2"))
	require.NoError(t, err)
	require.JSONEq(t, `{"sum": 3}`, string(reply.Payload))

	_, err = alice.Ask(t.Context(), bob.Peer(), mailbox.Text(""), mailbox.WithKind("request:prose"))
	require.Equal(t, "request-failed:handler-failed", refusal.Code(err), "the retry did not count against the cap")
}

func TestAHookThatIsKilledFromOutsideRunsAgain(t *testing.T) {
	network := mailboxtest.New(t)
	alice, bob := network.Agent(), network.Agent(mailboxtest.WithOptions(mailbox.Options{RetryDelay: time.Millisecond}))
	command := `cd "$PILLAR_HOME"; mkdir one && kill -TERM $$; mkdir two && exit 143; echo done`
	responder.Attach(bob, responder.Config{Hook: hook.Hook{Command: command, Timeout: time.Minute}, Policy: mailbox.PolicyOpen, Home: t.TempDir()})
	reply, err := alice.Ask(t.Context(), bob.Peer(), nil)
	require.NoError(t, err)
	require.Equal(t, "done", reply.Text())
}
