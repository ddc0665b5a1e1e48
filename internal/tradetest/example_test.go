package tradetest_test

import (
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/zilligon"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/internal/tradetest"
)

func ExampleTrade_Run() {
	t, done := testkit.StandIn()
	defer done()
	ledger, err := zilligon.OpenLedger(":memory:", zilligon.Tip{})
	require.NoError(t, err)
	defer ledger.Close()
	account := func(handle string) escrow.Rail {
		require.NoError(t, ledger.Mint(t.Context(), handle, escrow.NewAmount(5000)))
		rail, err := ledger.Rail(t.Context(), handle)
		require.NoError(t, err)
		return rail
	}

	receipt := tradetest.Trade{
		Escrow: account("escrow"), Buyer: account("buyer"), SellerHandle: account("seller").Handle(),
		Asset: zilligon.Asset, Content: []byte("a report"),
	}.Run(t)
	fmt.Println(receipt.Payout.Amount, "to", receipt.Payout.To)
	// Output: 1000 to seller
}
