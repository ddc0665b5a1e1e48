package mailbox_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
	"github.com/pillar-go/pillar/refusal"
)

func (w *blobWorld) sendFile(from *mailbox.Agent, content string) (id string) {
	w.Helper()
	id, err := from.SendFile(w.Context(), w.bob.Peer(), strings.NewReader(content))
	require.NoError(w, err)
	return id
}

// forge has alice upload data and describe it to bob as she likes.
func (w *blobWorld) forge(mail blob.Mail, data string) {
	w.Helper()
	client, err := blob.NewClient(blob.ClientConfig{Identity: w.alice.Identity(), Brokers: []string{w.broker.URL}, HTTPClient: w.net.Carrier.HTTPClient()})
	require.NoError(w, err)
	ref, err := client.Upload(w.Context(), blob.Draft{To: w.bob.Peer().UUAID, Mail: mail}, strings.NewReader(data), blob.UploadOptions{})
	require.NoError(w, err)
	receiveRef(w.T, w.alice.Identity(), w.bob, ref)
	w.settle(0)
}

func receiveRef(t *testing.T, from *keychain.Identity, to *mailbox.Agent, ref *blob.Ref) {
	t.Helper()
	env, err := ref.Seal(from, to.Peer())
	require.NoError(t, err)
	require.NoError(t, to.Receive(t.Context(), env.Bytes()))
}

// receiveRefTo gives an agent a sound reference to a blob that was never uploaded.
func receiveRefTo(t *testing.T, from *keychain.Identity, to *mailbox.Agent, broker string) {
	t.Helper()
	ref, _, err := blob.Encrypt(nil, from, blob.Draft{To: to.Peer().UUAID}, blob.Location{Broker: broker, Object: strings.Repeat("0", 64)}, []byte("data"))
	require.NoError(t, err)
	receiveRef(t, from, to, ref)
}

func TestNothingIsDownloadedForGatedMail(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		require.NoError(w, w.bob.Mailbox().SetPolicy(w.Context(), mailbox.PolicyAllowlist))
		w.sendFile(w.alice, "from a stranger")
		assert.Empty(w, w.settle(time.Minute))
		gated := w.only(w.bob, mailbox.Quarantined)
		_, err := w.bob.FetchBlob(w.Context(), gated.Seq)
		require.ErrorIs(w, err, mailbox.ErrNoSuchMail)
		assert.Zero(w, w.broker.Stats().Redeemed)

		require.NoError(w, w.bob.Release(w.Context(), gated.Seq))
		handled := w.settle(0)
		require.Len(w, handled, 1)
		assert.Equal(w, "from a stranger", string(w.fileOf(handled[0])))
	})
}

func TestABlockedPeerGetsNoDownloadByClaimingToReply(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		asked, err := w.bob.Request(w.Context(), w.alice.Peer(), "question")
		require.NoError(w, err)
		require.NoError(w, w.bob.Mailbox().Block(w.Context(), w.alice.Peer().UUAID))
		w.forge(blob.Mail{Wraps: mailbox.KindReply, InReplyTo: asked}, fmt.Sprintf(`{"inReplyTo": %q}`, asked))
		assert.Zero(w, w.broker.Stats().Redeemed)
		held := w.only(w.bob, mailbox.Quarantined)
		assert.Equal(w, "blocked", held.Reason)

		require.NoError(w, w.bob.Release(w.Context(), held.Seq))
		_, err = w.bob.Await(within(w.T, time.Minute), asked)
		require.NoError(w, err)
	})
}

func TestAGatedPeerAnswersWithBlobsOnlyAsFarAsItOwes(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		require.NoError(w, w.bob.Mailbox().SetPolicy(w.Context(), mailbox.PolicyAllowlist))
		_, err := w.bob.SendFile(w.Context(), w.alice.Peer(), strings.NewReader("a file"))
		require.NoError(w, err)
		require.Empty(w, reasons(w.T, w.bob), "the ack of a blob passes")
		answer := func(kind, members string, times int) (downloaded int) {
			before := w.broker.Stats().Redeemed
			asked, err := w.bob.Request(w.Context(), w.alice.Peer(), "question")
			require.NoError(w, err)
			for range times {
				w.forge(blob.Mail{Wraps: kind, InReplyTo: asked}, fmt.Sprintf(`{"inReplyTo": %q, %s}`, asked, members))
			}
			return int(w.broker.Stats().Redeemed - before)
		}
		assert.Equal(w, 0, answer(mailbox.KindAck, `"text": ""`, 1))
		assert.Equal(w, 1, answer(mailbox.KindReply, `"text": ""`, 2))
		assert.Equal(w, 32, answer(mailbox.KindReply, `"_error": {}`, 33))
	})
}

