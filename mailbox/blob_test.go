package mailbox_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
	"github.com/pillar-go/pillar/refusal"
)

// oversized is too large for a default carrier.
var oversized = strings.Repeat("blob ", 60_000)

// blobWorld is two agents that share a broker. bob collects all that he gets.
type blobWorld struct {
	*testing.T
	net        *mailboxtest.Network
	broker     *mailboxtest.Broker
	alice, bob *mailbox.Agent
	got        chan *mailbox.Message
}

func inBlobWorld(t *testing.T, options mailbox.BlobOptions, test func(w *blobWorld)) {
	synctest.Test(t, func(t *testing.T) {
		w := &blobWorld{T: t, net: mailboxtest.New(t), got: make(chan *mailbox.Message, 100)}
		w.broker = w.net.AddBroker()
		tuned := mailboxtest.WithOptions(mailbox.Options{Blobs: options})
		w.alice, w.bob = w.net.Agent(tuned), w.net.Agent(tuned)
		w.collect()
		test(w)
	})
}

func (w *blobWorld) collect() {
	for _, kind := range []string{mailbox.KindMessage, mailbox.KindFile} {
		w.bob.Handle(kind, func(_ context.Context, m *mailbox.Message) error {
			w.got <- m
			return nil
		})
	}
}

func (w *blobWorld) restartBob() {
	w.bob = w.net.Restart(w.bob)
	w.collect()
}

// settle lets time pass, and returns what bob has handled meanwhile.
func (w *blobWorld) settle(wait time.Duration) (handled []*mailbox.Message) {
	time.Sleep(wait)
	synctest.Wait()
	for len(w.got) > 0 {
		handled = append(handled, <-w.got)
	}
	return handled
}

// skip is settle for a long time, which both agents spend closed: its polls would
// cost seconds.
func (w *blobWorld) skip(wait time.Duration) []*mailbox.Message {
	synctest.Wait()
	require.NoError(w, errors.Join(w.alice.Close(), w.bob.Close()))
	time.Sleep(wait)
	w.alice = w.net.Restart(w.alice)
	w.restartBob()
	return w.settle(time.Minute)
}

func (w *blobWorld) send(from *mailbox.Agent, text string) string {
	w.Helper()
	id, err := from.Send(w.Context(), w.bob.Peer(), mailbox.Text(text))
	require.NoError(w, err)
	return id
}

func (w *blobWorld) entries(agent *mailbox.Agent, state mailbox.State) (found []mailbox.Entry) {
	w.Helper()
	for entry, err := range agent.Mailbox().Entries(w.Context(), mailbox.Query{State: state}) {
		require.NoError(w, err)
		found = append(found, entry)
	}
	return found
}

func (w *blobWorld) only(agent *mailbox.Agent, state mailbox.State) mailbox.Entry {
	w.Helper()
	found := w.entries(agent, state)
	require.Len(w, found, 1)
	return found[0]
}

func (w *blobWorld) fileOf(m *mailbox.Message) []byte {
	w.Helper()
	file, err := m.File(w.Context())
	require.NoError(w, err)
	content, err := io.ReadAll(file)
	require.NoError(w, err)
	return content
}

func TestOversizedMessageArrivesAsAnOrdinaryOne(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		for _, text := range []string{oversized, strings.Repeat(oversized, 4)} {
			id := w.send(w.alice, text)
			handled := w.settle(0)
			require.Len(w, handled, 1)
			assert.Equal(w, id, handled[0].ID)
			assert.Equal(w, w.alice.Peer(), handled[0].From)
			assert.True(w, `{"text":"`+text+`"}` == string(handled[0].Payload))

			progress, err := w.alice.Progress(w.Context(), id)
			require.NoError(w, err)
			assert.NotNil(w, progress.Ack)
		}
		w.send(w.alice, oversized[:250_000])
		assert.Len(w, w.skip(25*time.Hour), 1)
		assert.EqualValues(w, 2, w.broker.Stats().Reserved, "neither what fits nor what was acked is uploaded")

		for _, agent := range []*mailbox.Agent{w.alice, w.bob} {
			_, err := agent.Mailbox().Verify(w.Context())
			require.NoError(w, err)
		}
	})
}

func TestOversizedRequestAndReply(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		require.NoError(w, w.alice.Mailbox().SetPolicy(w.Context(), mailbox.PolicyAllowlist))
		w.bob.Handle("request:shout", func(ctx context.Context, m *mailbox.Message) error {
			return m.Reply(ctx, strings.ToUpper(m.Text()))
		})
		reply, err := w.alice.Ask(w.Context(), w.bob.Peer(), mailbox.Text(oversized), mailbox.WithKind("request:shout"))
		require.NoError(w, err, "a true reply passes consent")
		var answer string
		require.NoError(w, reply.Decode(&answer))
		assert.True(w, strings.ToUpper(oversized) == answer)

		w.skip(25 * time.Hour)
		assert.EqualValues(w, 2, w.broker.Stats().Reserved)
	})
}

func TestFileRoundTrip(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		for _, size := range []int{1, 2 << 20, 2<<20 + 1} {
			content := bytes.Repeat([]byte{0, 1, 2, 0xff, 4, 5, 6}, size/7+1)[:size]
			id, err := w.alice.SendFile(w.Context(), w.bob.Peer(), bytes.NewReader(content))
			require.NoError(w, err)
			handled := w.settle(0)
			require.Len(w, handled, 1)
			assert.Equal(w, id, handled[0].ID)
			assert.True(w, bytes.Equal(content, w.fileOf(handled[0])))
			var info struct{ Size int }
			require.NoError(w, handled[0].Decode(&info))
			assert.Equal(w, size, info.Size)
		}

		w.send(w.alice, "no file")
		_, err := w.settle(0)[0].File(w.Context())
		require.ErrorIs(w, err, mailbox.ErrNoSuchMail)
	})
}

