package railtest_test

import (
	"context"
	"fmt"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/railtest"
	"github.com/pillar-go/pillar/escrow/zilligon"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A test builds a network like this one in the function that it gives to Run.
func ExampleNetwork() {
	ctx, ledger := context.Background(), must(zilligon.OpenLedger(":memory:", zilligon.Tip{}))
	defer ledger.Close()
	accounts := 0
	network := railtest.Network{
		Asset: zilligon.Asset, Unpayable: "nobody",
		Balance: func(handle string) escrow.Amount { return must(ledger.Balance(ctx, handle)) },
		Account: func() func() escrow.Rail {
			accounts++
			handle := fmt.Sprint("account", accounts)
			_ = ledger.Mint(ctx, handle, escrow.NewAmount(1_000_000))
			return func() escrow.Rail { return must(ledger.Rail(ctx, handle)) }
		},
	}

	open := network.Account()
	fmt.Println(open().Handle(), network.Balance(open().Handle()))
	// Output: account1 1000000
}
