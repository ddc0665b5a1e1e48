package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/mailbox"
)

func (a *app) mailboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mailbox",
		Short: "Inspect, verify, prune or back up the ledger of all mail",
		Long: `Inspect, verify, prune or back up the ledger of all mail, also while an agent runs.

MAIL is the number that pillar inbox and pillar mailbox list show, or an id.`,
		Example: `  pillar mailbox status
  pillar mailbox list --state dead-letter
  pillar mailbox replay 12`,
		Args: agentcmd.Args(0, 0),
		RunE: a.inMailbox(a.printStatus),
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "status",
		Short: "Count what waits, and print the head of the chain",
		Args:  agentcmd.Args(0, 0),
		RunE:  cmd.RunE,
	}, a.listCommand(), a.showCommand(), a.verifyCommand(), a.pruneCommand(), a.replayCommand(), &cobra.Command{
		Use:   "dismiss MAIL...",
		Short: "Give up on quarantined, dead-lettered, unfetched, refused or queued mail",
		Args:  agentcmd.Args(1, -1),
		RunE: a.inMailbox(func(ctx context.Context, box *mailbox.Mailbox, args []string) error {
			return forEntries(ctx, box, args, box.Dismiss)
		}),
	}, &cobra.Command{
		Use:   "backup FILE",
		Short: "Write a consistent copy of the ledger to a new file",
		Long: `Write a consistent copy of the ledger to a new file. Its mail can be read only with
the home's keychain.json, which is not in the copy.`,
		Args: agentcmd.Args(1, 1),
		RunE: a.inMailbox(func(ctx context.Context, box *mailbox.Mailbox, args []string) error { return box.Backup(ctx, args[0]) }),
	})
	return cmd
}

func (a *app) printStatus(ctx context.Context, box *mailbox.Mailbox, _ []string) error {
	s, err := box.Stats(ctx)
	if err != nil {
		return err
	}
	aged := func(count int, age time.Duration) string {
		if count == 0 {
			return "0"
		}
		return fmt.Sprintf("%d, the oldest for %s", count, age.Round(time.Second))
	}
	return a.print(s, row("entries", s.Head.Seq), row("unread", s.Unread), row("backlog", aged(s.Backlog, s.BacklogAge)),
		row("dead letters", s.DeadLetters), row("unfetched", s.Unfetched), row("outbox", aged(s.Outbox, s.OutboxAge)), row("refused", s.Refused),
		row("quarantined", fmt.Sprintf("%d, in %d bytes", s.Quarantined, s.QuarantineBytes)), row("dropped", s.Dropped), row("head", s.Head))
}

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check the whole chain, and print its head",
		Long: `Check every entry against the chain, and print its head.

Keep the head somewhere else. Given back with --head, it also reveals a ledger that
was rewritten whole or cut short.`,
		Example: `  pillar mailbox verify > head.txt
  pillar mailbox verify --head "$(cat head.txt)"`,
		Args: agentcmd.Args(0, 0),
	}
	texts := cmd.Flags().StringArray("head", nil, "an earlier `head` that the chain has to contain (repeatable)")
	cmd.RunE = a.inMailbox(func(ctx context.Context, box *mailbox.Mailbox, _ []string) (err error) {
		earlier := make([]mailbox.Head, len(*texts))
		for i, text := range *texts {
			if earlier[i], err = mailbox.ParseHead(text); err != nil {
				return err
			}
		}
		head, err := box.Verify(ctx, earlier...)
		if err != nil {
			return err
		}
		a.say("The chain is intact.")
		return a.print(struct {
			Head mailbox.Head `json:"head"`
		}{head}, row(head))
	})
	return cmd
}

func (a *app) pruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune --older-than AGE",
		Short: "Remove the bodies of old, finished mail",
		Long: `Remove the bodies of old, finished mail, for good. The chain still verifies.

Mail that is unread, unhandled, quarantined, dead-lettered or unsent is never touched.`,
		Example: `  pillar mailbox prune --older-than 30d`,
		Args:    agentcmd.Args(0, 0),
	}
	var age time.Duration
	cmd.Flags().Var((*cli.Duration)(&age), "older-than", "how old mail has to be, such as 30d (required)")
	cmd.RunE = a.inMailbox(func(ctx context.Context, box *mailbox.Mailbox, _ []string) error {
		if !cmd.Flags().Changed("older-than") {
			return errors.New("say how old the mail has to be, as in --older-than 30d")
		}
		pruned, err := box.Prune(ctx, time.Now().Add(-age))
		if err != nil {
			return err
		}
		return a.print(struct {
			Pruned int `json:"pruned"`
		}{pruned}, row("pruned", pruned))
	})
	return cmd
}

func (a *app) replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay MAIL...",
		Short: "Give dead letters to their handler again, or refused mail to the outbox",
		Long: `Give dead letters to their handler again, or put refused mail back in the outbox.

A running agent takes them up at once. Without one, pillar inbox sends the outbox.`,
		Example: `  pillar mailbox replay 12
  pillar mailbox replay --all`,
	}
	all := cmd.Flags().Bool("all", false, "every dead letter, in place of MAIL")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if *all == (len(args) > 0) {
			return errors.New("name the mail to replay, or else give --all")
		}
		return nil
	}
	cmd.RunE = a.inMailbox(func(ctx context.Context, box *mailbox.Mailbox, args []string) error {
		replay := func(ctx context.Context, seq int64) error {
			if err := box.Replay(ctx, seq); err != nil {
				return err
			}
			return a.print(struct {
				Replayed int64 `json:"replayed"`
			}{seq}, row("replayed", seq))
		}
		if !*all {
			return forEntries(ctx, box, args, replay)
		}
		for entry, err := range box.Entries(ctx, mailbox.Query{State: mailbox.DeadLetter}) {
			if err == nil {
				err = replay(ctx, entry.Seq)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}
