package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
)

type sellOptions struct {
	*tradeFlags
	buyer   *peerFlag
	listing escrow.Listing
}

func (a *app) sellCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sell FILE",
		Short: "Offer a file to one buyer, and wait to be paid",
		Long: `Offer a file to one buyer, and wait to be paid.

If it is interrupted the offer stands, and the same command takes it up again.`,
		Example: `  pillar-escrow sell report.pdf --escrow eve --buyer bob --buyer-handle bob --price 1000 --fee-allocation split`,
		Args:    agentcmd.Args(1, 1),
	}
	o := &sellOptions{tradeFlags: addTradeFlags(cmd), buyer: addPeerFlag(cmd, "buyer"), listing: escrow.Listing{Lifetime: 24 * time.Hour}}
	flags := cmd.Flags()
	flags.StringVar(&o.listing.BuyerHandle, "buyer-handle", "", "the `account` from which the buyer pays")
	amountFlag(cmd, &o.listing.Price, "price", "the `amount` to ask")
	flags.Func("fee-allocation", "`who` bears the escrow's fee: seller, buyer or split", func(text string) error {
		o.listing.FeeAllocation = escrow.FeeAllocation(strings.ToLower(strings.TrimSpace(text)))
		return nil
	})
	amountFlag(cmd, &o.listing.Payout, "payout", "the `amount` to be paid out, in place of --fee-allocation; the escrow keeps the rest")
	flags.Var((*cli.Duration)(&o.listing.Lifetime), "lifetime", "how long the buyer has to pay")
	requireFlags(cmd, "buyer-handle", "price")
	cmd.MarkFlagsOneRequired("fee-allocation", "payout")
	cmd.MarkFlagsMutuallyExclusive("fee-allocation", "payout")
	cmd.RunE = a.inSession(func(cmd *cobra.Command, s *session, args []string) error {
		receipt, err := o.sell(cmd.Context(), s, args[0])
		if err != nil {
			return err
		}
		return a.printReceipt(cmd, receipt, escrow.ReceiptPath(s.sellerDir(), receipt.Trade))
	})
	return cmd
}

func (o *sellOptions) sell(ctx context.Context, s *session, file string) (receipt *escrow.Receipt, err error) {
	if s.settings.Handle == "" {
		return nil, s.settings.fault(`fill in "handle" with the address to be paid at`)
	}
	if err := s.settings.requireAsset(o.asset); err != nil {
		return nil, err
	}
	o.listing.Asset = o.asset
	if o.listing.Content, err = readContent(file); err != nil {
		return nil, err
	}
	if o.listing.Buyer, err = o.buyer.resolve(ctx, s.agent); err != nil {
		return nil, err
	}
	cfg := escrow.SellerConfig{Agent: s.agent, Dir: s.sellerDir(), Handle: s.settings.Handle, Logger: s.logger}
	if cfg.Escrow, err = o.escrow.resolve(ctx, s.agent); err != nil {
		return nil, err
	}
	if cfg.Network, err = s.settings.network(); err != nil {
		return nil, err
	}
	seller, err := escrow.OpenSeller(cfg)
	if err != nil {
		return nil, err
	}
	s.closeLater(seller)
	err = s.online(ctx, func(ctx context.Context) (err error) {
		ctx, cancel := cli.WithTimeout(ctx, o.timeout)
		defer cancel()
		s.logger.Info("asking the escrow", "escrow", cfg.Escrow.UUAID, "contentHash", escrow.HashOf(o.listing.Content))
		receipt, err = seller.Sell(ctx, o.listing)
		return err
	})
	return receipt, err
}

// readContent reads a file byte for byte, and no further than a trade could hold.
func readContent(path string) ([]byte, error) {
	const limit = escrow.MaxContentSize + 1<<10 // A box is a little larger than its content.
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	// Room for the whole file saves a copy. A pipe has no size, so the read is what is bounded.
	content := bytes.NewBuffer(make([]byte, 0, min(info.Size(), limit+1)+bytes.MinRead))
	size, err := content.ReadFrom(io.LimitReader(file, limit+1))
	if size > limit {
		return nil, fmt.Errorf("%s is over the %d MiB that one trade holds", path, escrow.MaxContentSize>>20)
	}
	return content.Bytes(), err
}
