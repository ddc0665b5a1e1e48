// Package tradetest runs one real escrow trade, for tests that need its receipt.
package tradetest

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
)

const poll = 10 * time.Millisecond

// Trade is a sale for 1,000 units. Its parties have the [testkit.Identity] of
// "seller", "buyer" and "escrow".
type Trade struct {
	Escrow, Buyer escrow.Rail
	// SellerHandle may be an account that cannot be paid, which ends in a refund.
	SellerHandle string
	Asset        string
	Content      []byte
}

// Run returns the receipt that the buyer is left with.
func (trade Trade) Run(tb testing.TB) *escrow.Receipt {
	tb.Helper()
	network, buyerDir := mailboxtest.New(tb), tb.TempDir()
	join := func(name string) *mailbox.Agent {
		return network.Agent(mailboxtest.WithIdentity(testkit.Identity(tb, name)), mailboxtest.WithOptions(mailbox.Options{RetryDelay: poll, MaxAttempts: 100}))
	}
	selling, buying, holding := join("seller"), join("buyer"), join("escrow")

	service, err := escrow.OpenService(tb.Context(), escrow.ServiceConfig{
		Agent: holding, Rail: trade.Escrow, Journal: filepath.Join(tb.TempDir(), "journal.jsonl"), PollInterval: poll,
	})
	require.NoError(tb, err)
	defer service.Close()
	seller, err := escrow.OpenSeller(escrow.SellerConfig{
		Agent: selling, Dir: tb.TempDir(), Escrow: holding.Peer(), Network: trade.Escrow.Network(), Handle: trade.SellerHandle,
	})
	require.NoError(tb, err)
	defer seller.Close()
	buyer, err := escrow.OpenBuyer(escrow.BuyerConfig{
		Agent: buying, Dir: buyerDir, Escrow: holding.Peer(), Rail: trade.Buyer,
		Sellers: []keychain.UUAID{selling.Peer().UUAID}, PollInterval: poll,
	})
	require.NoError(tb, err)
	defer buyer.Close()

	ctx, cancel := context.WithTimeout(tb.Context(), 5*time.Minute)
	var parties sync.WaitGroup
	defer func() {
		cancel()
		parties.Wait()
		_, _, _ = selling.Close(), buying.Close(), holding.Close()
	}()
	price := escrow.NewAmount(1000)
	parties.Go(func() { _ = service.Run(ctx) })
	parties.Go(func() {
		_, _ = seller.Sell(ctx, escrow.Listing{
			Buyer: buying.Peer(), BuyerHandle: trade.Buyer.Handle(), Content: trade.Content,
			Asset: trade.Asset, Price: price, FeeAllocation: escrow.FeeSeller,
		})
	})
	purchase, err := buyer.Buy(ctx, escrow.Want{Seller: selling.Peer().UUAID, Asset: trade.Asset, MaxPrice: price})
	if err == nil {
		return purchase.Receipt
	}
	require.ErrorIs(tb, err, escrow.ErrCancelled)
	return awaitRefund(ctx, tb, buyerDir)
}

func awaitRefund(ctx context.Context, tb testing.TB, dir string) *escrow.Receipt {
	for ; ; time.Sleep(poll) {
		require.NoError(tb, ctx.Err(), "the buyer got no receipt for its refund")
		paths, _ := filepath.Glob(filepath.Join(dir, "*.json")) // The pattern is well-formed.
		for _, path := range paths {
			data, _ := os.ReadFile(path)
			if receipt, err := escrow.OpenReceipt(data); err == nil {
				return receipt
			}
		}
	}
}
