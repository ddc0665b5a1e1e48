package main

import (
	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/vda"
)

func (a *app) x402Command() *cobra.Command {
	return &cobra.Command{
		Use:   "x402 SETTLEMENT-FILE REQUIREMENT-FILE",
		Short: "Turn an x402 settlement into a transfer claim",
		Long: `Turn an x402 settlement of version 1 or 2 into a transfer claim, which is yet to be attested.

Each file holds JSON, or the header that carries it in base64.`,
		Args: agentcmd.Args(2, 2),
		RunE: func(_ *cobra.Command, args []string) error {
			settlement, err := load(args[0], unparsed)
			if err != nil {
				return err
			}
			requirement, err := load(args[1], unparsed)
			if err != nil {
				return err
			}
			claim, err := vda.FromX402(settlement, requirement)
			if err != nil {
				return err
			}
			return a.printClaim(claim)
		},
	}
}

func (a *app) a2aCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "a2a FILE", Short: "Wrap an attestation or a composite as an A2A artifact", Args: agentcmd.Args(1, 1)}
	keys := keysFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		_, documents, err := keys.open(args)
		if err != nil {
			return err
		}
		return cli.PrintJSON(a.stdout, vda.ToA2A(documents[0]))
	}
	return cmd
}

func (a *app) mcpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "mcp-tool",
		Short: "Print the descriptor of an MCP tool that checks attestations",
		Args:  agentcmd.Args(0, 0),
		RunE:  func(*cobra.Command, []string) error { return cli.PrintJSON(a.stdout, vda.MCPTool()) },
	}
}
