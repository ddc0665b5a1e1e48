package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

func (a *app) trustCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "Show or choose whose mail gets through",
		Long: `Show or choose whose mail gets through. Other mail is quarantined, not dropped.

  open       everyone who is not blocked (the default)
  directory  the address book and the allow list
  allowlist  the allow list alone

The ack and the reply to your own request always pass. A change holds at once, also
for a running agent, and for mail that arrives after it.`,
		Example: `  pillar trust set directory
  pillar trust block "$UUAID"
  pillar trust quarantine --release 12`,
		Args: agentcmd.Args(0, 0),
		RunE: a.inMailbox(func(ctx context.Context, box *mailbox.Mailbox, _ []string) error {
			trust, err := box.Trust(ctx)
			if err != nil {
				return err
			}
			rows := appendRows([][]any{row("policy", trust.Policy)}, "allowed", trust.Allowed)
			return a.print(trust, appendRows(rows, "blocked", trust.Blocked)...)
		}),
	}
	set := &cobra.Command{
		Use:       "set open|directory|allowlist",
		Short:     "Choose the policy",
		Args:      agentcmd.Args(1, 1),
		ValidArgs: []string{"open", "directory", "allowlist"},
		RunE: a.inMailbox(func(ctx context.Context, box *mailbox.Mailbox, args []string) error {
			return box.SetPolicy(ctx, mailbox.Policy(args[0]))
		}),
	}
	cmd.AddCommand(set,
		a.listingCommand("allow", "Admit peers under every policy", (*mailbox.Mailbox).Allow),
		a.listingCommand("block", "Quarantine all mail from the keys of these peers", (*mailbox.Mailbox).Block),
		a.listingCommand("unlist", "Take peers off both lists, and leave them to the policy", (*mailbox.Mailbox).Unlist),
		a.quarantineCommand())
	return cmd
}

func (a *app) listingCommand(name, short string, list func(*mailbox.Mailbox, context.Context, keychain.UUAID) error) *cobra.Command {
	return &cobra.Command{
		Use:   name + " PEER...",
		Short: short,
		Args:  agentcmd.Args(1, -1),
		RunE: a.inMailbox(func(ctx context.Context, box *mailbox.Mailbox, args []string) error {
			home, err := a.home.Folder()
			if err != nil {
				return err
			}
			senders, err := agentcmd.UUAIDs(home, args...)
			if err != nil {
				return err
			}
			for _, sender := range senders {
				if err := list(box, ctx, sender); err != nil {
					return err
				}
			}
			return nil
		}),
	}
}

func (a *app) quarantineCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "quarantine",
		Short: "List the mail that was held back, or release some",
		Long: `List the mail that was held back, with the reason, or release some.

Read it first with pillar mailbox show, or give it up with pillar mailbox dismiss.
Only authentic mail can be released.`,
		Example: `  pillar trust quarantine
  pillar trust quarantine --release 12`,
		Args: agentcmd.Args(0, 0),
	}
	chosen := cmd.Flags().StringArray("release", nil, "admit the `mail` with this number or id, as if it had just arrived (repeatable)")
	list := a.inMailbox(func(ctx context.Context, box *mailbox.Mailbox, _ []string) error {
		return a.printEntries(ctx, box, mailbox.Query{State: mailbox.Quarantined})
	})
	release := a.asAgent(func(ctx context.Context, agent *mailbox.Agent, _ []string) error {
		return forEntries(ctx, agent.Mailbox(), *chosen, agent.Release)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(*chosen) > 0 {
			return release(cmd, args)
		}
		return list(cmd, args)
	}
	return cmd
}
