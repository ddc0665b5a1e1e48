package mailbox_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
)

// slowDownloads has each GET of a broker take this long.
type slowDownloads struct {
	next  http.RoundTripper
	delay time.Duration
}

func (s slowDownloads) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		if err := retry.Sleep(r.Context(), s.delay); err != nil {
			return nil, err
		}
	}
	return s.next.RoundTrip(r)
}

// slowly gives an agent an identity, and downloads that take ten seconds.
func (w *blobWorld) slowly(config *mailbox.AgentConfig) {
	config.Identity = testkit.Identity(w, "slow")
	var err error
	config.Blobs, err = blob.NewClient(blob.ClientConfig{
		Identity: config.Identity, Brokers: []string{w.broker.URL},
		HTTPClient: &http.Client{Transport: slowDownloads{w.net.Carrier.HTTPClient().Transport, 10 * time.Second}},
	})
	require.NoError(w, err)
}

func TestShortWaitsFinishALongDownload(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		box, err := mailbox.Open(mailbox.InMemory)
		require.NoError(w, err)
		defer box.Close()
		config := mailbox.AgentConfig{Mailbox: box}
		w.slowly(&config)
		config.Client = w.net.Carrier.Client(config.Identity)
		asker, err := mailbox.NewAgent(config)
		require.NoError(w, err)
		defer asker.Close()
		w.alice.Handle("request", func(ctx context.Context, m *mailbox.Message) error { return m.Reply(ctx, mailbox.Text(oversized)) })
		id, err := asker.Request(w.Context(), w.alice.Peer(), nil)
		require.NoError(w, err)

		var reply *mailbox.Message
		for i := 0; i < 4 && reply == nil; i++ {
			reply, _ = asker.Await(within(w.T, 3*time.Second), id)
			pass(time.Millisecond)
		}
		require.NotNil(w, reply)
		require.EqualValues(w, 1, w.broker.Stats().Redeemed)
	})
}

func TestARestartDuringADownloadKeepsTheOrder(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		w.bob = w.net.Agent(w.slowly)
		w.collect()
		first, second := w.send(w.alice, oversized), w.send(w.alice, "small")
		require.Empty(w, w.settle(time.Second))
		require.NoError(w, w.bob.Close())
		require.Empty(w, w.only(w.bob, mailbox.Unfetched).Reason, "nothing has failed")
		w.restartBob()
		handled := w.settle(time.Minute)
		require.Len(w, handled, 2)
		require.Equal(w, []string{first, second}, []string{handled[0].ID, handled[1].ID})
	})
}

func TestDismissingABlobLetsLaterMailGo(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		w.bob = w.net.Agent(w.slowly)
		w.collect()
		w.send(w.alice, oversized)
		w.send(w.alice, "small")
		require.Empty(w, w.settle(time.Second))
		require.NoError(w, w.bob.Mailbox().Dismiss(w.Context(), w.only(w.bob, mailbox.Unfetched).Seq))
		require.Len(w, w.settle(0), 1)
		require.Empty(w, w.settle(time.Minute), "the download that was under way is thrown away")
	})
}
