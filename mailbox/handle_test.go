package mailbox_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
)

func TestConcurrencyFollowsKindOrderAndPool(t *testing.T) {
	for name, c := range map[string]struct {
		kind  string
		order []mailbox.Order
		want  int64
	}{
		"requests fill the pool":        {"request", nil, 4},
		"messages go one a sender":      {"message", nil, 2},
		"requests can be ordered":       {"request", []mailbox.Order{mailbox.InOrder}, 2},
		"messages can run side-by-side": {"message", []mailbox.Order{mailbox.Concurrent}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
				alice, carol, bob := net.Agent(), net.Agent(), net.Agent(mailboxtest.WithOptions(mailbox.Options{Workers: 4}))
				var started atomic.Int64
				bob.Handle(c.kind, func(ctx context.Context, _ *mailbox.Message) error {
					started.Add(1)
					return retry.Sleep(ctx, time.Second)
				}, c.order...)
				for range 5 {
					send(t, alice, bob, "", mailbox.WithKind(c.kind))
					send(t, carol, bob, "", mailbox.WithKind(c.kind))
				}
				synctest.Wait()
				require.Equal(t, c.want, started.Load())
				pass(time.Minute)
				require.Equal(t, int64(10), started.Load())
			})
		})
	}
}

func TestNarrowestHandlerTakesTheMailAndTheRestStaysUnread(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		exact, requests := record(bob, "request:sum"), record(bob, mailbox.AnyRequest)
		for _, kind := range []string{"request:sum", "request:other", "request", "requests"} {
			send(t, alice, bob, kind, mailbox.WithKind(kind))
		}
		require.Equal(t, []string{"request:sum"}, exact.texts())
		require.ElementsMatch(t, []string{"request:other", "request"}, requests.texts())
		require.True(t, only(t, bob, mailbox.Pending).Unread)
		require.Zero(t, stats(t, bob).Backlog)

		require.Equal(t, []string{"requests"}, record(bob, mailbox.AnyKind).texts())
		require.Zero(t, stats(t, bob).Unread)
		require.Panics(t, func() { bob.Handle("request:sum", echo) })
	})
}

func TestRetriesAreSpacedAndEndInADeadLetterThatCanBeReplayed(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		var mended atomic.Bool
		times := make(chan time.Time, 10)
		bob.Handle("request", func(ctx context.Context, m *mailbox.Message) error {
			if mended.Load() {
				return m.Reply(ctx, m.Attempt)
			}
			times <- time.Now()
			if m.Attempt == 2 {
				runtime.Goexit()
			}
			return errors.New("database\nis down")
		})
		id, err := alice.Request(t.Context(), bob.Peer(), nil)
		require.NoError(t, err)
		pass(time.Hour)

		require.Len(t, times, 5)
		for previous, want := <-times, 5*time.Second; len(times) > 0; want *= 2 {
			next := <-times
			require.InEpsilon(t, want, next.Sub(previous), 0.3)
			previous = next
		}
		dead := only(t, bob, mailbox.DeadLetter)
		require.Equal(t, 5, dead.Attempts)
		require.Equal(t, "database is down", dead.Reason)
		_, err = alice.Await(t.Context(), id)
		require.ErrorAs(t, err, new(*mailbox.ReplyError))

		mended.Store(true)
		require.NoError(t, bob.Mailbox().Replay(t.Context(), dead.Seq))
		synctest.Wait()
		reply, err := alice.Await(t.Context(), id)
		require.NoError(t, err)
		require.Equal(t, "1", reply.Text())
		require.ErrorIs(t, bob.Mailbox().Replay(t.Context(), dead.Seq), mailbox.ErrNoSuchMail)
	})
}

