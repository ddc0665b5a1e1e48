// Command pillar-escrow sells content for money through a blind escrow. It plays
// any of the three parts: the escrow, the seller or the buyer.
package main

import (
	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
)

type app struct {
	home *agentcmd.Home
	json bool
}

func main() {
	root := &cobra.Command{
		Use:   "pillar-escrow",
		Short: "Sell content for money through an escrow that never sees it",
		Long: `Sell content for money through an escrow that never sees it.

The escrow, the seller and the buyer each have a home, made by init. Amounts are
whole numbers of an asset's smallest unit. On a chain, ` + keyVariable + ` holds the
private key of the escrow's or the buyer's account.`,
	}
	a := &app{home: agentcmd.HomeFlag(root)}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as JSON")
	root.AddCommand(a.initCommand(), a.runEscrowCommand(), a.sellCommand(), a.buyCommand(),
		a.statusCommand(), a.settleCommand(), a.verifyCommand(), a.ledgerCommand())
	cli.Main(root)
}

// print writes value under --json, and otherwise the rows as a table.
func (a *app) print(cmd *cobra.Command, value any, rows ...[]any) error {
	return cli.Print(cmd.OutOrStdout(), a.json, value, rows)
}

func row(cells ...any) []any { return cells }
