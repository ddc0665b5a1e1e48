package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/carrier/directory"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

func (a *app) initCommand() *cobra.Command {
	var config mailbox.SetupConfig
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Mint an identity, and choose carriers and peers",
		Long: `Mint an identity, and choose carriers and peers.

An identity is never replaced: on a home that has a keychain.json, also one that
upstream's Node package wrote, init keeps it and only adds what the flags name.
PILLAR_PASSPHRASE, if set, protects a new keychain.`,
		Example: `  pillar init --directory https://mesh.example.org/directory.json
  pillar init --carrier https://a.example.org --carrier https://b.example.org`,
		Args: agentcmd.Args(0, 0),
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Directory, "directory", "", "`URL` or file of a directory.json from which to take carriers and the address book")
	flags.IntVar(&config.MaxSeeds, "max-seeds", directory.DefaultMaxSeeds, "how many of the directory's seeds to use, best first")
	flags.StringArrayVar(&config.Carriers, "carrier", nil, "`URL` of a carrier to use (repeatable)")
	flags.StringArrayVar(&config.Brokers, "broker", nil, "`URL` of a blob broker for files and large mail (repeatable)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case !flags.Changed("max-seeds"):
			config.MaxSeeds = 0
		case config.Directory == "" || config.MaxSeeds < 0:
			return errors.New("--max-seeds takes a number from 0 up, and needs --directory")
		case config.MaxSeeds == 0:
			config.MaxSeeds = -1
		}
		config.Passphrase = cli.Passphrase()
		return agentcmd.Explain(a.setUp(cmd, config))
	}
	return cmd
}

func (a *app) setUp(cmd *cobra.Command, config mailbox.SetupConfig) error {
	home, err := a.home.Folder()
	if err != nil {
		return err
	}
	setup, err := home.SetUp(cmd.Context(), config)
	if err != nil {
		return err
	}
	settings, err := home.Settings()
	if err != nil {
		return err
	}
	switch {
	case !setup.Minted:
		a.say("Kept the identity in %s.", home)
	case config.Passphrase == "":
		a.say("Minted an identity in %s. Back up its keychain.json, which has no passphrase.", home)
	default:
		a.say("Minted an identity in %s. Back up its keychain.json and the passphrase.", home)
	}
	if config.Directory != "" {
		a.reportChanges(setup.Changes)
	}
	if len(settings.Carriers) == 0 {
		a.say("It has no carrier yet; add one with pillar init --carrier URL or --directory URL.")
	}
	return a.printPeer(setup.Identity.Peer())
}

func (a *app) reportChanges(changes mailbox.DirectoryChanges) {
	for _, skipped := range changes.Skipped {
		a.say("skipped: %v", skipped)
	}
	a.say("From the directory: carriers %s, peers %s.",
		delta(len(changes.AddedCarriers), len(changes.RemovedCarriers)), delta(len(changes.AddedAgents), len(changes.RemovedAgents)))
}

func delta(added, removed int) string {
	switch {
	case removed > 0:
		return fmt.Sprintf("+%d -%d", added, removed)
	case added > 0:
		return fmt.Sprintf("+%d", added)
	}
	return "unchanged"
}

func (a *app) printPeer(peer keychain.Peer) error {
	return a.print(peer, row("uuaid", peer.UUAID), row("publicKey", peer.PublicKey))
}

func (a *app) idCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "id",
		Short:   "Print the UUAID and public key that others need to write to you",
		Example: `  pillar id --json`,
		Args:    agentcmd.Args(0, 0),
		RunE: a.inFolder(func(_ *cobra.Command, home mailbox.Home, _ []string) error {
			peer, err := home.Peer()
			if err != nil {
				return err
			}
			return a.printPeer(peer)
		}),
	}
}

func (a *app) refreshCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "refresh",
		Short: "Read the directory again, and follow its changes",
		Long: `Read the directory that init was given again, and follow its changes.

Carriers and peers that came from it and are no longer listed are removed, after a
last fetch of their mail. What you added yourself stays. A running agent sees the
new address book at once, and the new carriers when it is restarted.`,
		Example: `  pillar refresh`,
		Args:    agentcmd.Args(0, 0),
		RunE: a.inFolder(func(cmd *cobra.Command, home mailbox.Home, _ []string) error {
			changes, err := home.Refresh(cmd.Context(), mailbox.HomeConfig{Passphrase: cli.Passphrase()})
			if err != nil {
				return err
			}
			a.reportChanges(changes)
			var rows [][]any
			rows = appendRows(rows, "added", changes.AddedCarriers)
			rows = appendRows(rows, "removed", changes.RemovedCarriers)
			rows = appendRows(rows, "added", changes.AddedAgents)
			return a.print(changes, appendRows(rows, "removed", changes.RemovedAgents)...)
		}),
	}
}

func (a *app) carriersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "carriers",
		Short: "List, add or remove the carriers that hold your mail",
		Example: `  pillar carriers
  pillar carriers add https://carrier.example.org`,
		Args: agentcmd.Args(0, 0),
		RunE: a.inFolder(func(_ *cobra.Command, home mailbox.Home, _ []string) error {
			settings, err := home.Settings()
			if err != nil {
				return err
			}
			return printList(a, settings.Carriers, func(c mailbox.CarrierSetting) []any { return row(c.URL, c.Rung) })
		}),
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "add URL...",
		Short: "Add carriers, which no refresh removes",
		Args:  agentcmd.Args(1, -1),
		RunE:  a.inFolder(func(_ *cobra.Command, home mailbox.Home, args []string) error { return home.AddCarriers(args...) }),
	}, &cobra.Command{
		Use:   "remove URL",
		Short: "Stop using a carrier; run pillar inbox first to fetch what it holds",
		Args:  agentcmd.Args(1, 1),
		RunE:  a.inFolder(func(_ *cobra.Command, home mailbox.Home, args []string) error { return home.RemoveCarrier(args[0]) }),
	})
	return cmd
}
