package main

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/vda"
)

func (a *app) attestCommand() *cobra.Command {
	var config vda.VerifierConfig
	var issuers []string
	var allowPrivate bool
	cmd := &cobra.Command{
		Use:   "attest CLAIM-FILE",
		Short: "Look into a claim, and sign the verdict",
		Long: `Look into a claim, and sign the verdict, whichever it is.

A transfer needs --node and --allowlist, or --ledger. A delivery needs --proof, and a
fiat settlement also --issuer.`,
		Args: agentcmd.Args(1, 1),
	}
	rails, proof := railFlags(cmd), proofFlag(cmd)
	cmd.Flags().StringArrayVar(&issuers, "issuer", nil, "an issuer of fiat settlements to believe, as `name=key` (repeatable)")
	cmd.Flags().BoolVar(&allowPrivate, "allow-private", false, "fetch media from private addresses and over plain HTTP too")
	cmd.Flags().Int64Var(&config.MaxMediaSize, "max-media-size", 0, "the most `bytes` of media to fetch (default 64 MiB)")
	cmd.Flags().Var((*cli.Duration)(&config.Timeout), "timeout", "how long to wait for a rail or a server (default 1m)")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		claim, err := load(args[0], vda.ParseClaim)
		if err != nil {
			return err
		}
		if config.Issuers, err = parseIssuers(issuers); err != nil {
			return err
		}
		if allowPrivate {
			config.HTTPClient = &http.Client{}
		}
		if transfer, ok := claim.(vda.Transfer); ok {
			defer rails.close()
			if config.Rails, err = rails.open(cmd.Context(), transfer.Network, transfer.From, transfer.To); err != nil {
				return err
			}
		}
		return a.sign(cmd, config, func(v *vda.Verifier) (vda.Document, error) {
			shown, err := proof()
			if err != nil {
				return nil, err
			}
			return v.Attest(cmd.Context(), claim, shown)
		})
	}
	return cmd
}

func (a *app) composeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "compose SUBJECT FILE...", Short: "Sign attestations as one receipt, whose verdict is their worst", Args: agentcmd.Args(2, -1)}
	keys := keysFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// A forgotten subject would leave the first attestation out unnoticed.
		if _, _, err := keys.open(args[:1]); err == nil {
			return fmt.Errorf("%s is a document; put a subject, such as an order's name, before the files", args[0])
		}
		_, documents, err := keys.open(args[1:])
		if err != nil {
			return err
		}
		return a.sign(cmd, vda.VerifierConfig{}, func(v *vda.Verifier) (vda.Document, error) {
			return v.Compose(args[0], attestationsIn(documents)...)
		})
	}
	return cmd
}

// sign prints the document that the home's verifier makes, and its verdicts on stderr.
func (a *app) sign(cmd *cobra.Command, config vda.VerifierConfig, produce func(*vda.Verifier) (vda.Document, error)) (err error) {
	if config.Identity, err = a.home.Identity(); err != nil {
		return err
	}
	config.Logger = cli.Logger(cmd)
	verifier, err := vda.NewVerifier(config)
	if err != nil {
		return err
	}
	document, err := produce(verifier)
	if err != nil {
		return err
	}
	for _, attestation := range document.Attestations() {
		fmt.Fprintf(a.stderr, "%s: %s\n", attestation.Verdict(), attestation.Reason())
	}
	return cli.PrintJSON(a.stdout, document)
}

// proofFlag returns a function that reads the flag's file, if one is named.
func proofFlag(cmd *cobra.Command) func() ([]byte, error) {
	path := cmd.Flags().String("proof", "", "a `file` from the prove command")
	return func() ([]byte, error) {
		if *path == "" {
			return nil, nil
		}
		return load(*path, unparsed)
	}
}

func parseIssuers(flags []string) (map[string]keychain.PublicKey, error) {
	issuers := map[string]keychain.PublicKey{}
	for _, flag := range flags {
		name, keyHex, _ := strings.Cut(flag, "=")
		key, err := keychain.ParsePublicKey(keyHex)
		if err != nil {
			return nil, fmt.Errorf("--issuer needs name=key: %w", err)
		}
		if _, twice := issuers[name]; twice {
			return nil, fmt.Errorf("--issuer names %q twice", name)
		}
		issuers[name] = key
	}
	return issuers, nil
}
