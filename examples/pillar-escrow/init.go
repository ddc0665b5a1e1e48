package main

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/escrow/evm"
	"github.com/pillar-go/pillar/escrow/zilligon"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

type initOptions struct {
	home           mailbox.SetupConfig
	handle, ledger string
	chain          chain
	tip            zilligon.Tip
}

func (a *app) initCommand() *cobra.Command {
	o := &initOptions{chain: chain{Allowlist: allowlistName}}
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Mint an identity, and write the rail's settings",
		Long: `Mint an identity, and write the rail's settings.

With --ledger the rail is a SQLite file of private credits, and is ready for use.
Otherwise it is a chain: fill in escrow/rail.json and escrow/allowlist.json in the
home. An identity, or a file that has been filled in, is never replaced.`,
		Example: `  pillar-escrow init --carrier https://carrier.example.org --ledger credits.db --handle alice
  pillar-escrow init --carrier https://carrier.example.org --chain-id 8453 --node https://node.example.org`,
		Args: agentcmd.Args(0, 0),
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&o.home.Carriers, "carrier", nil, "`URL` of a carrier to use (repeatable)")
	flags.StringArrayVar(&o.home.Brokers, "broker", nil, "`URL` of a blob broker, for large content (repeatable)")
	flags.StringVar(&o.home.Directory, "directory", "", "`URL` or file of a directory.json from which to take carriers and the address book")
	flags.StringVar(&o.handle, "handle", "", "this home's `account`: a name in the ledger, or an address")
	flags.StringVar(&o.ledger, "ledger", "", "the ledger's `file`, which is created if it is new")
	amountFlag(cmd, &o.tip.Flat, "tip", "a new ledger's flat fee for a transfer, in `Gons`")
	flags.Uint16Var(&o.tip.BasisPoints, "tip-basis-points", 0, "a new ledger's further fee, in `hundredths` of a percent")
	flags.Uint64Var(&o.chain.ID, "chain-id", 0, "the chain's `id`")
	flags.StringVar(&o.chain.Node, "node", "", "`URL` of the chain's JSON-RPC endpoint")
	cmd.MarkFlagsMutuallyExclusive("ledger", "chain-id")
	cmd.MarkFlagsMutuallyExclusive("ledger", "node")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return a.setUp(cmd, o) }
	return cmd
}

func (a *app) setUp(cmd *cobra.Command, o *initOptions) error {
	home, err := a.home.Folder()
	if err != nil {
		return err
	}
	f := folder{home}
	wanted, err := o.settings()
	if err != nil {
		return err
	}
	text, blank := indented(wanted), indented(blankSettings())
	old, err := os.ReadFile(f.railFile())
	keep := err == nil && !bytes.Equal(old, blank)
	if keep && !bytes.Equal(text, blank) && !bytes.Equal(text, old) {
		return fmt.Errorf("%s has other settings; edit it, or delete it first", f.railFile())
	}
	if wanted.Rail == railLedger {
		if err := o.openAccount(cmd, wanted); err != nil {
			return err
		}
	}

	o.home.Passphrase = cli.Passphrase()
	setup, err := home.SetUp(cmd.Context(), o.home)
	if err != nil {
		return err
	}
	if setup.Minted {
		cmd.PrintErrf("Minted an identity in %s. Back up its keychain.json: without it, open trades cannot end.\n", home)
	}
	if !keep {
		if err := writeTemplates(cmd, f, wanted); err != nil {
			return err
		}
	}
	peer := setup.Identity.Peer()
	return a.print(cmd, struct {
		keychain.Peer
		Settings string `json:"settings"`
	}{peer, f.railFile()}, row("uuaid", peer.UUAID), row("publicKey", peer.PublicKey), row("settings", f.railFile()))
}

func blankSettings() settings {
	return settings{Version: 1, Rail: railEVM, EVM: &chain{Allowlist: allowlistName}}
}

func (o *initOptions) settings() (settings, error) {
	switch {
	case o.ledger == "" && o.tip != zilligon.Tip{}:
		return settings{}, errors.New("a tip belongs to a ledger; give --ledger")
	case o.ledger == "":
		if o.handle != "" {
			// It may be a private key in the wrong place, which must not reach the file.
			if _, err := evm.ParseAddress(o.handle); err != nil {
				return settings{}, fmt.Errorf("--handle, without --ledger: %w", err)
			}
		}
		return settings{Version: 1, Rail: railEVM, Handle: o.handle, EVM: &o.chain}, nil
	case o.handle == "":
		return settings{}, errors.New("--ledger needs --handle, the name of this home's account in it")
	}
	path, err := filepath.Abs(o.ledger)
	return settings{Version: 1, Rail: railLedger, Handle: o.handle, Ledger: path}, err
}

func (o *initOptions) openAccount(cmd *cobra.Command, s settings) error {
	ledger, err := zilligon.OpenLedger(s.Ledger, o.tip)
	if err != nil {
		return err
	}
	defer ledger.Close()
	if tip := ledger.Tip(); tip != o.tip && slices.ContainsFunc([]string{"tip", "tip-basis-points"}, cmd.Flags().Changed) {
		return fmt.Errorf("%s exists, and its tip stays %s Gons and %d basis points", s.Ledger, tip.Flat, tip.BasisPoints)
	}
	_, err = ledger.Wallet(cmd.Context(), s.Handle)
	return err
}

func writeTemplates(cmd *cobra.Command, f folder, s settings) error {
	if err := os.MkdirAll(filepath.Dir(f.railFile()), 0o700); err != nil {
		return err
	}
	if err := userfile.Replace(f.railFile(), indented(s)); err != nil || s.Rail != railEVM {
		return err
	}
	// The template allows nothing: it is invalid until someone has reviewed it.
	err := userfile.Create(f.path(allowlistName), indented(evm.Allowlist{Version: 1, Chains: []evm.Chain{{
		ID: s.EVM.ID, Assets: []evm.Asset{{Contract: evm.Native}},
	}}}))
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	cmd.PrintErrf("Fill in %s. An escrow or a buyer also fills in %s, and sets %s.\n", f.railFile(), f.path(allowlistName), keyVariable)
	return nil
}

func indented(value any) []byte {
	// Only a string that is not UTF-8 could fail, and that is allowed.
	data, _ := json.Marshal(value, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	return append(data, '\n')
}
