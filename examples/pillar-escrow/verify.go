package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/internal/userfile"
)

const maxDocumentSize = 1 << 20

func (a *app) verifyCommand() *cobra.Command {
	var box string
	cmd := &cobra.Command{
		Use:   "verify FILE",
		Short: "Check a receipt, or a cheated buyer's evidence, offline",
		Long: `Check a receipt, or a cheated buyer's evidence, offline. It needs no home.

Anyone can run an escrow, so see that the one it prints is one that you trust.`,
		Example: `  pillar-escrow verify trade.receipt.json
  pillar-escrow verify trade.evidence.json --box trade.box`,
		Args: agentcmd.Args(1, 1),
	}
	cmd.Flags().StringVar(&box, "box", "", "FILE is evidence, and this `file` is the box that it is about")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if box == "" {
			receipt, err := readReceipt(args[0])
			if err != nil {
				return err
			}
			return a.printReceipt(cmd, receipt, args[0])
		}
		evidence, err := readEvidence(args[0], box)
		if err != nil {
			return err
		}
		s := summarize(evidence.Receipt, args[0])
		s.Fault = evidence.Fault
		return a.print(cmd, s, append(s.rows(), row("fault", s.Fault))...)
	}
	return cmd
}

func readReceipt(path string) (*escrow.Receipt, error) {
	data, err := userfile.Read(path, maxDocumentSize)
	if err != nil {
		return nil, err
	}
	return escrow.OpenReceipt(data)
}

func readEvidence(path, boxPath string) (*escrow.Evidence, error) {
	data, err := userfile.Read(path, maxDocumentSize)
	if err != nil {
		return nil, err
	}
	box, err := readContent(boxPath)
	if err != nil {
		return nil, err
	}
	return escrow.OpenEvidence(data, box)
}

// summary is what a receipt says, and the file that proves it.
type summary struct {
	Trade   escrow.Hash      `json:"trade"`
	Terms   escrow.Terms     `json:"terms"`
	Payment escrow.Transfer  `json:"payment"`
	Payout  *escrow.Transfer `json:"payout,omitzero"`
	Refund  *escrow.Transfer `json:"refund,omitzero"`
	Reason  escrow.Reason    `json:"reason,omitzero"`
	Fault   string           `json:"fault,omitzero"`
	Receipt string           `json:"receipt"`
}

func summarize(r *escrow.Receipt, path string) summary {
	return summary{Trade: r.Trade, Terms: r.Terms, Payment: r.Payment, Payout: r.Payout, Refund: r.Refund, Reason: r.Reason, Receipt: path}
}

func (s summary) rows() [][]any {
	describe := func(t *escrow.Transfer) string {
		return fmt.Sprintf("%s %s from %s to %s, in transfer %s", t.Amount, t.Asset, t.From, t.To, t.ID)
	}
	rows := [][]any{
		row("trade", s.Trade), row("seller", s.Terms.Seller.UUAID), row("buyer", s.Terms.Buyer.UUAID), row("escrow", s.Terms.Escrow.UUAID),
		row("content", s.Terms.ContentHash), row("rail", s.Terms.Rail), row("payment", describe(&s.Payment)),
	}
	if s.Payout != nil {
		rows = append(rows, row("payout", describe(s.Payout)))
	} else {
		rows = append(rows, row("refund", describe(s.Refund)), row("reason", s.Reason))
	}
	return append(rows, row("receipt", s.Receipt))
}

func (a *app) printReceipt(cmd *cobra.Command, receipt *escrow.Receipt, path string) error {
	s := summarize(receipt, path)
	return a.print(cmd, s, s.rows()...)
}
