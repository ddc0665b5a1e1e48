package escrow_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
)

func (w *world) wantOnly(d *draft) escrow.Want {
	want := w.want()
	want.Trade = d.id
	return want
}

// A seller may send a box and never tell the escrow. Or the escrow has accepted the
// other offer, before the buyer was restarted.
func TestAPurchaseThatMustWaitHoldsUpNoOther(t *testing.T) {
	for _, why := range []string{"unknown trade", "busy handle"} {
		t.Run(why, func(t *testing.T) {
			onLedger(t, func(t *testing.T, w *world) {
				alice, bob := w.stage()
				waiting, ready := w.draft(w.bob), agree(alice, bob, w.draft(w.bob))
				if why == "busy handle" {
					alice.ask("escrow.offer", waiting.offer())
				}
				w.bob.Agent = w.net.Restart(w.bob.Agent)
				w.openBuyer()
				w.send(w.alice, w.bob, "escrow.box", waiting.delivery())
				w.send(w.alice, w.bob, "escrow.box", ready.delivery())

				later := w.buy(w.wantOnly(waiting))
				time.Sleep(time.Minute)
				_, err := w.buyer.Buy(w.within(5*time.Minute), w.wantOnly(ready))
				require.NoError(t, err)

				alice.ask("escrow.offer", waiting.offer())
				assert.Equal(t, waiting.id, must(later()).Receipt.Trade)
			})
		})
	}
}

func TestAnOfferThatCannotBePaidLeavesTheHandleFree(t *testing.T) {
	w := newWorld(t, chainBank(t, true))
	w.serve()
	w.openBuyer()
	dear := w.draft(w.bob, func(d *draft) { d.Price = w.bob.before.Add(units(1)) })
	cheap, alice := w.draft(w.bob), w.puppet(w.alice)
	for _, d := range []*draft{dear, cheap} {
		alice.ask("escrow.offer", d.offer())
		w.send(w.alice, w.bob, "escrow.box", d.delivery())
	}
	want := w.wantOnly(dear)
	want.MaxPrice = dear.Price
	_, err := w.buy(want)()
	require.ErrorIs(t, err, escrow.ErrRejected)

	require.Zero(t, w.service.Stats().Trades[escrow.TradeAccepted])
	must(w.buy(w.wantOnly(cheap))())
}
