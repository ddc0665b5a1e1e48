package mailbox_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
	"github.com/pillar-go/pillar/refusal"
)

func TestAskWithoutRunReportsTheAckAndReturnsTheReply(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := openHome(t, t.TempDir(), net.Carrier), net.Agent()
		bob.Handle(mailbox.AnyRequest, echo)
		send(t, bob, alice, "unrelated")

		for _, answer := range []string{`{"a":1}`, `[1]`, `"text"`, `null`, `{"inReplyTo":"mine"}`} {
			var ack *mailbox.Message
			reply, err := alice.Ask(t.Context(), bob.Peer(), json.RawMessage(answer),
				mailbox.WithKind("request:echo"), mailbox.OnAck(func(m *mailbox.Message) { ack = m }))
			require.NoError(t, err)
			require.Equal(t, answer, string(reply.Payload))
			require.Equal(t, reply.InReplyTo, ack.InReplyTo)
			env, err := ack.Envelope()
			require.NoError(t, err)
			require.Equal(t, bob.Peer(), env.SenderPeer())
		}
		unread := entries(t, alice, mailbox.Query{Unread: true})
		require.Len(t, unread, 1, "asking leaves other mail unread")
		require.Len(t, entries(t, alice, mailbox.Query{State: mailbox.Pending}), 1, "answers do not pile up")
	})
}

func TestTimeoutSaysHowFarTheRequestCame(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		bob.Handle("request:slow", func(context.Context, *mailbox.Message) error { return nil })
		ask := func(kind string) *mailbox.NoReplyError {
			_, err := alice.Ask(within(t, time.Minute), bob.Peer(), nil, mailbox.WithKind(kind))
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.Equal(t, "no-reply", refusal.Code(err))
			noReply, _ := errors.AsType[*mailbox.NoReplyError](err)
			return noReply
		}
		acked, unacked := ask("request:slow"), ask("request:unhandled")
		require.True(t, acked.Sent && acked.Acked)
		require.True(t, unacked.Sent && !unacked.Acked)
		require.ErrorContains(t, unacked, "was not acked")
		require.ErrorContains(t, unacked, "has a handler for this kind")

		net.Carrier.Stop()
		unsent := ask("request")
		require.False(t, unsent.Sent)
		require.ErrorIs(t, unsent, refusal.ErrCarrierUnreachable)
	})
}

func TestAskWaitsOutAnOutageButNotARefusal(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		bob.Handle("request", echo)
		net.Carrier.Stop()
		time.AfterFunc(time.Minute, net.Carrier.Start)
		_, err := alice.Ask(t.Context(), bob.Peer(), nil)
		require.NoError(t, err)

		net.Carrier.Refuse(refusal.ErrNotAdmitted)
		_, err = alice.Ask(t.Context(), bob.Peer(), nil)
		require.ErrorIs(t, err, refusal.ErrNotAdmitted)
		_, err = alice.Ask(t.Context(), bob.Peer(), nil, mailbox.WithKind("message"))
		require.ErrorContains(t, err, "the kind of a request")
	})
}

func TestAwaitSurvivesARestart(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		id, err := alice.Request(t.Context(), bob.Peer(), mailbox.Text("hi"))
		require.NoError(t, err)
		time.AfterFunc(time.Second, func() { assert.NoError(t, alice.Close()) })
		_, err = alice.Await(t.Context(), id)
		require.ErrorIs(t, err, mailbox.ErrClosed)

		bob.Handle("request", echo)
		again := net.Restart(alice)
		for range 2 {
			reply, err := again.Await(t.Context(), id)
			require.NoError(t, err)
			require.Equal(t, "hi", reply.Text())
		}
		progress, err := again.Progress(t.Context(), id)
		require.NoError(t, err)
		require.NotNil(t, progress.Ack)
		request, err := again.Message(t.Context(), progress.Seq)
		require.NoError(t, err)
		require.Equal(t, "hi", request.Text())
		require.Equal(t, bob.Peer(), request.To)

		_, err = again.Await(t.Context(), "env-unknown")
		require.ErrorIs(t, err, mailbox.ErrNoSuchMail)
	})
}

func TestFailuresAreTypedAndSayOnlyWhatTheHandlerChose(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob, carol := net.Agent(), net.Agent(), net.Agent()
		carol.Handle("request", func(context.Context, *mailbox.Message) error { return mailbox.Reject("private", "secret") })
		for kind, c := range map[string]struct {
			handle mailbox.Handler
			code   string
		}{
			"request:error":  {func(context.Context, *mailbox.Message) error { return errors.New("secret") }, mailbox.CodeHandlerFailed},
			"request:panic":  {func(context.Context, *mailbox.Message) error { panic("secret") }, mailbox.CodeHandlerFailed},
			"request:reject": {func(context.Context, *mailbox.Message) error { return mailbox.Reject("sold-out", "none left") }, "sold-out"},
			"request:huge": {func(ctx context.Context, m *mailbox.Message) error {
				return m.Reply(ctx, strings.Repeat("secret", 50_000))
			}, mailbox.CodeHandlerFailed},
			"request:relay": {func(ctx context.Context, _ *mailbox.Message) error {
				_, err := bob.Ask(ctx, carol.Peer(), nil)
				return mailbox.Permanent(err)
			}, mailbox.CodeHandlerFailed},
		} {
			bob.Handle(kind, c.handle)
			_, err := alice.Ask(t.Context(), bob.Peer(), nil, mailbox.WithKind(kind))
			var failure *mailbox.ReplyError
			require.ErrorAs(t, err, &failure, kind)
			require.Equal(t, c.code, failure.Code)
			require.Equal(t, "request-failed:"+c.code, refusal.Code(err))
			require.NotContains(t, failure.Message, "secret")
			require.Equal(t, kind == "request:reject", failure.Message == "none left")
		}
		require.Equal(t, 4, stats(t, bob).DeadLetters, "a rejection is no dead letter")
	})
}

