package escrow_test

import (
	"context"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/railtest"
)

// backUp copies the journal, and returns a function that starts the service on the copy.
func (w *world) backUp() (restore func()) {
	w.stop()
	older := must(os.ReadFile(w.journal()))
	w.serve()
	return func() {
		w.stop()
		require.NoError(w.tb, os.WriteFile(w.journal(), older, 0o600))
		w.serve()
	}
}

// untilLooked waits until the escrow has seen so many deposits, and returns the last
// once that has ended or waits for the operator.
func (w *world) untilLooked(deposits int) (last escrow.Deposit) {
	w.until(func() bool {
		all := w.service.Report().Deposits
		if len(all) < deposits {
			return false
		}
		last = all[deposits-1]
		return last.State.Final() || last.NeedsOperator()
	})
	return last
}

func TestAnOlderJournalDoesNotPayAgain(t *testing.T) {
	onEachRail(t, func(t *testing.T, b bank) {
		w := newWorld(t, b)
		alice, bob := w.stage()
		d := agree(alice, bob, w.draft(w.bob))
		restore := w.backUp()
		in := w.pay(w.bob, price, d.id.String())
		payout := w.untilStill(1)[0].Outgoing

		restore()
		require.Contains(t, w.untilLooked(1).Problem, payout.ID)
		require.NoError(t, w.settle(in, escrow.ActionSent, payout.ID))
		assert.Equal(t, "settled", bob.ask("escrow.paid", d.paid()))
		assert.EqualValues(t, price-fee, w.gained(w.alice))
	})
}

// pooledRail keeps what is sent while it is jammed, as a node keeps an unmined transaction.
type pooledRail struct {
	escrow.Rail
	jammed atomic.Bool
	pooled atomic.Pointer[escrow.Ticket]
}

func (r *pooledRail) Send(ctx context.Context, ticket escrow.Ticket) error {
	if r.jammed.Load() {
		r.pooled.Store(&ticket)
		return nil
	}
	return r.Rail.Send(ctx, ticket)
}

func (r *pooledRail) Pending(_ context.Context, open []escrow.Ticket) (bool, error) {
	return r.pooled.Load() != nil && len(open) == 0, nil
}

func TestAnOlderJournalWaitsForAnUnminedPayout(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		rail := &pooledRail{Rail: w.eve.rail}
		w.eve.rail = rail
		alice, bob := w.stage()
		d := agree(alice, bob, w.draft(w.bob))
		restore := w.backUp()
		rail.jammed.Store(true)
		w.pay(w.bob, price, d.id.String())
		w.until(func() bool { return rail.pooled.Load() != nil })
		w.stop()
		rail.jammed.Store(false)

		restore()
		assert.Contains(t, w.untilLooked(1).Problem, "not yet mined")
		require.NoError(t, rail.Send(t.Context(), *rail.pooled.Load()))
		rail.pooled.Store(nil)
		time.Sleep(time.Minute)
		assert.Contains(t, w.untilLooked(1).Problem, "does not know why")
		assert.EqualValues(t, price-fee, w.gained(w.alice))
	})
}

// Without memos, the payment for a trade that the journal has lost looks like a
// second payment for the one before.
func TestAnOlderJournalDoesNotRefundWhatWasPaidOut(t *testing.T) {
	w := newWorld(t, chainBank(t, true))
	w.start()
	w.trade(w.listing())
	w.untilStill(1)
	restore := w.backUp()
	in := w.trade(w.listing()).Receipt.Payment

	restore()
	require.Equal(t, escrow.DepositRefunding, w.untilLooked(2).State)
	require.NoError(t, w.settle(in, escrow.ActionWriteOff, ""))
	w.trade(w.listing())
	assert.EqualValues(t, -3*price, w.gained(w.bob))
	assert.EqualValues(t, 3*fee, w.gained(w.eve))
}

func TestAWithdrawalHoldsUpOnlyTheDepositsThatWereWaiting(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		owner := w.join("owner")
		withdraw := func() {
			railtest.Pay(t, w.eve.rail, escrow.Order{To: owner.handle, Asset: w.asset, Amount: units(1), Memo: "fees"})
		}
		alice, bob := w.stage()
		d := agree(alice, bob, w.draft(w.bob))
		stray := w.pay(w.bob, price, "")
		w.untilStill(1)
		w.stop()
		waiting := w.pay(w.bob, price, d.id.String())
		withdraw()
		w.pay(w.bob, price, d.id.String())

		w.serve()
		assert.Equal(t, escrow.DepositRefunded, w.untilLooked(3).State)
		assert.Contains(t, w.untilLooked(2).Problem, "does not know")
		require.NoError(t, w.settle(waiting, escrow.ActionNotSent, ""))
		require.NoError(t, w.settle(stray, escrow.ActionRefund, ""))
		w.untilStill(3)
		assert.EqualValues(t, price-fee, w.gained(w.alice))
	})
}
