package vda_test

import (
	"context"
	"os"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm/evmtest"
	"github.com/pillar-go/pillar/escrow/zilligon"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/internal/tradetest"
	"github.com/pillar-go/pillar/vda"
)

func ledgerTrade(t *testing.T, sellerHandle string) tradetest.Trade {
	ledger := must(zilligon.OpenLedger(":memory:", zilligon.Tip{}))
	t.Cleanup(func() { _ = ledger.Close() })
	for _, handle := range []string{"seller", "buyer"} {
		require.NoError(t, ledger.Mint(t.Context(), handle, escrow.NewAmount(5000)))
	}
	return tradetest.Trade{
		Escrow: must(ledger.Rail(t.Context(), "escrow")), Buyer: must(ledger.Rail(t.Context(), "buyer")),
		SellerHandle: sellerHandle, Asset: zilligon.Asset, Content: content,
	}
}

// export returns the verdict on each claim of a trade, as a reader sees it.
func export(t *testing.T, v *vda.Verifier, receipt *escrow.Receipt, confirmation []byte) (vda.Verdict, map[vda.Claim]vda.Verdict) {
	composite := must(listing(t, "vera").Open(must(v.AttestTrade(t.Context(), receipt, confirmation)).Bytes())).(*vda.Composite)
	assert.Equal(t, "escrow:"+receipt.Trade.String(), composite.Subject())
	parts := map[vda.Claim]vda.Verdict{}
	for _, a := range composite.Attestations() {
		parts[a.Claim()] = a.Verdict()
	}
	return composite.Verdict(), parts
}

func claimOf(receipt *escrow.Receipt, transfer escrow.Transfer) vda.Claim {
	return must(vda.Normalise(vda.TransferOf(receipt.Terms.Rail, transfer)))
}

func testSettledTrade(t *testing.T, trade tradetest.Trade) {
	receipt, v := trade.Run(t), onRail(t, trade.Escrow)
	delivered := vda.TradeDelivery(receipt)
	assert.Equal(t, contentHash, delivered.ContentHash)
	confirmation := must(vda.Confirm(testkit.Identity(t, "buyer"), delivered))

	verdict, parts := export(t, v, receipt, confirmation)
	assert.Equal(t, vda.Verified, verdict)
	assert.Equal(t, map[vda.Claim]vda.Verdict{
		claimOf(receipt, receipt.Payment): vda.Verified, claimOf(receipt, *receipt.Payout): vda.Verified, delivered: vda.Verified,
	}, parts)

	verdict, _ = export(t, v, receipt, nil)
	assert.Equal(t, vda.Pending, verdict, "the escrow never saw the content")
	verdict, _ = export(t, vera(t, vda.VerifierConfig{}), receipt, confirmation)
	assert.Equal(t, vda.InstrumentBlind, verdict, "the escrow's word is no transfer")

	_, err := v.AttestTrade(t.Context(), receipt, fixture(t, "confirmation"))
	require.ErrorIs(t, err, vda.ErrBadProof)
	_, err = v.AttestTrade(t.Context(), &escrow.Receipt{Terms: receipt.Terms, Payment: receipt.Payment, Payout: receipt.Payout}, nil)
	require.ErrorIs(t, err, escrow.ErrBadReceipt)
}

func TestTradeOnALedger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { testSettledTrade(t, ledgerTrade(t, "seller")) })
}

func TestTradeInATokenOnAnvil(t *testing.T) {
	chain := evmtest.New(t)
	testSettledTrade(t, tradetest.Trade{
		Escrow: chain.Rail(chain.Config(chain.Account())), Buyer: chain.Rail(chain.Config(chain.Account())),
		SellerHandle: chain.Account().Address, Asset: chain.Token, Content: content,
	})
}

func TestRefundedTradeHasFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trade := ledgerTrade(t, "nobody")
		receipt := trade.Run(t)
		verdict, parts := export(t, onRail(t, trade.Escrow), receipt, nil)
		assert.Equal(t, vda.Failed, verdict)
		assert.Equal(t, map[vda.Claim]vda.Verdict{
			claimOf(receipt, receipt.Payment): vda.Verified, claimOf(receipt, *receipt.Refund): vda.Verified, vda.TradeDelivery(receipt): vda.Failed,
		}, parts)
	})
}

func TestCheatedTradeHasFailed(t *testing.T) {
	const trade = "../escrow/testdata/v1/buyer/92fe73d5039d930349a1dbef3e6c17a2d57cb383f0b734832690050d497804a9"
	box := must(os.ReadFile(trade + ".box"))
	evidence := must(escrow.OpenEvidence(must(os.ReadFile(trade+".evidence.json")), box))
	receipt := evidence.Receipt
	v := onRail(t, fakeRail{receipt.Terms.Rail, func(context.Context) ([]escrow.Transfer, error) {
		return []escrow.Transfer{receipt.Payment, *receipt.Payout}, nil
	}})

	refuted := must(v.AttestCheatedTrade(t.Context(), evidence, box))
	assert.Equal(t, vda.Failed, refuted.Verdict())
	fromTheSeller := must(v.AttestTrade(t.Context(), receipt, nil))
	assert.Equal(t, vda.Pending, fromTheSeller.Verdict(), "the receipt alone shows no delivery")
	votes := append(refuted.Attestations(), fromTheSeller.Attestations()...)
	assert.Equal(t, vda.Failed, must(listing(t, "vera").Quorum(vda.TradeDelivery(receipt), 1, votes...)).Verdict)

	_, err := v.AttestCheatedTrade(t.Context(), evidence, []byte("another box"))
	require.ErrorIs(t, err, escrow.ErrBadEvidence)
	_, err = v.AttestCheatedTrade(t.Context(), &escrow.Evidence{Receipt: receipt, Fault: "made up"}, box)
	require.ErrorIs(t, err, escrow.ErrBadEvidence)
}
