package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/vda"
)

var (
	errNotVerified = &refusal.Error{Code: "vda-not-verified", Fix: "The signatures are good, but do not rely on the claim"}
	errOtherClaim  = &refusal.Error{Code: "vda-other-claim", Fix: "The signatures are good, but nothing here is about your claim"}
)

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify FILE...",
		Short: "Check attestations and composite receipts offline",
		Long:  "Check attestations and composite receipts offline. The exit status is 0 only if all are verified.",
		Args:  agentcmd.Args(1, -1),
	}
	keys, accept := keysFlag(cmd), acceptFlag(cmd)
	claimPath := cmd.Flags().String("claim", "", "a `file` with a claim that has to be among those attested")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		directory, documents, err := keys.open(args)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("claim") {
			if err := requireClaim(*claimPath, attestationsIn(documents)); err != nil {
				return err
			}
		}
		report, err := directory.Report(documents...)
		if err != nil {
			return err
		}
		return errors.Join(a.print(report, reportRows(report)), accept(report.Verdict))
	}
	return cmd
}

func requireClaim(path string, attestations []*vda.Attestation) error {
	claim, err := load(path, vda.ParseClaim)
	if err == nil && !slices.ContainsFunc(attestations, func(a *vda.Attestation) bool { return a.Claim() == claim }) {
		return errOtherClaim
	}
	return err
}

func reportRows(report vda.Report) [][]string {
	rows := [][]string{{string(report.Verdict)}}
	for _, found := range report.Attestations {
		claim := string(found.Claim)
		if claim == "" {
			claim = "of a kind that this version does not know"
		}
		rows = append(rows, nil,
			[]string{"attestation", found.ID.String()},
			[]string{"claim", claim},
			[]string{"verdict", string(found.Verdict)},
			[]string{"reason", found.Reason},
			[]string{"signed by", found.Verifier + " at " + wiretime.Format(found.SignedAt)})
		if found.Composer != "" {
			rows = append(rows, []string{"part of", found.Subject}, []string{"composed by", found.Composer})
		}
	}
	return rows
}

func (a *app) quorumCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "quorum CLAIM-FILE FILE...",
		Short: "Check that enough distinct verifiers agree on a claim",
		Long: `Check that enough distinct verifiers agree on a claim. The exit status is 0 only if
that many have verified it and none has found it false. An attestation by an
unknown, retired or revoked key has no vote.`,
		Args: agentcmd.Args(2, -1),
	}
	keys, accept := keysFlag(cmd), acceptFlag(cmd)
	need := cmd.Flags().Int("need", 0, "how many verifiers have to agree (required)")
	_ = cmd.MarkFlagRequired("need") // The flag exists.
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		claim, err := load(args[0], vda.ParseClaim)
		if err != nil {
			return err
		}
		directory, err := keys.load()
		if err != nil {
			return err
		}
		votes, err := a.loadVotes(directory, args[1:])
		if err != nil {
			return err
		}
		tally, err := directory.Quorum(claim, *need, votes...)
		if err != nil {
			return err
		}
		rows := [][]string{{string(tally.Verdict)}}
		for _, name := range slices.Sorted(maps.Keys(tally.Votes)) {
			rows = append(rows, []string{"  " + name, string(tally.Votes[name])})
		}
		return errors.Join(a.print(tally, rows), accept(tally.Verdict))
	}
	return cmd
}

// loadVotes passes over an attestation whose signer is not accepted. Any other fault
// is an error: a damaged file, or the rest of a composite, might hold a dissent.
func (a *app) loadVotes(directory *vda.Directory, paths []string) ([]*vda.Attestation, error) {
	var documents []vda.Document
	for _, path := range paths {
		document, err := load(path, directory.Open)
		if err == nil {
			documents = append(documents, document)
			continue
		}
		_, alone := load(path, directory.OpenAttestation)
		if !errors.Is(alone, vda.ErrUnknownVerifier) && !errors.Is(alone, vda.ErrKeyRetired) && !errors.Is(alone, vda.ErrKeyRevoked) {
			return nil, err
		}
		fmt.Fprintln(a.stderr, "no vote:", cli.ErrorLine("pillar-vda", err))
	}
	return attestationsIn(documents), nil
}

// acceptFlag returns a function that refuses a verdict which is not good enough.
func acceptFlag(cmd *cobra.Command) func(vda.Verdict) error {
	lenient := cmd.Flags().Bool("accept-issuer", false, "exit with 0 for issuer-attested too")
	return func(verdict vda.Verdict) error {
		if verdict == vda.Verified || verdict == vda.IssuerAttested && *lenient {
			return nil
		}
		return errNotVerified.WithDetail(string(verdict))
	}
}

func attestationsIn(documents []vda.Document) (all []*vda.Attestation) {
	for _, document := range documents {
		all = append(all, document.Attestations()...)
	}
	return all
}