func TestDeadlineSkipsOrEndsTheHandler(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		late, err := alice.Request(t.Context(), bob.Peer(), mailbox.Text("late"), mailbox.WithDeadline(time.Now().Add(time.Minute)))
		require.NoError(t, err)
		pass(2 * time.Minute)

		var got recorder
		bob.Handle("request", func(ctx context.Context, m *mailbox.Message) error {
			<-ctx.Done()
			return errors.Join(got.handle(ctx, m), ctx.Err())
		})
		_, err = alice.Await(t.Context(), late)
		require.Equal(t, "request-failed:deadline-exceeded", refusal.Code(err))

		deadline := time.Now().Add(time.Minute)
		_, err = alice.Ask(t.Context(), bob.Peer(), mailbox.Text("slow"), mailbox.WithDeadline(deadline))
		require.Equal(t, "request-failed:deadline-exceeded", refusal.Code(err))
		require.Len(t, got.all(), 1)
		require.JSONEq(t, `{"text":"slow"}`, string(got.all()[0].Payload))
		require.True(t, deadline.Equal(got.all()[0].Deadline))
	})
}

func TestAnswersOfOtherImplementationsAreMatched(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, node, stranger := net.Agent(), testkit.Identity(t, "node"), testkit.Identity(t, "stranger")
		id, err := alice.Request(t.Context(), node.Peer(), nil)
		require.NoError(t, err)

		deliver(t, net.Carrier, stranger, alice.Peer(), "reply", fmt.Sprintf(`{"inReplyTo":%q,"text":"forged"}`, id))
		deliver(t, net.Carrier, node, alice.Peer(), "reply", fmt.Sprintf(`{"nested":{"id":%q},"text":"other"}`, id))
		deliver(t, net.Carrier, node, alice.Peer(), "reply", fmt.Sprintf(`{"re":%q,"text":"real","_from":%q}`, id, alice.Peer()))
		reply, err := alice.Await(t.Context(), id)
		require.NoError(t, err)
		require.Equal(t, "real", reply.Text())
	})
}

func TestReplyMemberIsConfigurable(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent(mailboxtest.WithOptions(mailbox.Options{ReplyMember: "re"}))
		bob.Handle("request", echo)
		reply, err := alice.Ask(t.Context(), bob.Peer(), nil)
		require.NoError(t, err)
		require.JSONEq(t, fmt.Sprintf(`{"re":%q}`, reply.InReplyTo), string(reply.Payload))
	})
}

func TestMutualAsksDoNotDeadlock(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		lone := mailboxtest.WithOptions(mailbox.Options{Workers: 1})
		alice, bob := net.Agent(lone), net.Agent(lone)
		for _, agent := range []*mailbox.Agent{alice, bob} {
			agent.Handle("request", func(ctx context.Context, m *mailbox.Message) error {
				var depth int
				if err := m.Decode(&depth); err != nil || depth == 0 {
					return m.Reply(ctx, "bottom")
				}
				reply, err := agent.Ask(ctx, m.From, depth-1)
				if err != nil {
					return err
				}
				return m.Reply(ctx, reply.Payload)
			}, mailbox.InOrder)
		}
		reply, err := alice.Ask(within(t, time.Second), bob.Peer(), 6)
		require.NoError(t, err)
		require.Equal(t, `"bottom"`, reply.Text())
	})
}

func TestMutualAsksDoNotDeadlockAfterCrashes(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		alice.Handle("request", func(ctx context.Context, m *mailbox.Message) error {
			reply, err := alice.Ask(ctx, m.From, mailbox.Text("inner"), mailbox.WithKind("request:inner"))
			if err != nil {
				return err
			}
			return m.Reply(ctx, reply.Payload)
		})
		outer, err := alice.Request(t.Context(), bob.Peer(), mailbox.Text("outer"))
		require.NoError(t, err)
		_, err = bob.Request(t.Context(), alice.Peer(), nil, mailbox.WithKey("back"))
		require.NoError(t, err)
		pass(time.Second)
		require.NoError(t, bob.Mailbox().Exec("UPDATE queue SET deaths = 2"))

		bob.Handle("request", func(ctx context.Context, m *mailbox.Message) error {
			reply, err := bob.Ask(ctx, m.From, nil, mailbox.WithKey("back"))
			if err != nil {
				return err
			}
			return m.Reply(ctx, reply.Payload)
		})
		pass(time.Second) // The outer request has its turn first.
		bob.Handle("request:inner", echo)
		reply, err := alice.Await(within(t, time.Hour), outer)
		require.NoError(t, err)
		require.Equal(t, "inner", reply.Text())
	})
}

func TestReplyOutsideAHandlerAndOnlyOnce(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		replies := record(alice, "reply")
		_, err := alice.Request(t.Context(), bob.Peer(), nil)
		require.NoError(t, err)

		request, err := bob.Message(t.Context(), only(t, bob, mailbox.Pending).Seq)
		require.NoError(t, err)
		require.NoError(t, request.Reply(t.Context(), mailbox.Text("one")))
		require.ErrorIs(t, request.Reply(t.Context(), mailbox.Text("two")), mailbox.ErrAlreadyReplied)
		require.Empty(t, record(bob, "request").all(), "an answered request is not handled")
		require.Equal(t, []string{"one"}, replies.texts())

		require.ErrorContains(t, replies.all()[0].Reply(t.Context(), nil), "no ack or reply")
		require.ErrorContains(t, new(mailbox.Message).Reply(t.Context(), nil), "mailboxtest")
	})
}
