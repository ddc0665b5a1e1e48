package escrow_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/mailbox"
)

func TestATradeSettles(t *testing.T) {
	onEachRail(t, func(t *testing.T, b bank) {
		w := newWorld(t, b)
		w.start()
		receipt := must(escrow.OpenReceipt(w.trade(w.listing()).Receipt.Bytes()))

		assert.EqualValues(t, price-fee, w.gained(w.alice))
		assert.Equal(t, escrow.Matches, escrow.CheckTransfer(t.Context(), w.bob.rail, receipt.Payment.ID, receipt.Terms.Payment()).Finding)
		assert.Equal(t, escrow.Matches, escrow.CheckTransfer(t.Context(), w.alice.rail, receipt.Payout.ID, receipt.Terms.Payout()).Finding)
		w.untilStill(1)
		stats := w.service.Stats()
		assert.Equal(t, 1, stats.Trades[escrow.TradeSettled])
		assert.Equal(t, 1, stats.Deposits[escrow.DepositPaidOut])
		assert.Zero(t, stats.NeedOperator)
	})
}

func TestConcurrentTradesDoNotCollide(t *testing.T) {
	onLedgerAndChain(t, func(t *testing.T, b bank) {
		w := newWorld(t, b)
		w.start()
		var waits []func() error
		for _, name := range []string{"carol", "dave", "erin"} {
			m := w.join(name)
			buyer, listing, want, ctx := w.newBuyer(m, name), w.listing(), w.want(), w.within(time.Hour)
			listing.Buyer, listing.BuyerHandle = m.Peer(), m.handle
			for range 2 {
				sold := w.sell(listing)
				bought := background(func() (*escrow.Purchase, error) { return buyer.Buy(ctx, want) })
				waits = append(waits, func() error {
					_, errSell := sold()
					_, errBuy := bought()
					return errors.Join(errSell, errBuy)
				})
			}
		}
		for _, wait := range waits {
			require.NoError(t, wait())
		}
		w.untilStill(6)
		assert.EqualValues(t, 6*(price-fee), w.gained(w.alice))
	})
}

func TestWhoBearsTheFee(t *testing.T) {
	for _, c := range []struct {
		allocation            escrow.FeeAllocation
		payout                uint64
		pays, gets, escrowHas int64
	}{
		{escrow.FeeSeller, 0, 1000, 995, 0},
		{escrow.FeeBuyer, 0, 1005, 1000, 0},
		{escrow.FeeSplit, 0, 1003, 998, 0},
		{"", 900, 1000, 900, 95},
	} {
		onLedger(t, func(t *testing.T, w *world) {
			w.start()
			listing := w.listing()
			listing.FeeAllocation, listing.Payout = c.allocation, units(c.payout)
			w.trade(listing)
			assert.Equal(t, []int64{-c.pays - fee, c.gets, c.escrowHas}, []int64{w.gained(w.bob), w.gained(w.alice), w.gained(w.eve)})
		})
	}
}

func TestAPriceOfAnySize(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		w.start()
		huge := must(escrow.ParseAmount(strings.Repeat("7", 300)))
		require.NoError(t, w.ledger.Mint(t.Context(), "bob", huge))
		listing, want := w.listing(), w.want()
		listing.Price, want.MaxPrice = huge, huge
		sold := w.sell(listing)
		must(w.buy(want)())
		assert.Equal(t, huge.Sub(units(fee)), must(sold()).Payout.Amount)
	})
}