func TestABlobThatIsNotWhatItsReferenceSaysIsQuarantined(t *testing.T) {
	for want, send := range map[string]func(*blobWorld){
		"blob-not-found": func(w *blobWorld) { receiveRefTo(w.T, w.alice.Identity(), w.bob, w.broker.URL) },
		"bad-payload":    func(w *blobWorld) { w.forge(blob.Mail{Wraps: mailbox.KindMessage}, "no JSON") },
		"from-mismatch":  func(w *blobWorld) { w.forge(blob.Mail{Wraps: mailbox.KindMessage}, `{"_from": "someone"}`) },
		"blob-ref-invalid": func(w *blobWorld) {
			asked, err := w.bob.Request(w.Context(), w.alice.Peer(), "question")
			require.NoError(w, err)
			w.forge(blob.Mail{Wraps: mailbox.KindReply, InReplyTo: asked}, `{"text": "no answer"}`)
		},
	} {
		inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
			send(w)
			assert.Empty(w, w.settle(time.Minute))
			assert.Equal(w, want, w.only(w.bob, mailbox.Quarantined).Reason)
		})
	}
}

func TestABrokerThatIsNotConfiguredTakesAnExplicitCall(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		foreign := w.net.AddBroker()
		w.broker.Stop()
		w.sendFile(w.net.Agent(), "elsewhere")
		assert.Empty(w, w.settle(time.Minute))
		assert.Zero(w, foreign.Stats().Redeemed)
		assert.Contains(w, w.only(w.bob, mailbox.Unfetched).Reason, "blob-foreign-broker")

		_, err := w.bob.Mailbox().Prune(w.Context(), time.Now())
		require.NoError(w, err)
		assert.False(w, w.only(w.bob, mailbox.Unfetched).Pruned)
	})
}

func TestAnExplicitFetchGoesToNoPrivateAddress(t *testing.T) {
	private := httptest.NewTLSServer(nil)
	defer private.Close()
	net := mailboxtest.New(t)
	bob := net.Agent()
	receiveRefTo(t, net.Agent().Identity(), bob, private.URL)
	_, err := bob.FetchBlob(t.Context(), entries(t, bob, mailbox.Query{State: mailbox.Unfetched})[0].Seq)
	assert.Equal(t, "address-not-public", refusal.Code(err))
}

func TestEachSenderHasABudgetForADay(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{BytesPerSender: 10, TTL: 48 * time.Hour}, func(w *blobWorld) {
		for _, content := range []string{"first", "again", "third", "later"} {
			w.sendFile(w.alice, content)
		}
		w.sendFile(w.net.Agent(), "other")
		assert.Len(w, w.settle(0), 3)
		assert.Empty(w, w.skip(23*time.Hour))
		waiting := w.entries(w.bob, mailbox.Unfetched)
		require.Len(w, waiting, 2)
		assert.Contains(w, waiting[0].Reason, "blob-over-budget")

		m, err := w.bob.FetchBlob(w.Context(), waiting[0].Seq)
		require.NoError(w, err)
		assert.Equal(w, "third", string(w.fileOf(m)))
		assert.Len(w, w.settle(0), 1)
		assert.Len(w, w.skip(time.Hour), 1)
	})
}

func TestALostAckIsSentAgain(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{TTL: 2 * time.Minute}, func(w *blobWorld) {
		w.net.Drop(mailbox.KindAck)
		id := w.sendFile(w.alice, "once")
		assert.Len(w, w.settle(10*time.Minute), 1)
		progress, err := w.alice.Progress(w.Context(), id)
		require.NoError(w, err)
		assert.NotNil(w, progress.Ack)
		assert.EqualValues(w, 2, w.broker.Stats().Finalized)
		assert.EqualValues(w, 1, w.broker.Stats().Redeemed)
		assert.Empty(w, w.entries(w.bob, mailbox.Unfetched))
	})
}

func TestUploadsEndWithTheMailsFourteenDays(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		require.NoError(w, w.bob.Close())
		w.sendFile(w.alice, "unwanted")
		for _, days := range []time.Duration{13, 1} {
			require.NoError(w, w.alice.Close())
			time.Sleep(days * 24 * time.Hour)
			w.alice = w.net.Restart(w.alice)
			w.settle(time.Minute)
			assert.EqualValues(w, 2, w.broker.Stats().Finalized)
		}
	})
}

func TestADownloadThatIsInterruptedIsTakenUpAgain(t *testing.T) {
	var interrupt context.CancelFunc
	options := mailbox.BlobOptions{Progress: func(string, int64, int64) {
		if interrupt != nil {
			interrupt()
		}
	}}
	options.BytesPerSender = 1
	inBlobWorld(t, options, func(w *blobWorld) {
		content := strings.Repeat("x", 100_000)
		w.sendFile(w.alice, content)
		w.settle(0)
		seq := w.only(w.bob, mailbox.Unfetched).Seq
		ctx, cancel := context.WithCancel(w.Context())
		interrupt = cancel
		_, err := w.bob.FetchBlob(ctx, seq)
		require.ErrorIs(w, err, context.Canceled)

		m, err := w.bob.FetchBlob(w.Context(), seq)
		require.NoError(w, err)
		assert.True(w, content == string(w.fileOf(m)))
	})
}
