package escrow_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/internal/testkit"
)

func reportPerTrade(b *testing.B, trades int) {
	each := b.Elapsed() / time.Duration(b.N*trades)
	b.ReportMetric(each.Seconds()*1e3, "ms/trade")
	b.ReportMetric(float64(each)/float64(testkit.Unit()), "units/trade")
}

// BenchmarkConcurrentTrades starts all trades at once, each with a buyer of its
// own. The time covers every party, the carrier and the rail.
func BenchmarkConcurrentTrades(b *testing.B) {
	for _, trades := range []int{250, 500, 1000} {
		b.Run(fmt.Sprint("ledger/", trades), func(b *testing.B) { benchmarkTrades(b, trades, ledgerBank) })
	}
	for _, trades := range []int{50, 100} {
		b.Run(fmt.Sprint("token/", trades), func(b *testing.B) {
			benchmarkTrades(b, trades, func(tb testing.TB) bank { return chainBank(tb, true) })
		})
	}
}

func benchmarkTrades(b *testing.B, trades int, open func(testing.TB) bank) {
	w := newWorld(b, open(b))
	w.poll = 250 * time.Millisecond
	w.serve()
	w.openSeller()
	buyers, listings := make([]*escrow.Buyer, trades), make([]escrow.Listing, trades)
	for i := range trades {
		name := fmt.Sprint("buyer", i)
		m := w.join(name)
		buyers[i], listings[i] = w.newBuyer(m, name), w.listing()
		listings[i].Buyer, listings[i].BuyerHandle = m.Peer(), m.handle
	}
	for b.Loop() {
		group, ctx := errgroup.WithContext(b.Context())
		for i, buyer := range buyers {
			group.Go(func() error {
				_, err := w.seller.Sell(ctx, listings[i])
				return err
			})
			group.Go(func() error {
				purchase, err := buyer.Buy(ctx, w.want())
				if err != nil {
					return err
				}
				return buyer.Done(purchase)
			})
		}
		require.NoError(b, group.Wait())
	}
	require.EqualValues(b, b.N*trades*(price-fee), w.gained(w.alice))
	reportPerTrade(b, trades)
}

// BenchmarkStartUp opens a service on a journal of settled trades, and reconciles.
func BenchmarkStartUp(b *testing.B) {
	for _, trades := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint(trades), func(b *testing.B) {
			w := newWorld(b, ledgerBank(b))
			w.poll = 10 * time.Millisecond
			w.start()
			w.trade(w.listing())
			w.untilStill(1)
			w.stop()
			cfg := w.serviceConfig()
			cfg.Journal = filepath.Join(w.dir, "large.jsonl")
			require.NoError(b, escrow.WriteSettledTrades(cfg.Journal, w.journal(), trades))

			var held int64
			for b.Loop() {
				b.StopTimer()
				cfg.Agent = w.net.Restart(cfg.Agent)
				before := testkit.LiveBytes()
				b.StartTimer()
				service := must(escrow.OpenService(b.Context(), cfg))
				require.NoError(b, service.Reconcile(b.Context()))
				b.StopTimer()
				held = testkit.LiveBytes() - before
				require.Equal(b, trades, service.Stats().Trades[escrow.TradeSettled])
				require.NoError(b, service.Close())
				b.StartTimer()
			}
			reportPerTrade(b, trades)
			b.ReportMetric(float64(held)/float64(trades), "heap-B/trade")
		})
	}
}