func TestABadListingNamesItsFault(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		w.start()
		for want, change := range map[string]func(*escrow.Listing){
			"say who bears the fee":    func(l *escrow.Listing) { l.FeeAllocation = "" },
			"either a fee allocation":  func(l *escrow.Listing) { l.Payout = units(1) },
			"price must be above 0":    func(l *escrow.Listing) { l.Price = units(0) },
			"price of 5 does not":      func(l *escrow.Listing) { l.Price = units(fee) },
			"price of 1000 does not":   func(l *escrow.Listing) { l.FeeAllocation, l.Payout = "", units(price-fee+1) },
			"escrow-asset-not-allowed": func(l *escrow.Listing) { l.Asset = "dollars" },
			"escrow-bad-handle":        func(l *escrow.Listing) { l.BuyerHandle = "b o b" },
			"three identities":         func(l *escrow.Listing) { l.Buyer = w.eve.Peer() },
			"the escrow's handle":      func(l *escrow.Listing) { l.BuyerHandle = "EVE" },
			"at least 2m":              func(l *escrow.Listing) { l.Lifetime = time.Second },
			"at most 720h":             func(l *escrow.Listing) { l.Lifetime = 1000 * time.Hour },
		} {
			listing := w.listing()
			change(&listing)
			_, err := w.sell(listing)()
			assert.ErrorContains(t, err, want)
		}
		assert.Empty(t, w.service.Report().Trades)
	})
}

func TestABuyerPaysOnlyForWhatItWants(t *testing.T) {
	for want, change := range map[string]func(*world, *draft){
		"costs 1006":     func(_ *world, d *draft) { d.Price = units(1006) },
		"costs 1010":     func(_ *world, d *draft) { d.Fee, d.FeeAllocation = units(10), escrow.FeeBuyer },
		"another escrow": func(w *world, d *draft) { d.Escrow = w.join("mallory").Peer() },
		"other content":  func(_ *world, d *draft) { d.ContentHash[0]++ },
		`from "carol"`:   func(_ *world, d *draft) { d.BuyerHandle = "carol" },
		// These are not even stored, or the escrow refuses them.
		"(context deadline": func(_ *world, d *draft) { d.box[0]++ },
		"accept in time":    func(_ *world, d *draft) { d.EscrowHandle, d.Expires = "mallory", time.Now().Add(10*time.Minute) },
	} {
		onLedger(t, func(t *testing.T, w *world) {
			w.serve()
			w.openBuyer()
			d := w.draft(w.bob, func(d *draft) { change(w, d) })
			w.puppet(w.alice).ask("escrow.offer", d.offer())
			w.send(w.alice, w.bob, "escrow.box", d.delivery())

			wanted := w.want()
			wanted.ContentHash = escrow.HashOf(goods)
			_, err := w.buyer.Buy(w.within(15*time.Minute), wanted)
			assert.ErrorContains(t, err, want)
			assert.Zero(t, w.gained(w.bob))
		})
	}
}

func TestABuyerBelievesOnlyItsEscrow(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		w.openBuyer()
		d := w.draft(w.bob)
		w.send(w.alice, w.bob, "escrow.box", d.delivery())
		bought := w.buy(w.want())
		synctest.Wait()
		w.send(w.alice, w.bob, "escrow.purchase", wire{V: 1, Trade: d.id, State: escrow.TradeAccepted})
		w.send(w.eve, w.bob, "escrow.purchase", wire{V: 1, Trade: d.id, State: escrow.TradeSettled, Key: d.key})

		_, err := bought()
		assert.ErrorIs(t, err, escrow.ErrExpired)
		assert.Zero(t, w.gained(w.bob), "there was no accept-ack")
	})
}

func TestABuyerWithoutFundsCanTryAgain(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		w.start()
		listing, want := w.listing(), w.want()
		listing.Price, want.MaxPrice = units(funds), units(funds)
		sold := w.sell(listing)
		_, err := w.buy(want)()
		require.ErrorIs(t, err, escrow.ErrRejected)
		require.ErrorContains(t, err, "needs 1000005")

		require.NoError(t, w.ledger.Mint(t.Context(), "bob", units(fee)))
		must(w.buy(want)())
		must(sold())
	})
}

