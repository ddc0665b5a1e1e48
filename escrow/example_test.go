package escrow_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/zilligon"
	"github.com/pillar-go/pillar/mailbox"
)

// A whole trade on a ledger of private credits. Here must panics on an error.
func Example() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "escrow"))
	defer os.RemoveAll(dir)
	store := must(sqlitestore.Open(sqlitestore.Memory))
	defer store.Close()
	relay := must(carrier.NewServer(carrier.ServerConfig{Store: store}))
	server := httptest.NewServer(relay)
	defer server.Close()
	defer relay.Close()
	ledger := must(zilligon.OpenLedger(filepath.Join(dir, "credits.db"), zilligon.Tip{Flat: escrow.NewAmount(10)}))
	defer ledger.Close()
	_ = ledger.Mint(ctx, "bob", escrow.NewAmount(5000))

	start := func(name string) (*mailbox.Agent, escrow.Rail) {
		agent := must(mailbox.OpenHome(filepath.Join(dir, name), mailbox.HomeConfig{Carriers: []string{server.URL}}))
		go agent.Run(ctx) //nolint:errcheck // It ends with Close.
		return agent, must(ledger.Rail(ctx, name))
	}

	eve, evesRail := start("eve")
	service := must(escrow.OpenService(ctx, escrow.ServiceConfig{Agent: eve, Rail: evesRail, Journal: filepath.Join(dir, "journal.jsonl")}))
	defer service.Close()
	defer eve.Close()
	go service.Run(ctx) //nolint:errcheck // It ends with Close.

	bob, bobsRail := start("bob")
	buyer := must(escrow.OpenBuyer(escrow.BuyerConfig{Agent: bob, Dir: filepath.Join(dir, "purchases"), Escrow: eve.Peer(), Rail: bobsRail}))
	defer buyer.Close()
	defer bob.Close()

	alice, _ := start("alice")
	seller := must(escrow.OpenSeller(escrow.SellerConfig{Agent: alice, Dir: filepath.Join(dir, "sales"), Escrow: eve.Peer(), Network: ledger.Network(), Handle: "alice"}))
	defer seller.Close()
	defer alice.Close()

	sold := make(chan *escrow.Receipt)
	go func() {
		sold <- must(seller.Sell(ctx, escrow.Listing{
			Buyer: bob.Peer(), BuyerHandle: "bob", Content: []byte("under the third oak"),
			Price: escrow.NewAmount(1000), FeeAllocation: escrow.FeeSeller,
		}))
	}()
	purchase := must(buyer.Buy(ctx, escrow.Want{Seller: alice.Peer().UUAID, MaxPrice: escrow.NewAmount(1000)}))
	fmt.Printf("bob reads: %s\n", purchase.Content)
	_ = buyer.Done(purchase) // Only once the content is safe.
	fmt.Println("alice gets:", (<-sold).Payout.Amount)
	// Output:
	// bob reads: under the third oak
	// alice gets: 990
}

func ExampleOpenReceipt() {
	paths := must(filepath.Glob("testdata/v1/seller/*.receipt.json"))
	receipt, err := escrow.OpenReceipt(must(os.ReadFile(paths[0])))
	if err != nil {
		panic(err)
	}
	// The signatures hold. Whether receipt.Terms.Escrow deserves trust is yours to judge.
	fmt.Println(receipt.Settled(), receipt.Payment.Movement, receipt.Payout.Movement)
	// Output: true {bob eve gon 1000} {eve alice gon 995}
}

func ExampleTerms_Payout() {
	terms := escrow.Terms{Price: escrow.NewAmount(1000), Fee: escrow.NewAmount(5)}
	for _, terms.FeeAllocation = range []escrow.FeeAllocation{escrow.FeeSeller, escrow.FeeBuyer, escrow.FeeSplit} {
		fmt.Println(terms.FeeAllocation, terms.Payment().Amount, terms.Payout().Amount)
	}
	// Output:
	// seller 1000 995
	// buyer 1005 1000
	// split 1003 998
}
