package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
)

type status struct {
	// Escrow is set if run-escrow has run in the home.
	Escrow    *escrow.Report `json:"escrow,omitzero"`
	Sales     []escrow.Deal  `json:"sales"`
	Purchases []escrow.Deal  `json:"purchases"`
}

func (a *app) statusCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "List the home's open trades, and the deposits that an escrow still has",
		Long: `List the home's open trades, and the deposits that an escrow still has.

It reads the journals, also while they are in use, and needs no key or passphrase.`,
		Example: `  pillar-escrow status --all --json`,
		Args:    agentcmd.Args(0, 0),
	}
	cmd.Flags().BoolVar(&all, "all", false, "also list what has ended")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		f, err := a.folder()
		if err != nil {
			return err
		}
		s, err := readStatus(f)
		if err != nil {
			return err
		}
		if !all {
			s.dropEnded()
		}
		return a.print(cmd, s, s.rows()...)
	}
	return cmd
}

func readStatus(f folder) (s status, err error) {
	report, err := escrow.ReadReport(f.journal())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if report.Escrow != "" {
		s.Escrow = &report
	}
	if s.Sales, err = readDeals(f.sellerDir()); err != nil {
		return s, err
	}
	s.Purchases, err = readDeals(f.buyerDir())
	return s, err
}

func readDeals(dir string) ([]escrow.Deal, error) {
	deals, err := escrow.ReadDeals(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return deals, err
}

func (s *status) dropEnded() {
	closed := func(d escrow.Deal) bool { return !d.Open }
	s.Sales, s.Purchases = slices.DeleteFunc(s.Sales, closed), slices.DeleteFunc(s.Purchases, closed)
	if r := s.Escrow; r != nil {
		r.Trades = slices.DeleteFunc(r.Trades, func(t escrow.Trade) bool { return t.State.Final() })
		r.Deposits = slices.DeleteFunc(r.Deposits, func(d escrow.Deposit) bool { return d.State.Final() })
	}
}

func (s *status) rows() (rows [][]any) {
	section := func(table [][]any) {
		if len(table) == 1 {
			return // It has only its heading.
		}
		if len(rows) > 0 {
			rows = append(rows, row())
		}
		rows = append(rows, table...)
	}
	if r := s.Escrow; r != nil {
		section([][]any{row("escrow", r.Escrow), row("rail", r.Rail), row("handle", r.Handle)})
		trades := [][]any{termsHeading("TRADE")}
		for _, t := range r.Trades {
			trades = append(trades, termsRow(t.ID, string(t.State), &t.Terms))
		}
		section(trades)
		section(depositRows(r.Deposits))
	}
	section(dealRows("SALE", s.Sales))
	section(dealRows("PURCHASE", s.Purchases))
	if len(rows) == 0 {
		return [][]any{row("No trades to list.")}
	}
	return rows
}

func termsHeading(title string) []any {
	return row(title, "STATE", "PRICE", "ASSET", "SELLER", "BUYER", "EXPIRES")
}

func termsRow(id escrow.Hash, state string, t *escrow.Terms) []any {
	return row(id, state, t.Price, t.Asset, t.SellerHandle, t.BuyerHandle, t.Expires.UTC().Format(time.RFC3339))
}

func dealRows(title string, deals []escrow.Deal) [][]any {
	rows := [][]any{termsHeading(title)}
	for _, d := range deals {
		soFar := escrow.TradeOffered
		if d.Paid {
			soFar = escrow.TradePaid
		} else if !d.Open {
			soFar = "dropped"
		}
		rows = append(rows, termsRow(d.ID, string(cmp.Or(d.State, soFar)), &d.Terms))
	}
	return rows
}

func depositRows(deposits []escrow.Deposit) [][]any {
	rows := [][]any{row("DEPOSIT", "STATE", "AMOUNT", "ASSET", "FROM", "REASON", "NOTE")}
	for _, d := range deposits {
		var note string
		if d.NeedsOperator() {
			note = cmp.Or(d.Problem, "waits for settle")
		} else if d.Outgoing != nil {
			note = fmt.Sprintf("%s left in %s", d.Outgoing.Amount, d.Outgoing.ID)
		}
		rows = append(rows, row(d.Transfer.ID, d.State, d.Transfer.Amount, d.Transfer.Asset, d.Transfer.From, cmp.Or(d.Reason, "-"), note))
	}
	return rows
}