func TestWaitingForARetryYieldsAndPermanentSkipsIt(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent(mailboxtest.WithOptions(mailbox.Options{Workers: 1}))
		var got recorder
		bob.Handle("message", func(ctx context.Context, m *mailbox.Message) error {
			_ = got.handle(ctx, m)
			if m.Text() == "flaky" && m.Attempt == 1 {
				return errors.New("not now")
			}
			if m.Text() == "hopeless" {
				return mailbox.Permanent(errors.New("never"))
			}
			return mailbox.Permanent(nil)
		})
		for _, text := range []string{"flaky", "hopeless", "fine"} {
			send(t, alice, bob, text)
		}
		pass(time.Hour)
		require.Equal(t, []string{"flaky", "hopeless", "fine", "flaky"}, got.texts())
		require.NoError(t, bob.Mailbox().Dismiss(t.Context(), only(t, bob, mailbox.DeadLetter).Seq))
		require.Zero(t, stats(t, bob).DeadLetters)
		require.Empty(t, net.Carrier.Held(alice.Peer().UUAID), "only a request is answered")
	})
}

func TestLongHandlerRunsOnceAndDelaysNoAckOrReply(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent(mailboxtest.WithOptions(mailbox.Options{Workers: 1}))
		alice.Handle("request", echo)
		var runs atomic.Int64
		bob.Handle("request", func(ctx context.Context, m *mailbox.Message) error {
			runs.Add(1)
			time.Sleep(10 * time.Minute)
			return echo(ctx, m)
		})
		start := time.Now()
		for range 2 {
			id, err := alice.Request(t.Context(), bob.Peer(), nil)
			require.NoError(t, err)
			synctest.Wait()
			progress, err := alice.Progress(t.Context(), id)
			require.NoError(t, err)
			require.NotNil(t, progress.Ack)
		}
		_, err := bob.Ask(t.Context(), alice.Peer(), nil)
		require.NoError(t, err)
		require.Zero(t, time.Since(start))

		bob.Handle("late", echo) // This makes it read the queue anew.
		pass(5 * time.Minute)
		require.Equal(t, 2, stats(t, bob).Backlog)
		require.Equal(t, 5*time.Minute, stats(t, bob).BacklogAge)
		pass(time.Hour)
		require.Equal(t, int64(2), runs.Load())
	})
}

func TestInterruptedHandlerRunsAgainUnlessItHasReplied(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent(mailboxtest.WithOptions(mailbox.Options{MaxAttempts: 1}))
		bob.Handle("request", func(ctx context.Context, m *mailbox.Message) error {
			if m.Text() == "answered" {
				assert.NoError(t, echo(ctx, m))
			}
			return retry.Sleep(ctx, time.Hour)
		})
		send(t, alice, bob, "answered", mailbox.WithKind("request"))
		send(t, alice, bob, "unanswered", mailbox.WithKind("request"))
		synctest.Wait()

		require.ErrorIs(t, bob.Shutdown(within(t, time.Second)), context.DeadlineExceeded)
		got := record(net.Restart(bob), "request")
		require.Equal(t, []string{"unanswered"}, got.texts())
		require.Equal(t, 1, got.all()[0].Attempt)
		require.Len(t, entries(t, alice, mailbox.Query{Kind: "ack"}), 2)
	})
}

func TestShutdownFinishesWhatRunsAndStartsNothing(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent(mailboxtest.WithOptions(mailbox.Options{Workers: 1}))
		alice.Handle("request", echo)
		replies := record(alice, "reply")
		bob.Handle("request", func(ctx context.Context, m *mailbox.Message) error {
			time.Sleep(5 * time.Minute)
			reply, err := bob.Ask(ctx, m.From, m.Payload)
			if err != nil {
				return err
			}
			slowBy(net.Carrier, 5*time.Second)
			return m.Reply(ctx, reply.Payload)
		})
		send(t, alice, bob, "running", mailbox.WithKind("request"))
		send(t, alice, bob, "waiting", mailbox.WithKind("request"))
		synctest.Wait()

		require.NoError(t, bob.Shutdown(t.Context()))
		require.Equal(t, []string{"running"}, replies.texts())
		require.Equal(t, []string{"waiting"}, record(net.Restart(bob), "request").texts())
	})
}

