package mailbox_test

import (
	"encoding/json"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
	"github.com/pillar-go/pillar/refusal"
)

func TestVerifyCoversWhatTravelledAsABlob(t *testing.T) {
	for _, damage := range []string{
		"UPDATE file_parts SET sealed = zeroblob(length(sealed))",
		"UPDATE file_parts SET part = part + 1",
		"DELETE FROM file_parts",
		"DELETE FROM files",
	} {
		inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
			w.sendFile(w.alice, "a report")
			w.send(w.alice, oversized)
			handled := w.settle(0)
			require.Len(w, handled, 2)
			box := w.bob.Mailbox()
			_, err := box.Verify(w.Context())
			require.NoError(w, err)

			require.NoError(w, box.Exec(damage))
			_, err = box.Verify(w.Context())
			require.ErrorContains(w, err, fmt.Sprintf("entry %d had its body altered", handled[0].Seq))
			_, err = w.bob.Message(w.Context(), handled[1].Seq)
			require.ErrorIs(w, err, mailbox.ErrDamaged)
		})
	}
}

func TestAFileThatIsPrunedWhileItIsOpenIsNoDamage(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		w.sendFile(w.alice, "a report")
		file, err := w.settle(0)[0].File(w.Context())
		require.NoError(w, err)
		_, err = w.bob.Mailbox().Prune(w.Context(), time.Now().Add(time.Second))
		require.NoError(w, err)
		_, err = io.ReadAll(file)
		require.ErrorIs(w, err, mailbox.ErrPruned)
		_, err = w.bob.Mailbox().Verify(w.Context())
		require.NoError(w, err)
	})
}

func TestALargePayloadIsCopiedOnlyAFewTimes(t *testing.T) {
	const size = 8 << 20
	copies := 11
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		copies = 17 // That build allocates twice to grow a slice.
	}
	for shape, payload := range map[string]any{
		"a text":       mailbox.Text(strings.Repeat("x", size)),
		"many members": json.RawMessage(`{` + strings.Repeat(`"member":1234567890,`, size/20) + `"last":0}`),
	} {
		inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
			var handled []*mailbox.Message
			allocated := testkit.AllocatedBy(func() {
				_, err := w.alice.Send(w.Context(), w.bob.Peer(), payload)
				require.NoError(w, err)
				handled = w.settle(0)
			})
			require.Len(w, handled, 1)
			sent, err := json.Marshal(payload)
			require.NoError(w, err)
			require.True(w, string(sent) == string(handled[0].Payload))
			require.Less(w, allocated/size, copies, "copies of %s, in both agents and the network together", shape)
		})
	}
}

func TestAPayloadThatNoBlobHoldsIsRefusedWithoutACopy(t *testing.T) {
	alice, text := mailboxtest.New(t).Agent(), strings.Repeat("1", blob.MaxSize+1)
	for _, payload := range []any{mailbox.Text(text), json.RawMessage(text)} {
		var err error
		allocated := testkit.AllocatedBy(func() { _, err = alice.Send(t.Context(), alice.Peer(), payload) })
		require.ErrorIs(t, err, refusal.ErrBlobTooLarge)
		require.ErrorContains(t, err, "The payload is 52428785 bytes")
		require.Less(t, allocated, len(text)/2)
	}
}

func TestALargePayloadWithAKeyIsStoredOnce(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		first := send(w.T, w.alice, w.bob, oversized, mailbox.WithKey("once"))
		require.Equal(w, first, send(w.T, w.alice, w.bob, oversized+"changed", mailbox.WithKey("once")))
		require.Len(w, w.settle(time.Minute), 1)
		progress, err := w.alice.Progress(w.Context(), first)
		require.NoError(w, err)
		kept, err := w.alice.Message(w.Context(), progress.Seq)
		require.NoError(w, err)
		require.True(w, kept.Text() == oversized)
	})
}

// stall is the end of a file, which is reported only after it has run.
type stall func()

func (s stall) Read([]byte) (int, error) {
	s()
	return 0, io.EOF
}

func TestAFileWhosePartsWereClearedAwayIsNotSent(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		file := io.MultiReader(strings.NewReader(strings.Repeat("x", 2<<20)), stall(func() {
			require.NoError(w, w.alice.Mailbox().Exec("UPDATE files SET at = 0")) // As when the clock jumps.
			w.sendFile(w.alice, "another")
		}))
		_, err := w.alice.SendFile(w.Context(), w.bob.Peer(), file)
		require.ErrorContains(w, err, "more than a day")
		_, err = w.alice.Mailbox().Verify(w.Context())
		require.NoError(w, err)
	})
}
