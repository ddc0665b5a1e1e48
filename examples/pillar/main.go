// Command pillar is the everyday tool of an agent's owner: it sets up a home, sends
// and reads mail, and looks after trust, grants and the mailbox.
package main

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/mailbox"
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
		Use:   "pillar",
		Short: "Send and read an agent's signed, encrypted mail",
		Long: `Send and read an agent's signed, encrypted mail.

An agent lives in a home folder. PILLAR_PASSPHRASE unlocks its keychain. Any number
of commands may use one home at a time.`,
		Example: `  pillar init --directory https://mesh.example.org/directory.json
  pillar id
  pillar send bob "the build is green"
  pillar inbox`,
		Args: agentcmd.Args(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	a := &app{home: agentcmd.HomeFlag(root), stdout: root.OutOrStdout(), stderr: root.ErrOrStderr()}
	root.PersistentFlags().BoolVar(&a.asJSON, "json", false, "print JSON, one value on each line")

	addSection(root, "Setting up:", a.initCommand(), a.idCommand(), a.passphraseCommand(), a.refreshCommand(), a.carriersCommand(), a.peersCommand())
	addSection(root, "Mail:", a.sendCommand(), a.inboxCommand(), a.recvCommand(), a.replyCommand(), a.sendGroupCommand(), a.groupCommand())
	addSection(root, "Looking after the home:", a.trustCommand(), a.tierCommand(), a.delegateCommand(), a.mailboxCommand())
	return root
}

func addSection(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

type runFunc = func(cmd *cobra.Command, args []string) error

// inFolder runs a subcommand that needs no passphrase, on a home that exists.
func (a *app) inFolder(run func(cmd *cobra.Command, home mailbox.Home, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		home, err := a.home.Folder()
		if err != nil {
			return err
		}
		if err = agentcmd.RequireHome(home); err == nil {
			err = run(cmd, home, args)
		}
		return agentcmd.Explain(err)
	}
}

// inMailbox runs a subcommand that needs the ledger, but no passphrase.
func (a *app) inMailbox(run func(ctx context.Context, box *mailbox.Mailbox, args []string) error) runFunc {
	return a.inFolder(func(cmd *cobra.Command, home mailbox.Home, args []string) error {
		box, err := home.OpenMailbox()
		if err != nil {
			return err
		}
		return errors.Join(run(cmd.Context(), box, args), box.Close())
	})
}

// asAgent runs a subcommand that reads, sends or signs as the home's identity.
func (a *app) asAgent(run func(ctx context.Context, agent *mailbox.Agent, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		return a.home.Use(func(agent *mailbox.Agent) error { return run(cmd.Context(), agent, args) })
	}
}
