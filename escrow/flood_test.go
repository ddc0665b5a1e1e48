package escrow_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pillar-go/pillar/escrow"
)

func TestATradeHasOnlyFourRefundsWithoutTheOperator(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		alice, bob := w.stage()
		d := agree(alice, bob, w.draft(w.bob))
		for range 6 {
			w.pay(w.bob, fee+1, d.id.String())
		}
		w.pay(w.bob, price, d.id.String())
		w.untilStill(7)
		states := w.service.Stats().Deposits
		assert.Equal(t, []int{4, 2, 1}, []int{states[escrow.DepositRefunded], states[escrow.DepositHeld], states[escrow.DepositPaidOut]})
	})
}

func TestNewSellersLeaveRoomForOneThatHasBeenPaid(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		w.tune = func(cfg *escrow.ServiceConfig) { cfg.MaxOpen = 4 }
		known, bob := w.stage()
		w.pay(w.bob, price, agree(known, bob, w.draft(w.bob)).id.String())
		w.untilStill(1)

		offer := func(seller *puppet) string {
			w.alice = seller.member // A draft is alice's.
			return seller.ask("escrow.offer", w.draft(w.bob).offer())
		}
		var verdicts []string
		for i := range 3 {
			verdicts = append(verdicts, offer(w.puppet(w.join(fmt.Sprint("stranger", i)))))
		}
		for range 3 {
			verdicts = append(verdicts, offer(known))
		}
		const taken, full = "offered", "escrow-too-many-offers"
		assert.Equal(t, []string{taken, taken, full, taken, taken, full}, verdicts)
	})
}

// fastRail has moved on by the end of each scan, like a chain whose blocks come
// quicker than its node answers.
type fastRail struct {
	escrow.Rail
	w *world
}

func (r fastRail) Scan(ctx context.Context, after uint64) ([]escrow.Transfer, uint64, error) {
	transfers, next, err := r.Rail.Scan(ctx, after)
	time.Sleep(time.Second)
	_ = r.w.ledger.Mint(ctx, r.Handle(), units(1))
	return transfers, next, err
}

func TestARailThatNeverRestsDoesNotStarvePayouts(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		w.eve.rail = fastRail{w.eve.rail, w}
		alice, bob := w.stage()
		d := agree(alice, bob, w.draft(w.bob))
		w.pay(w.bob, price, d.id.String())
		time.Sleep(time.Minute)
		assert.Equal(t, d.key, bob.key(d))
	})
}
