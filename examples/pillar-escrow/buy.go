package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/keychain"
)

type buyOptions struct {
	*tradeFlags
	seller, out string
	want        escrow.Want
	poll        time.Duration
}

func (a *app) buyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "buy",
		Short: "Wait for a seller's offer, pay for it and save the content",
		Long: `Wait for a seller's offer, pay for it and save the content.

Whenever it is interrupted, the same command goes on without paying again. If --out
already holds a purchase, it prints that receipt and buys nothing.`,
		Example: `  pillar-escrow buy --escrow eve --seller alice --max-price 1005 --out report.pdf`,
		Args:    agentcmd.Args(0, 0),
	}
	o := &buyOptions{tradeFlags: addTradeFlags(cmd), poll: 2 * time.Second}
	flags := cmd.Flags()
	flags.StringVar(&o.seller, "seller", "", "the seller's `UUAID`, or its name in the address book")
	amountFlag(cmd, &o.want.MaxPrice, "max-price", "the highest `amount` to pay, with your share of the fee")
	flags.Func("content-hash", "buy only the content with this SHA-256, in `hex`", func(text string) error {
		return o.want.ContentHash.UnmarshalText([]byte(strings.TrimSpace(text)))
	})
	flags.StringVar(&o.out, "out", "", "the new `file` for the content")
	flags.Var((*cli.Duration)(&o.poll), "poll", "how often to look at a payment in flight")
	requireFlags(cmd, "seller", "max-price", "out")
	cmd.RunE = a.inSession(func(cmd *cobra.Command, s *session, _ []string) error {
		trade, err := o.buy(cmd.Context(), s)
		if err != nil {
			return err
		}
		path := escrow.ReceiptPath(s.buyerDir(), trade)
		receipt, err := readReceipt(path)
		if err != nil {
			return err
		}
		return a.printReceipt(cmd, receipt, path)
	})
	return cmd
}

func (o *buyOptions) buy(ctx context.Context, s *session) (trade escrow.Hash, err error) {
	if o.want.MaxPrice.IsZero() {
		return trade, errors.New("--max-price must be above 0")
	}
	if err := s.settings.requireAsset(o.asset); err != nil {
		return trade, err
	}
	o.want.Asset = o.asset
	if o.want.Seller, err = agentcmd.UUAID(s.Home, o.seller); err != nil {
		return trade, fmt.Errorf("--seller: %w", err)
	}
	saved, err := o.checkOut(s)
	switch {
	case err != nil:
		return trade, err
	case saved != nil && !saved.Open:
		s.logger.Info("this was bought before", "trade", saved.ID, "file", o.out)
		return saved.ID, nil
	case saved != nil:
		// The last run died after saving. Nothing but that purchase can fit now.
		o.want.Trade = saved.ID
	}

	buyer, err := o.openBuyer(ctx, s)
	if err != nil {
		return trade, err
	}
	err = s.online(ctx, func(ctx context.Context) error {
		ctx, cancel := cli.WithTimeout(ctx, o.timeout)
		defer cancel()
		s.logger.Info("waiting for an offer", "seller", o.want.Seller)
		purchase, err := buyer.Buy(ctx, o.want)
		if err != nil {
			return err
		}
		if trade = purchase.Receipt.Trade; saved == nil {
			if err := userfile.Create(o.out, purchase.Content); err != nil {
				return fmt.Errorf("trade %s is paid for; run buy again to save it: %w", trade, err)
			}
		}
		return buyer.Done(purchase)
	})
	return trade, err
}

func (o *buyOptions) openBuyer(ctx context.Context, s *session) (_ *escrow.Buyer, err error) {
	cfg := escrow.BuyerConfig{Agent: s.agent, Dir: s.buyerDir(), Sellers: []keychain.UUAID{o.want.Seller}, PollInterval: o.poll, Logger: s.logger}
	if cfg.Escrow, err = o.escrow.resolve(ctx, s.agent); err != nil {
		return nil, err
	}
	if cfg.Rail, err = s.openRail(ctx); err != nil {
		return nil, err
	}
	buyer, err := escrow.OpenBuyer(cfg)
	if err == nil {
		s.closeLater(buyer)
	}
	return buyer, err
}

// checkOut makes sure, before anything is paid, that --out can be created. If it
// already holds a purchase from this seller, it returns that.
func (o *buyOptions) checkOut(s *session) (*escrow.Deal, error) {
	if _, err := os.Lstat(o.out); errors.Is(err, fs.ErrNotExist) && o.out != "" {
		probe, err := os.CreateTemp(filepath.Dir(o.out), ".pillar-escrow-")
		if err != nil {
			return nil, fmt.Errorf("--out cannot be created in %s: %w", filepath.Dir(o.out), errors.Unwrap(err))
		}
		return nil, errors.Join(probe.Close(), os.Remove(probe.Name()))
	}
	deals, err := readDeals(s.buyerDir())
	if err != nil {
		return nil, err
	}
	if content, err := readContent(o.out); err == nil {
		hash := escrow.HashOf(content)
		wanted := o.want.ContentHash.IsZero() || o.want.ContentHash == hash
		for _, deal := range deals {
			if wanted && deal.State == escrow.TradeSettled && deal.Terms.ContentHash == hash && deal.Terms.Seller.UUAID == o.want.Seller {
				return &deal, nil
			}
		}
	}
	return nil, fmt.Errorf("--out %q is not a new file, nor this purchase; choose another", o.out)
}
