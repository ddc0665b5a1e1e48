package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/vda"
)

func (a *app) proveCommand() *cobra.Command {
	var contentPath string
	cmd := &cobra.Command{
		Use:   "prove CLAIM-FILE",
		Short: "Make the proof that a verifier needs for a claim",
		Long: `Make the proof that a verifier needs for a claim. Who runs this depends on its kind:

  data-delivery     the recipient, who signs the hash of the file that it got
  message-delivery  the sender, who discloses the ack in its mailbox
  fiat-settlement   the issuer, who signs that it settled the payment`,
		Args: agentcmd.Args(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			claim, err := load(args[0], vda.ParseClaim)
			if err != nil {
				return err
			}
			proof, err := a.prove(cmd.Context(), claim, contentPath)
			if err != nil {
				return err
			}
			return cli.PrintJSON(a.stdout, json.RawMessage(proof))
		},
	}
	cmd.Flags().StringVar(&contentPath, "content", "", "the `file` that a data-delivery brought")
	return cmd
}

func (a *app) prove(ctx context.Context, claim vda.Claim, contentPath string) (proof []byte, err error) {
	if (claim.Kind() == vda.KindDataDelivery) != (contentPath != "") {
		return nil, errors.New("give --content, the file that you got, for a data-delivery and for no other kind")
	}
	switch claim := claim.(type) {
	case vda.MessageDelivery:
		err = a.home.Use(func(agent *mailbox.Agent) error {
			proof, err = discloseAck(ctx, agent, claim)
			return err
		})
		return proof, err
	case vda.DataDelivery:
		if err := checkContent(contentPath, claim.ContentHash); err != nil {
			return nil, err
		}
	}
	identity, err := a.home.Identity()
	if err != nil {
		return nil, err
	}
	return vda.Confirm(identity, claim)
}

// checkContent keeps a recipient from signing a hash that it has only been told.
func checkContent(path string, want vda.Hash) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	hasher := sha256.New()
	if _, err := io.Copy(hasher, file); err != nil {
		return err
	}
	if got := vda.Hash(hasher.Sum(nil)); got != want {
		return vda.ErrBadClaim.WithCause(fmt.Errorf("contentHash: %s has the hash %s", path, got))
	}
	return nil
}

func discloseAck(ctx context.Context, agent *mailbox.Agent, claim vda.MessageDelivery) ([]byte, error) {
	progress, err := agent.Progress(ctx, claim.EnvelopeID)
	if err != nil {
		return nil, err
	}
	if progress.Ack == nil {
		return nil, fmt.Errorf("the mailbox holds no ack for %s; fetch your mail, and note that only requests and blobs are acked", claim.EnvelopeID)
	}
	ack, err := progress.Ack.Envelope()
	if err != nil {
		return nil, err
	}
	return vda.DiscloseAck(agent.Identity(), claim, ack)
}
