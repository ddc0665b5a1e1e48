package mailbox_test

import (
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
)

// choke has a proxy in front of the carrier turn down large mail with a page of its
// own, which says nothing final. It returns the id of such mail.
func choke(t *testing.T, c *carriertest.Carrier, from, to *mailbox.Agent) (id string) {
	t.Helper()
	onPost(c, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.ContentLength > 10_000 {
			http.Error(w, "<h1>Too large</h1>", http.StatusRequestEntityTooLarge)
			return
		}
		next.ServeHTTP(w, r)
	})
	id, err := from.Send(t.Context(), to.Peer(), strings.Repeat("x", 10_000))
	require.ErrorIs(t, err, mailbox.ErrQueued)
	return id
}

func TestMailThatACarrierChokesOnHoldsUpNoOther(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob, carol := net.Agent(), net.Agent(), net.Agent()
		bob.Handle("request", echo)
		choke(t, net.Carrier, bob, carol)
		send(t, bob, alice, "hi")

		for range 3 {
			pass(10 * time.Minute)
			_, err := alice.Ask(within(t, time.Millisecond), bob.Peer(), nil)
			require.NoError(t, err, "acks and replies do not wait for the next retry")
		}
	})
}

func TestDismissingQueuedMailFreesWhatWaitsBehindIt(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		got := record(bob, "message")
		id := choke(t, net.Carrier, alice, bob)
		_, err := alice.Send(t.Context(), bob.Peer(), mailbox.Text("behind"))
		require.ErrorIs(t, err, mailbox.ErrQueued)

		require.NoError(t, alice.Mailbox().Dismiss(t.Context(), entries(t, alice, mailbox.Query{ID: id})[0].Seq))
		net.Carrier.Intercept(nil)
		pass(2 * time.Minute)
		require.Equal(t, []string{"behind"}, got.texts())
	})
}

func TestMailReplayedDuringAnOutageIsSent(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		got := record(bob, "message")
		onPost(net.Carrier, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			http.Error(w, `{"accepted":false,"reason":"not-today"}`, http.StatusForbidden)
		})
		_, err := alice.Send(t.Context(), bob.Peer(), mailbox.Text("replayed"))
		require.Error(t, err)
		refused := only(t, alice, mailbox.Refused)

		onPost(net.Carrier, func(http.ResponseWriter, *http.Request, http.Handler) {
			time.Sleep(time.Millisecond)
			panic(http.ErrAbortHandler)
		})
		_, err = alice.Send(t.Context(), bob.Peer(), mailbox.Text("queued"))
		require.ErrorIs(t, err, mailbox.ErrQueued)
		require.NoError(t, alice.Mailbox().Replay(t.Context(), refused.Seq))
		pass(time.Minute)
		net.Carrier.Intercept(nil)
		pass(2 * time.Minute)
		require.ElementsMatch(t, []string{"replayed", "queued"}, got.texts())
	})
}

// Each try reads the outbox, so a try for each send would take quadratic time.
func TestSendsOntoALongOutboxDoNotEachTryTheCarrier(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		var tries atomic.Int64
		onPost(net.Carrier, func(http.ResponseWriter, *http.Request, http.Handler) {
			tries.Add(1)
			panic(http.ErrAbortHandler)
		})
		queue := func(n int) {
			for i := range n {
				_, err := alice.Send(t.Context(), bob.Peer(), i)
				require.ErrorIs(t, err, mailbox.ErrQueued)
			}
		}
		queue(mailbox.PageSize + 1)
		pass(0)
		before := tries.Load()
		queue(20)
		require.Equal(t, before, tries.Load())

		net.Carrier.Intercept(nil)
		require.NoError(t, bob.Close())
		pass(2 * time.Minute)
		require.Zero(t, stats(t, alice).Outbox)
	})
}

func TestSendsDuringABlipDoNotLengthenThePause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := mailboxtest.New(t)
		alice, bob := network.Agent(), network.Agent()
		network.Carrier.Stop()
		for i := range 20 {
			_, err := alice.Send(t.Context(), bob.Peer(), i)
			require.ErrorIs(t, err, mailbox.ErrQueued)
		}
		network.Carrier.Start()

		time.Sleep(5 * time.Second)
		status, err := alice.Mailbox().Stats(t.Context())
		require.NoError(t, err)
		require.Zero(t, status.Outbox)
	})
}

func TestAnOutageIsLoggedOnceAMinute(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		var log strings.Builder
		alice := net.Agent(func(c *mailbox.AgentConfig) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
		net.Carrier.Stop()
		for range 90 {
			_, err := alice.Send(t.Context(), alice.Peer(), nil)
			require.ErrorIs(t, err, mailbox.ErrQueued)
			pass(time.Second)
		}
		require.NoError(t, alice.Close())
		require.Equal(t, 2, strings.Count(log.String(), "sending to a carrier failed"))
	})
}
