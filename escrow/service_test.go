package escrow_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/zilligon"
)

func TestAWrongPaymentIsRefunded(t *testing.T) {
	onLedgerAndChain(t, func(t *testing.T, b bank) {
		w := newWorld(t, b)
		alice, bob := w.stage()
		d := agree(alice, bob, w.draft(w.bob))
		for _, amount := range []uint64{price - 1, price + 1, price, price} {
			w.pay(w.bob, amount, d.id.String()) // No "paid" is ever sent.
		}

		var reasons []escrow.Reason
		for _, deposit := range w.untilStill(4) {
			reasons = append(reasons, deposit.Reason)
			assert.Equal(t, deposit.Transfer.Amount.Sub(units(fee)), deposit.Outgoing.Amount)
			assert.Equal(t, deposit.Reason != "", deposit.Outgoing.To == w.bob.handle)
		}
		assert.Equal(t, []escrow.Reason{escrow.ReasonTooLittle, escrow.ReasonTooMuch, "", escrow.ReasonSecond}, reasons)
		assert.EqualValues(t, price-fee, w.gained(w.alice))

		receipts := map[escrow.Reason]bool{}
		w.until(func() bool {
			for _, status := range bob.about(d.id) {
				for _, raw := range status.Receipts {
					receipts[must(escrow.OpenReceipt(raw)).Reason] = true
				}
			}
			return len(receipts) == 4
		})
		assert.Equal(t, d.key, bob.key(d))
	})
}

func TestOnlyTheBuyersOwnLaterTransferPays(t *testing.T) {
	onLedgerAndChain(t, func(t *testing.T, b bank) {
		w := newWorld(t, b)
		alice, bob := w.stage()
		d, carol := w.draft(w.bob), w.join("carol")
		w.pay(w.bob, price, d.id.String())
		agree(alice, bob, d)
		w.pay(carol, price, d.id.String())
		w.untilStill(2)
		assert.Equal(t, "accepted", bob.ask("escrow.paid", d.paid()))
		assert.Zero(t, w.gained(w.alice))
	})
}

func TestNobodyCanClaimAnothersHandle(t *testing.T) {
	onLedgerAndChain(t, func(t *testing.T, b bank) {
		w := newWorld(t, b)
		alice, bob := w.stage()
		mallory := w.puppet(w.join("mallory"))
		stolen := w.draft(mallory.member, func(d *draft) { d.BuyerHandle = w.bob.handle })
		alice.ask("escrow.offer", stolen.offer())
		if verdict := mallory.ask("escrow.accept", stolen.accept(mallory.member)); w.bob.rail.Prover() != nil {
			assert.Equal(t, "escrow-bad-proof", verdict)
		}

		own := agree(alice, bob, w.draft(w.bob))
		assert.Equal(t, "escrow-unknown-trade", mallory.ask("escrow.accept", own.accept(w.bob)))
		w.pay(w.bob, price, own.id.String())
		assert.Equal(t, own.id, w.untilStill(1)[0].Trade)
		assert.NotEqual(t, "settled", mallory.ask("escrow.paid", stolen.paid()))
		assert.Equal(t, "escrow-unknown-trade", mallory.ask("escrow.paid", own.paid()))
	})
}

func TestAHandleHasOneUnpaidOffer(t *testing.T) {
	onLedgerAndChain(t, func(t *testing.T, b bank) {
		w := newWorld(t, b)
		alice, bob := w.stage()
		first, second := agree(alice, bob, w.draft(w.bob)), w.draft(w.bob)
		alice.ask("escrow.offer", second.offer())
		assert.Equal(t, "escrow-handle-busy", bob.ask("escrow.accept", second.accept(w.bob)))

		w.pay(w.bob, price, first.id.String())
		w.untilStill(1)
		assert.Equal(t, "accepted", bob.ask("escrow.accept", second.accept(w.bob)))
		w.serve()
		require.NoError(t, w.service.Reconcile(t.Context()))
		assert.Equal(t, "accepted", bob.ask("escrow.paid", second.paid()), "one transfer pays for one offer")
		assert.EqualValues(t, price-fee, w.gained(w.alice))
	})
}

func TestTheRailsClockDecidesWhatIsLate(t *testing.T) {
	for _, c := range []struct {
		paysAfter time.Duration
		reason    escrow.Reason
		state     string
	}{{lifetime - time.Minute, "", "settled"}, {lifetime + time.Minute, escrow.ReasonTooLate, "expired"}} {
		onLedger(t, func(t *testing.T, w *world) {
			alice, bob := w.stage()
			d := agree(alice, bob, w.draft(w.bob))
			w.stop()
			time.Sleep(c.paysAfter)
			w.pay(w.bob, price, d.id.String())
			time.Sleep(5 * time.Minute)

			w.serve()
			assert.Equal(t, c.reason, w.untilStill(1)[0].Reason)
			synctest.Wait()
			assert.Equal(t, c.state, alice.ask("escrow.offer", d.offer()))
			assert.Zero(t, w.gained(w.eve))
		})
	}
}