func TestShutdownLeavesMailForADeadCarrierInTheOutbox(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		net.Carrier.Stop()
		_, err := alice.Send(t.Context(), bob.Peer(), nil)
		require.ErrorIs(t, err, mailbox.ErrQueued)
		require.NoError(t, alice.Shutdown(t.Context()))
		only(t, alice, mailbox.Queued)
	})
}

func TestRunsOnOneHomeTakeTurnsAndOthersLoseNothing(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		dir, alice := t.TempDir(), net.Agent()
		alice.Handle("request", echo)
		command, first, second := openHome(t, dir, net.Carrier), openHome(t, dir, net.Carrier), openHome(t, dir, net.Carrier)

		// A command stores and reads a request before any responder has seen it.
		id, err := alice.Request(t.Context(), command.Peer(), mailbox.Text("early"))
		require.NoError(t, err)
		fetched, err := command.Fetch(t.Context())
		require.NoError(t, err)
		require.Equal(t, 1, fetched.New)
		require.NoError(t, command.Mailbox().MarkRead(t.Context(), only(t, command, mailbox.Pending).Seq))

		first.Handle("request", echo)
		waiting := record(second, "request")
		stopFirst := run(t, first)
		synctest.Wait()
		run(t, second)
		acked := false
		_, err = alice.Await(within(t, time.Second), id, mailbox.OnAck(func(*mailbox.Message) { acked = true }))
		require.NoError(t, err)
		require.True(t, acked)

		var asks sync.WaitGroup
		for i := range 10 {
			for from, to := range map[*mailbox.Agent]*mailbox.Agent{command: alice, alice: first} {
				asks.Go(func() {
					if reply, err := from.Ask(within(t, time.Second), to.Peer(), i); assert.NoError(t, err) {
						assert.Equal(t, strconv.Itoa(i), reply.Text())
					}
				})
			}
		}
		asks.Wait()
		require.Empty(t, waiting.all())

		stopFirst()
		send(t, alice, second, "late", mailbox.WithKind("request"))
		pass(time.Second)
		require.Equal(t, []string{"late"}, waiting.texts())
	})
}

func TestFullDiskLosesNothing(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		got := record(bob, "message")
		synctest.Wait()
		require.NoError(t, bob.Mailbox().Exec("PRAGMA max_page_count = 1")) // It stops at the present size.

		large := string(make([]byte, 10_000))
		_, err := bob.Send(t.Context(), alice.Peer(), mailbox.Text(large))
		require.ErrorContains(t, err, "disk is full")
		require.NotErrorIs(t, err, mailbox.ErrQueued)
		send(t, alice, bob, large)
		require.Contains(t, stats(t, bob).Carriers[0].ReadError, "disk is full")
		_, err = bob.Fetch(t.Context())
		require.ErrorContains(t, err, "disk is full")

		require.NoError(t, bob.Mailbox().Exec("PRAGMA max_page_count = 1000000"))
		pass(time.Minute)
		require.Equal(t, []string{large}, got.texts())
		_, err = bob.Mailbox().Verify(t.Context())
		require.NoError(t, err)
	})
}

func TestVerdictThatCannotBeStoredDoesNotRerunTheHandler(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		got := record(bob, "message")
		require.NoError(t, bob.Mailbox().Exec("CREATE TRIGGER jam BEFORE DELETE ON queue BEGIN SELECT RAISE(FAIL, 'jammed'); END"))
		send(t, alice, bob, "hi")
		pass(12 * time.Second)
		only(t, bob, mailbox.Pending)
		require.NoError(t, bob.Mailbox().Exec("DROP TRIGGER jam"))
		pass(time.Minute)
		only(t, bob, mailbox.Handled)
		require.Len(t, got.all(), 1)
	})
}