func TestFileWithAKeyIsSentOnce(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		for _, content := range []string{"first", "second"} {
			_, err := w.alice.SendFile(w.Context(), w.bob.Peer(), strings.NewReader(content), mailbox.WithKey("report"))
			require.NoError(w, err)
		}
		handled := w.settle(time.Minute)
		require.Len(w, handled, 1)
		assert.Equal(w, "first", string(w.fileOf(handled[0])))
	})
}

func TestUnsendableBlobsAreRefusedAtOnce(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		ctx, to := w.Context(), w.bob.Peer()
		_, err := w.alice.SendFile(ctx, to, strings.NewReader(""))
		require.ErrorIs(w, err, blob.ErrEmpty)
		_, err = w.alice.SendFile(ctx, to, io.MultiReader(strings.NewReader("cut"), iotest.ErrReader(io.ErrUnexpectedEOF)))
		require.ErrorIs(w, err, io.ErrUnexpectedEOF)
		to.PublicKey = w.alice.Peer().PublicKey
		_, err = w.alice.Send(ctx, to, strings.Repeat(oversized, 4))
		require.ErrorIs(w, err, refusal.ErrKeyUUAIDMismatch)
		assert.Empty(w, w.entries(w.alice, ""))
	})
}

func TestWithoutABrokerTheErrorSaysWhatToDo(t *testing.T) {
	alice := mailboxtest.New(t).Agent()
	_, err := alice.Send(t.Context(), alice.Peer(), oversized)
	require.ErrorIs(t, err, refusal.ErrOverTierLimit)
	require.ErrorContains(t, err, "HomeConfig.Brokers")
	_, err = alice.Send(t.Context(), alice.Peer(), mailbox.Text(strings.Repeat("x", 1<<20)))
	require.ErrorContains(t, err, "blob-too-large: The payload is 1024 KiB, and about 255 KiB fits inline")
	require.ErrorContains(t, err, "HomeConfig.Brokers")
	_, err = alice.Send(t.Context(), alice.Peer(), mailbox.Text(strings.Repeat("x", 255<<10)))
	require.NoError(t, err, "so much does fit")
	_, err = alice.SendFile(t.Context(), alice.Peer(), strings.NewReader("file"))
	require.ErrorIs(t, err, blob.ErrNoBroker)
}

func TestBrokerOutageQueuesTheBlobAndHoldsUpNoOtherMail(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		w.broker.Stop()
		_, err := w.alice.Send(w.Context(), w.bob.Peer(), mailbox.Text(oversized))
		require.ErrorIs(w, err, mailbox.ErrQueued)
		require.ErrorContains(w, err, "blob-broker-unreachable")
		assert.Contains(w, w.only(w.alice, mailbox.Queued).Reason, "blob-broker-unreachable")

		w.send(w.alice, "small")
		assert.Len(w, w.settle(0), 1)
		require.NoError(w, w.alice.Shutdown(w.Context()), "it does not wait for a broker that is down")

		w.alice = w.net.Restart(w.alice)
		w.broker.Start()
		handled := w.settle(time.Minute)
		require.Len(w, handled, 1)
		assert.Len(w, handled[0].Text(), len(oversized))
	})
}

func TestBlobIsUploadedAgainUntilItIsAcked(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{TTL: 24 * time.Minute}, func(w *blobWorld) {
		require.NoError(w, w.bob.Close())
		id, err := w.alice.SendFile(w.Context(), w.bob.Peer(), strings.NewReader("patient"))
		require.NoError(w, err)
		w.settle(30 * time.Minute)
		pruned, err := w.alice.Mailbox().Prune(w.Context(), time.Now())
		require.NoError(w, err)
		assert.Zero(w, pruned)
		w.alice = w.net.Restart(w.alice)
		w.settle(20 * time.Minute)
		assert.EqualValues(w, 3, w.broker.Stats().Finalized)

		w.restartBob()
		handled := w.settle(time.Minute)
		require.Len(w, handled, 1)
		assert.Equal(w, id, handled[0].ID)
		assert.Equal(w, "patient", string(w.fileOf(handled[0])))
		assert.Empty(w, w.entries(w.bob, mailbox.Quarantined), "the expired references are settled too")
		assert.Empty(w, w.entries(w.bob, mailbox.Unfetched))

		assert.Empty(w, w.settle(30*time.Minute))
		assert.EqualValues(w, 3, w.broker.Stats().Finalized)
		pruned, err = w.alice.Mailbox().Prune(w.Context(), time.Now())
		require.NoError(w, err)
		assert.Equal(w, 2, pruned, "the file and its ack")
	})
}

func TestMailWaitsForTheBlobBeforeIt(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		require.NoError(w, w.bob.Close())
		var sent, got []string
		for _, text := range []string{"one", oversized, "three", oversized, oversized, "six"} {
			sent = append(sent, w.send(w.alice, text))
		}
		w.restartBob()
		for _, m := range w.settle(0) {
			got = append(got, m.ID)
		}
		assert.Equal(w, sent, got)
	})
}

func TestBlobThatFailsLetsLaterMailGo(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		require.NoError(w, w.bob.Close())
		first, second := w.send(w.alice, oversized), w.send(w.alice, "small")
		w.broker.Stop()
		w.restartBob()
		handled := w.settle(10 * time.Second)
		require.Len(w, handled, 1)
		assert.Equal(w, second, handled[0].ID)

		w.broker.Start()
		handled = w.settle(time.Minute)
		require.Len(w, handled, 1)
		assert.Equal(w, first, handled[0].ID)
	})
}
