package mailbox_test

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
	"github.com/pillar-go/pillar/refusal"
)

// keepBusy has a slow carrier always hold some request of the agent's, until stop.
// That returns how many more posts there were than the mail that it sent.
func keepBusy(t *testing.T, c *carriertest.Carrier, agent *mailbox.Agent) (stop func() (otherPosts int64)) {
	var posts atomic.Int64
	onPost(c, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		posts.Add(1)
		time.Sleep(time.Second)
		next.ServeHTTP(w, r)
	})
	ctx, cancel := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	sending.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(700 * time.Millisecond) {
			posts.Add(-1)
			sending.Go(func() { _, _ = agent.Send(ctx, agent.Peer(), nil) })
		}
	})
	stop = sync.OnceValue(func() int64 {
		cancel()
		sending.Wait()
		pass(time.Minute)
		return posts.Load()
	})
	t.Cleanup(func() { stop() })
	pass(3 * time.Second)
	return stop
}

func TestABusyAgentSendsItsBlobs(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		stop := keepBusy(w.T, w.net.Carrier, w.alice)
		w.broker.Stop()
		_, err := w.alice.Send(w.Context(), w.bob.Peer(), mailbox.Text(oversized))
		require.ErrorIs(w, err, mailbox.ErrQueued)
		w.broker.Start()
		require.Len(w, w.settle(15*time.Second), 1)
		require.EqualValues(w, 2, stop(), "the reference and its ack, and nothing twice")
	})
}

func TestABusyAgentSendsWhatIsReplayed(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		got := record(bob, mailbox.KindMessage)
		net.Carrier.Refuse(refusal.ErrBadSignature)
		_, err := alice.Send(t.Context(), bob.Peer(), mailbox.Text("again"))
		require.ErrorIs(t, err, refusal.ErrBadSignature)
		net.Carrier.Refuse(nil)

		stop := keepBusy(t, net.Carrier, alice)
		require.NoError(t, alice.Mailbox().Replay(t.Context(), only(t, alice, mailbox.Refused).Seq))
		pass(5 * time.Second)
		require.Equal(t, []string{"again"}, got.texts())
		require.EqualValues(t, 1, stop(), "nothing is posted twice")
	})
}

func TestABlobThatWaitsForItsBrokerDoesNotCutACarriersPauseShort(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		var posts atomic.Int64
		onPost(w.net.Carrier, func(http.ResponseWriter, *http.Request, http.Handler) {
			posts.Add(1)
			time.Sleep(10 * time.Millisecond)
			panic(http.ErrAbortHandler)
		})
		w.broker.Stop()
		for _, text := range []string{"small", oversized} {
			_, err := w.alice.Send(w.Context(), w.bob.Peer(), mailbox.Text(text))
			require.ErrorIs(w, err, mailbox.ErrQueued)
		}
		pass(10 * time.Second)
		require.Less(w, posts.Load(), int64(20))
	})
}
