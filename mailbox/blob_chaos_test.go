package mailbox_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/mailbox"
)

func TestBlobsAreHandledOnceThroughOutagesAndRestarts(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			// Blobs expire and are renewed within the longer pauses.
			inBlobWorld(t, mailbox.BlobOptions{TTL: 2 * time.Minute}, func(w *blobWorld) {
				sent := w.suffer(rand.New(rand.NewPCG(seed, 0)))
				w.net.Carrier.Start()
				w.broker.Start()
				var handled []string
				for _, m := range w.settle(2 * time.Hour) {
					handled = append(handled, m.ID)
				}
				require.ElementsMatch(w, sent, handled)
				require.Zero(w, stats(w.T, w.alice).Outbox)
				require.Zero(w, stats(w.T, w.bob).Unfetched)
				for _, agent := range []*mailbox.Agent{w.alice, w.bob} {
					_, err := agent.Mailbox().Verify(w.Context())
					require.NoError(w, err)
				}
			})
		})
	}
}

// suffer has alice write to bob between faults, and returns the ids of her mail.
func (w *blobWorld) suffer(random *rand.Rand) (sent []string) {
	keep := func(id string, err error) {
		if !errors.Is(err, mailbox.ErrQueued) {
			require.NoError(w, err)
		}
		sent = append(sent, id)
	}
	steps := []func(){
		func() { keep(w.alice.Send(w.Context(), w.bob.Peer(), mailbox.Text("small"))) },
		func() { keep(w.alice.Send(w.Context(), w.bob.Peer(), mailbox.Text(oversized))) },
		func() { keep(w.alice.SendFile(w.Context(), w.bob.Peer(), strings.NewReader("a file"))) },
		func() { w.alice = w.net.Restart(w.alice) },
		func() { pass(time.Duration(random.Int64N(int64(3 * time.Minute)))) },
		func() { w.net.Repeat("") },
		func() { w.net.Drop(mailbox.KindAck) },
		func() { w.net.Drop(mailbox.KindFile) },
		w.restartBob, w.net.Carrier.Stop, w.net.Carrier.Start, w.broker.Stop, w.broker.Start,
	}
	for range 40 {
		steps[random.IntN(len(steps))]()
	}
	return sent
}
