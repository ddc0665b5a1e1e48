package main

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/vda"
)

func (a *app) claimCommand() *cobra.Command {
	var ofTrade, idOnly bool
	cmd := &cobra.Command{
		Use:   "claim FILE",
		Short: "Print a claim in its normal form",
		Long: `Print a claim in its normal form. A claim is a JSON object with a kind and its members:

  transfer            network, transaction, from, to, asset, amount
  data-delivery       sender, recipient, contentHash, and optionally reference
  message-delivery    sender, recipient, envelopeId
  media-availability  url, contentHash
  fiat-settlement     issuer, reference, payer, payee, currency, amount`,
		Args: agentcmd.Args(1, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			parse := vda.ParseClaim
			if ofTrade {
				parse = parseTradeDelivery
			}
			claim, err := load(args[0], parse)
			if err != nil {
				return err
			}
			if !idOnly {
				return a.printClaim(claim)
			}
			id, err := vda.ClaimID(claim)
			if err != nil {
				return err
			}
			return a.print(struct {
				ID vda.Hash `json:"claimId"`
			}{id}, [][]string{{id.String()}})
		},
	}
	cmd.Flags().BoolVar(&idOnly, "id", false, "print the claim's id instead")
	cmd.Flags().BoolVar(&ofTrade, "trade", false, "FILE is an escrow's receipt: print the delivery that its buyer can prove")
	return cmd
}

func parseTradeDelivery(data []byte) (vda.Claim, error) {
	receipt, err := escrow.OpenReceipt(data)
	if err != nil {
		return nil, err
	}
	return vda.TradeDelivery(receipt), nil
}

func (a *app) printClaim(claim vda.Claim) error {
	data, err := vda.MarshalClaim(claim)
	if err != nil {
		return err
	}
	return cli.PrintJSON(a.stdout, json.RawMessage(data))
}