func TestAnUnboughtOfferExpires(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		w.start()
		listing := w.listing()
		listing.Lifetime = 5 * time.Minute
		_, err := w.sell(listing)()
		assert.ErrorIs(t, err, escrow.ErrExpired)
		_, err = w.buyer.Buy(w.within(time.Minute), w.want())
		assert.ErrorIs(t, err, escrow.ErrNoOffer)
		assert.Empty(t, must(filepath.Glob(filepath.Join(w.dir, "buyer", "*.box"))))
	})
}

func TestOffersThatTheEscrowRefuses(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		w.tune = func(cfg *escrow.ServiceConfig) { cfg.MaxOpenPerSeller = 1 }
		alice, bob := w.stage()
		for i, c := range []struct {
			change func(*draft)
			want   string
		}{
			{func(d *draft) { d.key[0]++ }, "escrow-bad-terms"},
			{func(d *draft) { d.Fee = units(fee - 1) }, "escrow-bad-terms"},
			{func(d *draft) { d.Rail = "another" }, "escrow-bad-terms"},
			{func(d *draft) { d.BuyerHandle = "BOB" }, "escrow-bad-terms"},
			{func(d *draft) { d.Escrow = w.join("carol").Peer() }, "escrow-bad-terms"},
			{func(d *draft) { d.Nonce = strings.Repeat("n", 4<<10) }, "escrow-bad-terms"},
			{func(d *draft) { d.Asset = "dollars" }, "escrow-asset-not-allowed"},
			{func(d *draft) { d.Expires = time.Now() }, "escrow-expired"},
			{func(*draft) {}, "offered"},
			{func(*draft) {}, "escrow-too-many-offers"},
		} {
			assert.Equal(t, c.want, alice.ask("escrow.offer", w.draft(w.bob, c.change).offer()), "case %d", i)
		}
		assert.Equal(t, "escrow-bad-message", bob.ask("escrow.offer", w.draft(w.bob).offer()))
		assert.EqualValues(t, 6, w.service.Stats().Refusals["escrow-bad-terms"])
	})
}

func (w *world) settle(deposit escrow.Transfer, action escrow.Action, transfer string) error {
	return w.service.Settle(w.tb.Context(), escrow.Decision{Deposit: deposit.ID, Action: action, Transfer: transfer})
}

func TestTheOperatorSettlesWhatIsHeld(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		alice, bob := w.stage()
		d := agree(alice, bob, w.draft(w.bob))
		dust, noMemo := w.pay(w.bob, fee, d.id.String()), w.pay(w.bob, price, "")
		w.untilStill(2)
		assert.Equal(t, 2, w.service.Stats().NeedOperator)
		assert.Equal(t, w.service.Report(), must(escrow.ReadReport(w.journal())))

		assert.ErrorIs(t, w.settle(escrow.Transfer{ID: "99"}, escrow.ActionKeep, ""), escrow.ErrCannotSettle)
		for _, action := range []escrow.Action{escrow.ActionSent, escrow.ActionNotSent, "steal"} {
			assert.ErrorIs(t, w.settle(dust, action, "1"), escrow.ErrCannotSettle)
		}
		require.NoError(t, w.settle(dust, escrow.ActionKeep, ""))
		require.NoError(t, w.settle(noMemo, escrow.ActionRefund, ""))
		deposits := w.untilStill(2)
		assert.Equal(t, escrow.DepositKept, deposits[0].State)
		assert.Equal(t, escrow.DepositRefunded, deposits[1].State)
		assert.ErrorIs(t, w.settle(noMemo, escrow.ActionRefund, ""), escrow.ErrCannotSettle)
		assert.EqualValues(t, fee, w.gained(w.eve))
		assert.Zero(t, w.service.Stats().NeedOperator)
	})
}

// flakyWallet fails its next transfers with an error, and does not make them.
type flakyWallet struct {
	zilligon.Wallet
	failures, calls atomic.Int32
	err             error
}

func (w *flakyWallet) Transfer(ctx context.Context, to string, amount escrow.Amount, memo string) error {
	if w.calls.Add(1); w.failures.Add(-1) >= 0 {
		return w.err
	}
	return w.Wallet.Transfer(ctx, to, amount, memo)
}

func (w *world) flaky(failures int32, err error) *flakyWallet {
	wallet := &flakyWallet{Wallet: must(w.ledger.Wallet(w.tb.Context(), "eve")), err: err}
	wallet.failures.Store(failures)
	w.eve.rail = walletRail(wallet, "eve", false)
	return wallet
}

