package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/zilligon"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
)

func (a *app) ledgerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ledger",
		Short:   "Print the balance of the home's account in a ledger",
		Example: "  pillar-escrow ledger\n  pillar-escrow ledger mint 5000",
		Args:    agentcmd.Args(0, 0),
		RunE:    a.onLedger(func(context.Context, *zilligon.Ledger, string, []string) error { return nil }),
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "mint AMOUNT",
		Short: "Create Gons in the home's account, as anyone who can write the ledger may",
		Args:  agentcmd.Args(1, 1),
		RunE: a.onLedger(func(ctx context.Context, ledger *zilligon.Ledger, handle string, args []string) error {
			amount, err := escrow.ParseAmount(args[0])
			if err != nil {
				return err
			}
			return ledger.Mint(ctx, handle, amount)
		}),
	})
	return cmd
}

// onLedger makes a RunE that does work, and then prints the balance.
func (a *app) onLedger(work func(ctx context.Context, ledger *zilligon.Ledger, handle string, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		f, err := a.folder()
		if err != nil {
			return err
		}
		s, err := loadSettings(f.railFile())
		if err != nil {
			return err
		}
		ledger, err := s.openLedger()
		if err != nil {
			return err
		}
		defer ledger.Close()
		if err := work(cmd.Context(), ledger, s.Handle, args); err != nil {
			return err
		}
		balance, err := ledger.Balance(cmd.Context(), s.Handle)
		if err != nil {
			return err
		}
		return a.print(cmd, struct {
			Handle  string        `json:"handle"`
			Balance escrow.Amount `json:"balance"`
		}{s.Handle, balance}, row("handle", s.Handle), row("balance", balance))
	}
}