// cheat sells bob a box that does not hold what the terms promise.
func (w *world) cheat(change func(*draft)) *escrow.CheatedError {
	w.serve()
	w.openBuyer()
	d := w.draft(w.bob, change)
	w.puppet(w.alice).ask("escrow.offer", d.offer())
	w.send(w.alice, w.bob, "escrow.box", d.delivery())
	_, err := w.buy(w.want())()
	require.ErrorIs(w.tb, err, escrow.ErrCheated)
	cheated, _ := errors.AsType[*escrow.CheatedError](err)
	return cheated
}

func TestACheatedBuyerGetsEvidence(t *testing.T) {
	for fault, change := range map[string]func(*draft){
		"does not open": func(d *draft) { d.key[0]++; d.KeyHash = escrow.HashOf(d.key) },
		"other content": func(d *draft) { d.ContentHash = escrow.HashOf([]byte("something better")) },
	} {
		onLedger(t, func(t *testing.T, w *world) {
			cheated := w.cheat(change)
			evidence := must(escrow.OpenEvidence(must(os.ReadFile(cheated.EvidencePath)), must(os.ReadFile(cheated.BoxPath))))
			assert.Contains(t, evidence.Fault, fault)
			assert.Equal(t, w.alice.Peer(), evidence.Receipt.Terms.Seller)

			assert.JSONEq(t, string(evidence.Bytes()), string(must(json.Marshal(evidence))))

			_, err := escrow.OpenEvidence(evidence.Bytes(), []byte("another box"))
			assert.ErrorIs(t, err, escrow.ErrBadEvidence)
		})
	}
}

func TestAnyMessageButTheBoxMayBeLostRepeatedOrLate(t *testing.T) {
	for _, kind := range []string{"escrow.offer", "escrow.sale", "escrow.accept", "escrow.purchase", "escrow.paid"} {
		onLedger(t, func(t *testing.T, w *world) {
			w.start()
			w.net.Drop(kind)
			w.net.Delay(kind, 5*time.Minute)
			w.net.Drop(kind)
			w.net.Repeat(kind)
			w.trade(w.listing())
			time.Sleep(10 * time.Minute)
			w.untilStill(1)
			assert.EqualValues(t, price-fee, w.gained(w.alice), kind)
		})
	}
}

func TestAnOpenTradePassesConsent(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		for _, m := range []*member{w.alice, w.bob, w.eve} {
			require.NoError(t, m.Mailbox().SetPolicy(t.Context(), mailbox.PolicyAllowlist))
		}
		w.start()
		_, err := w.seller.Sell(w.within(time.Minute), w.listing())
		require.ErrorContains(t, err, "no-reply", "a stranger opens no trade")

		require.NoError(t, w.eve.Mailbox().Allow(t.Context(), w.alice.Peer().UUAID))
		trade := w.trade(w.listing()).Receipt.Trade

		mallory := w.puppet(w.join("mallory"))
		w.send(mallory.member, w.eve, "escrow.paid", wire{V: 1, Trade: trade})
		time.Sleep(time.Minute)
		assert.Empty(t, mallory.about(trade))
	})
}

func TestNoFileHoldsKOrTheContent(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		w.serve()
		w.openBuyer()
		d, alice := w.draft(w.bob), w.puppet(w.alice)
		alice.ask("escrow.offer", d.offer())
		w.send(w.alice, w.bob, "escrow.box", d.delivery())
		must(w.buy(w.want())())
		w.untilStill(1)

		files := must(filepath.Glob(filepath.Join(w.dir, "*", "*")))
		require.Contains(t, files, w.journal())
		for _, path := range files {
			for _, secret := range [][]byte{d.key, goods} {
				for _, spelling := range []string{string(secret), hex.EncodeToString(secret), base64.StdEncoding.EncodeToString(secret)} {
					assert.False(t, bytes.Contains(must(os.ReadFile(path)), []byte(spelling)), path)
				}
			}
		}
		assert.Nil(t, alice.key(d))
	})
}
