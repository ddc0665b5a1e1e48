package escrow_test

import (
	"crypto/rand"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/refusal"
)

func noise(size int) []byte {
	content := make([]byte, size)
	rand.Read(content)
	return content
}

// addBroker gives the seller and the buyer a broker, before they are opened.
func (w *world) addBroker() {
	w.net.AddBroker()
	for name, m := range map[string]*member{"alice": w.alice, "bob": w.bob} {
		require.NoError(w.tb, m.Close())
		m.Agent = w.agent(name)
	}
}

func TestALargeDeliverableTravelsAsABlobPastTheEscrow(t *testing.T) {
	size := 2 << 20
	if *thorough {
		size = escrow.MaxContentSize
	}
	onLedger(t, func(t *testing.T, w *world) {
		w.addBroker()
		for _, m := range []*member{w.alice, w.bob} {
			require.NoError(t, m.Mailbox().SetPolicy(t.Context(), mailbox.PolicyAllowlist))
		}
		w.start()
		listing := w.listing()
		listing.Content = noise(size)
		sold := w.sell(listing)
		assert.Equal(t, escrow.HashOf(listing.Content), escrow.HashOf(must(w.buy(w.want())()).Content))
		must(sold())

		synctest.Wait()
		assert.Zero(t, must(w.alice.Stats()).Quarantined+must(w.bob.Stats()).Quarantined)
		must(w.alice.SendFile(t.Context(), w.bob.Peer(), strings.NewReader("not a box")))
		synctest.Wait()
		assert.Equal(t, 1, must(w.bob.Stats()).Quarantined, "only boxes pass")

		seen := 0
		for m, err := range w.eve.Messages(t.Context(), mailbox.Query{}) {
			require.NoError(t, err)
			seen += len(m.Payload)
		}
		assert.Less(t, seen, 32<<10, "all that the escrow got and sent")
	})
}

func TestContentThatCannotTravelIsRefused(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		w.start()
		listing := w.listing()
		listing.Content = make([]byte, escrow.MaxContentSize+1)
		_, err := w.sell(listing)()
		assert.ErrorContains(t, err, "the limit is")
		assert.Empty(t, w.service.Report().Trades)

		listing.Content = listing.Content[:3<<20]
		_, err = w.sell(listing)()
		assert.NotEmpty(t, refusal.Code(err))
		assert.ErrorContains(t, err, "broker")
	})
}

func TestEmptyContentIsSold(t *testing.T) {
	onLedger(t, func(_ *testing.T, w *world) {
		w.start()
		listing := w.listing()
		listing.Content = nil
		w.trade(listing)
	})
}

// If terms grew on their way into the receipt, a seller could be paid while the
// buyer refused the receipt, and so got neither the key nor evidence.
func TestTermsAtTheSizeLimitStillGiveEvidence(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		cheated := w.cheat(func(d *draft) {
			d.ContentHash[0]++
			d.Nonce = strings.Repeat("<&\u2028", 550)
		})
		assert.Contains(t, cheated.Evidence.Fault, "other content")
	})
}
