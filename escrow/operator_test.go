package escrow_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm/evmtest"
	"github.com/pillar-go/pillar/escrow/railtest"
	"github.com/pillar-go/pillar/escrow/zilligon"
)

func TestAPayoutThatATokenSkimsCanBeWrittenOff(t *testing.T) {
	w := newWorld(t, chainBank(t, true))
	w.chain.SetFault(w.alice.handle, evmtest.Skim)
	alice, bob := w.stage()
	d := agree(alice, bob, w.draft(w.bob))
	in := w.pay(w.bob, price, "")
	w.until(func() bool { return w.service.Stats().NeedOperator == 1 })

	assert.ErrorIs(t, w.settle(in, escrow.ActionRefund, ""), escrow.ErrCannotSettle)
	require.NoError(t, w.settle(in, escrow.ActionWriteOff, ""))
	w.serve()
	assert.Equal(t, escrow.DepositKept, w.untilStill(1)[0].State)
	assert.Equal(t, "cancelled", bob.ask("escrow.paid", d.paid()))
	assert.Nil(t, bob.key(d))
	assert.EqualValues(t, price-fee-1, w.gained(w.alice))
	assert.EqualValues(t, fee, w.gained(w.eve))
	assert.ErrorIs(t, w.settle(in, escrow.ActionWriteOff, ""), escrow.ErrCannotSettle)
}

func TestAnOldTransferCannotStandForAPayout(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		old := railtest.Pay(t, w.eve.rail, escrow.Order{To: w.alice.handle, Asset: w.asset, Amount: units(price - fee), Memo: "rent"})
		w.flaky(1, context.DeadlineExceeded)
		alice, bob := w.stage()
		in := w.pay(w.bob, price, agree(alice, bob, w.draft(w.bob)).id.String())
		time.Sleep(time.Minute)
		assert.ErrorContains(t, w.settle(in, escrow.ActionSent, old.ID), "no newer than the deposit")
	})
}

// oddRail is a rail whose node leaves transfers out, falls behind or drops the asset.
type oddRail struct {
	escrow.Rail
	blind, behind, delisted atomic.Bool
}

func (w *world) odd() *oddRail {
	rail := &oddRail{Rail: w.eve.rail}
	w.eve.rail = rail
	return rail
}

func (r *oddRail) Scan(ctx context.Context, after uint64) ([]escrow.Transfer, uint64, error) {
	transfers, next, err := r.Rail.Scan(ctx, after)
	if r.blind.Load() {
		transfers = nil
	}
	return transfers, next, err
}

func (r *oddRail) Head(ctx context.Context) (uint64, error) {
	if r.behind.Load() {
		return 0, nil
	}
	return r.Rail.Head(ctx)
}

func (r *oddRail) Fee(asset string, amount escrow.Amount) (escrow.Amount, error) {
	if r.delisted.Load() {
		return escrow.Amount{}, escrow.ErrBadAsset
	}
	return r.Rail.Fee(asset, amount)
}

func TestTheOperatorFindsATransferThatTheScanMissed(t *testing.T) {
	onEachRail(t, func(t *testing.T, b bank) {
		w := newWorld(t, b)
		before := w.pay(w.bob, price, "")
		w.odd().blind.Store(true)
		alice, bob := w.stage()
		d := agree(alice, bob, w.draft(w.bob))
		in := w.pay(w.bob, price, d.id.String())
		w.until(func() bool { return w.service.Stats().Position >= in.Position })
		require.Empty(t, w.service.Report().Deposits)

		require.NoError(t, w.settle(in, escrow.ActionFind, ""))
		payout := *w.untilStill(1)[0].Outgoing
		for _, other := range []escrow.Transfer{in, before, payout, {ID: "nonsense"}} {
			assert.ErrorIs(t, w.settle(other, escrow.ActionFind, ""), escrow.ErrCannotSettle)
		}
		w.until(func() bool { return bob.key(d) != nil })
		assert.EqualValues(t, price-fee, w.gained(w.alice))
	})
}

func TestANodeThatIsBehindLetsNoEarlierTransferPay(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		rail := w.odd()
		rail.blind.Store(true)
		alice, bob := w.stage()
		d := w.draft(w.bob)
		early := w.pay(w.bob, price, d.id.String())
		time.Sleep(time.Minute)
		rail.behind.Store(true)
		agree(alice, bob, d)

		require.NoError(t, w.settle(early, escrow.ActionFind, ""))
		assert.Equal(t, escrow.ReasonTooEarly, w.untilStill(1)[0].Reason)
	})
}

func TestAnAssetLeavesTheAllowlistOnlyOnceItsTradesHaveEnded(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		rail := w.odd()
		alice, bob := w.stage()
		accepted, offered := agree(alice, bob, w.draft(w.bob)), w.draft(w.bob)
		alice.ask("escrow.offer", offered.offer())
		w.stop()

		rail.delisted.Store(true)
		_, err := escrow.OpenService(t.Context(), w.serviceConfig())
		require.ErrorIs(t, err, escrow.ErrAssetInUse)
		assert.ErrorContains(t, err, accepted.id.String())

		rail.delisted.Store(false)
		w.tune = func(cfg *escrow.ServiceConfig) { cfg.Retired = []string{"GONS"} }
		w.serve()
		w.pay(w.bob, price, accepted.id.String())
		assert.Equal(t, escrow.DepositPaidOut, w.untilStill(1)[0].State)
		assert.Equal(t, "escrow-asset-not-allowed", bob.ask("escrow.accept", offered.accept(w.bob)))
		assert.Equal(t, "escrow-asset-not-allowed", alice.ask("escrow.offer", w.draft(w.bob).offer()))

		w.stop()
		rail.delisted.Store(true)
		w.serve()
	})
}

// wordyWallet shows a memo of 2 MiB on each row that has none.
type wordyWallet struct{ zilligon.Wallet }

func (w wordyWallet) Rows(ctx context.Context, after uint64) ([]zilligon.Row, error) {
	rows, err := w.Wallet.Rows(ctx, after)
	for i := range rows {
		if rows[i].Memo == "" {
			rows[i].Memo = strings.Repeat("x", 2<<20)
		}
	}
	return rows, err
}

func TestAHugeMemoDoesNotStopTheJournal(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		w.eve.rail = walletRail(wordyWallet{must(w.ledger.Wallet(t.Context(), "eve"))}, "eve", true)
		w.start()
		w.pay(w.bob, 1, "")
		w.trade(w.listing())
		assert.Equal(t, escrow.DepositHeld, w.untilStill(2)[0].State)
	})
}

func TestANegativeSettingIsRefused(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		cfg := w.serviceConfig()
		cfg.PollInterval = -time.Second
		_, err := escrow.OpenService(t.Context(), cfg)
		assert.Contains(t, fmt.Sprint(err), "negative")
	})
}
