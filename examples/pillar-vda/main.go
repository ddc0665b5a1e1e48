// Command pillar-vda makes and checks delivery attestations, from files.
package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/vda"
)

// app is what all subcommands share.
type app struct {
	home           *agentcmd.Home
	asJSON         bool
	stdout, stderr io.Writer
}

func main() { cli.Main(newRoot()) }

func newRoot() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "pillar-vda",
		Short: "Attest that something was paid or delivered, and check such attestations offline",
		Long: `Attest that something was paid or delivered, and check such attestations offline.

Whoever signs needs a home from "pillar init", which PILLAR_PASSPHRASE unlocks.
Whoever checks needs only a key directory. Documents go to stdout.

The format is this project's reading of VDA-1, a proposal that has not been adopted.`,
		Example: `  pillar-vda keys add vera --keys keys.json
  pillar-vda attest claim.json --proof proof.json > attestation.json
  pillar-vda verify attestation.json --keys keys.json --claim claim.json`,
	}
	a := &app{home: agentcmd.HomeFlag(root), stdout: root.OutOrStdout(), stderr: root.ErrOrStderr()}
	root.PersistentFlags().BoolVar(&a.asJSON, "json", false, "print reports as JSON, which documents always are")
	root.AddCommand(
		a.claimCommand(), a.proveCommand(), a.attestCommand(), a.tradeCommand(), a.composeCommand(),
		a.verifyCommand(), a.quorumCommand(), a.keysCommand(), a.x402Command(), a.a2aCommand(), a.mcpCommand(),
	)
	return root
}

// load reads a file as editors save it, and names it in any error.
func load[T any](path string, parse func([]byte) (T, error)) (value T, err error) {
	data, err := userfile.Read(path, vda.MaxDocumentSize)
	if err != nil {
		return value, err
	}
	if len(data) == 0 {
		return value, fmt.Errorf("%s is empty", path)
	}
	if value, err = parse(data); err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

func unparsed(data []byte) ([]byte, error) { return data, nil }

// print writes value under --json, and otherwise the rows in aligned columns.
func (a *app) print(value any, rows [][]string) error {
	return cli.Print(a.stdout, a.asJSON, value, rows)
}