func TestAnUnknownPayoutIsNeitherRetriedNorRefunded(t *testing.T) {
	for name, end := range map[string]func(*world, *flakyWallet, escrow.Transfer, *draft) error{
		"it arrives after all": func(w *world, wallet *flakyWallet, _ escrow.Transfer, d *draft) error {
			return wallet.Wallet.Transfer(w.tb.Context(), "alice", units(price-fee), "payout "+d.id.String())
		},
		"the operator knows that it never will": func(w *world, _ *flakyWallet, in escrow.Transfer, _ *draft) error {
			return w.settle(in, escrow.ActionNotSent, "")
		},
		"the operator pays by hand": func(w *world, wallet *flakyWallet, in escrow.Transfer, _ *draft) error {
			require.NoError(w.tb, wallet.Wallet.Transfer(w.tb.Context(), "alice", units(price-fee), "by hand"))
			return w.settle(in, escrow.ActionSent, fmt.Sprint(in.Position+1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onLedger(t, func(t *testing.T, w *world) {
				wallet := w.flaky(1, errors.New("timeout"))
				alice, bob := w.stage()
				d := agree(alice, bob, w.draft(w.bob))
				in := w.pay(w.bob, price, d.id.String())
				time.Sleep(time.Minute)
				w.stop()
				time.Sleep(lifetime)
				w.serve()
				time.Sleep(time.Minute)

				assert.EqualValues(t, 1, wallet.calls.Load())
				assert.Nil(t, bob.key(d))
				assert.Contains(t, must(escrow.ReadReport(w.journal())).Deposits[0].Problem, "no row")
				assert.Equal(t, 1, w.service.Stats().NeedOperator)
				assert.ErrorIs(t, w.settle(in, escrow.ActionRefund, ""), escrow.ErrCannotSettle)
				assert.ErrorIs(t, w.settle(in, escrow.ActionKeep, ""), escrow.ErrCannotSettle)
				assert.ErrorIs(t, w.settle(in, escrow.ActionSent, in.ID), escrow.ErrCannotSettle)

				require.NoError(t, end(w, wallet, in, d))
				w.until(func() bool { return bob.key(d) != nil })
				assert.EqualValues(t, price-fee, w.gained(w.alice))
			})
		})
	}
}

func TestARefundThatFailsIsHeld(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		w.flaky(2, escrow.ErrRejected.WithCause(errors.New("the account is frozen")))
		alice, bob := w.stage()
		d := agree(alice, bob, w.draft(w.bob))
		in := w.pay(w.bob, price, d.id.String())
		held := w.untilStill(1)[0]
		assert.Equal(t, escrow.DepositHeld, held.State)
		assert.Equal(t, "the account is frozen", held.Problem)

		require.NoError(t, w.settle(in, escrow.ActionRefund, ""))
		assert.Equal(t, escrow.DepositRefunded, w.untilStill(1)[0].State)
		assert.Nil(t, bob.key(d))
	})
}

// stuckRail keeps a ticket in flight, and offers one replacement for it.
type stuckRail struct {
	escrow.Rail
	freed atomic.Bool
}

func (r *stuckRail) Send(ctx context.Context, ticket escrow.Ticket) error {
	if string(ticket.Data) != `{"after":"0"}` || !r.freed.Load() {
		return nil
	}
	return r.Rail.Send(ctx, ticket)
}

func (r *stuckRail) Resolve(ctx context.Context, ticket escrow.Ticket) (escrow.Outcome, error) {
	if replacement := (escrow.Ticket{Order: ticket.Order, Data: []byte(`{"after":"0"}`)}); string(ticket.Data) != string(replacement.Data) {
		return escrow.Outcome{Progress: escrow.InFlight, Replacement: &replacement}, nil
	}
	if !r.freed.Load() {
		return escrow.Outcome{Progress: escrow.InFlight}, nil
	}
	return r.Rail.Resolve(ctx, ticket)
}

func TestAReplacementIsJournalledAndTheOperatorCannotOverruleIt(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		rail := &stuckRail{Rail: w.eve.rail}
		w.eve.rail = rail
		alice, bob := w.stage()
		d := agree(alice, bob, w.draft(w.bob))
		in := w.pay(w.bob, price, d.id.String())
		time.Sleep(time.Minute)
		assert.Contains(t, string(must(os.ReadFile(w.journal()))), `"type":"repriced"`)
		assert.ErrorIs(t, w.settle(in, escrow.ActionNotSent, ""), escrow.ErrCannotSettle)

		w.serve()
		rail.freed.Store(true)
		w.untilStill(1)
		assert.EqualValues(t, price-fee, w.gained(w.alice))
	})
}

func TestAJournalBelongsToOneProcessAndOneAccount(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		w.serve()
		_, err := escrow.OpenService(t.Context(), w.serviceConfig())
		assert.ErrorIs(t, err, escrow.ErrJournalLocked)
		w.stop()

		otherAccount, otherIdentity := w.serviceConfig(), w.serviceConfig()
		otherAccount.Rail, otherIdentity.Agent = w.bob.rail, w.bob.Agent
		for _, cfg := range []escrow.ServiceConfig{otherAccount, otherIdentity} {
			_, err = escrow.OpenService(t.Context(), cfg)
			assert.ErrorIs(t, err, escrow.ErrWrongJournal)
		}
	})
}
