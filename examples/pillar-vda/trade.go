package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/vda"
)

func (a *app) tradeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trade RECEIPT-FILE",
		Short: "Export an escrow trade as a composite receipt",
		Long: `Export an escrow trade as a composite receipt of its transfers and its delivery.

The delivery is pending without the buyer's --proof of the claim that "claim --trade"
prints. A cheated buyer gives its evidence in the receipt's place, and --box.`,
		Args: agentcmd.Args(1, 1),
	}
	rails, proof := railFlags(cmd), proofFlag(cmd)
	boxPath := cmd.Flags().String("box", "", "RECEIPT-FILE is evidence, and this `file` is the box that it is about")
	cmd.MarkFlagsMutuallyExclusive("proof", "box")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		t, err := loadTrade(args[0], *boxPath)
		if err != nil {
			return err
		}
		defer rails.close()
		observers, err := rails.open(cmd.Context(), t.receipt.Terms.Rail, t.receipt.Terms.EscrowHandle)
		if err != nil {
			return err
		}
		return a.sign(cmd, vda.VerifierConfig{Rails: observers}, func(v *vda.Verifier) (vda.Document, error) {
			if t.evidence != nil {
				return v.AttestCheatedTrade(cmd.Context(), t.evidence, t.box)
			}
			shown, err := proof()
			if err != nil {
				return nil, err
			}
			return v.AttestTrade(cmd.Context(), t.receipt, shown)
		})
	}
	return cmd
}

// trade is a receipt, and what a cheated buyer has besides.
type trade struct {
	receipt  *escrow.Receipt
	evidence *escrow.Evidence
	box      []byte
}

func loadTrade(path, boxPath string) (t trade, err error) {
	if boxPath == "" {
		t.receipt, err = load(path, escrow.OpenReceipt)
		return t, err
	}
	if info, err := os.Stat(boxPath); err == nil && info.Size() > blob.MaxSize {
		return t, fmt.Errorf("%s is too large to be a box", boxPath)
	}
	if t.box, err = os.ReadFile(boxPath); err != nil {
		return t, err
	}
	t.evidence, err = load(path, func(data []byte) (*escrow.Evidence, error) { return escrow.OpenEvidence(data, t.box) })
	if err == nil {
		t.receipt = t.evidence.Receipt
	}
	return t, err
}
