package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/mailbox"
)

var states = []mailbox.State{
	mailbox.Pending, mailbox.Handled, mailbox.DeadLetter, mailbox.Quarantined, mailbox.Unfetched,
	mailbox.Queued, mailbox.Sent, mailbox.Refused, mailbox.Dismissed,
}

// findEntry finds mail by its number, as in 12 or #12, or by its id.
func findEntry(ctx context.Context, box *mailbox.Mailbox, numberOrID string) (mailbox.Entry, error) {
	query := mailbox.Query{ID: strings.TrimSpace(numberOrID), Limit: 2}
	seq, err := strconv.ParseInt(strings.TrimPrefix(query.ID, "#"), 10, 64)
	isNumber := err == nil || query.ID == ""
	if isNumber {
		query = mailbox.Query{After: seq - 1, Limit: 1}
	}
	var found []mailbox.Entry
	for entry, err := range box.Entries(ctx, query) {
		if err != nil {
			return entry, err
		}
		found = append(found, entry)
	}
	switch {
	case len(found) == 0 || isNumber && found[0].Seq != seq:
		return mailbox.Entry{}, mailbox.ErrNoSuchMail.WithCause(fmt.Errorf("%.100q", numberOrID))
	case len(found) > 1: // Each sender chooses its own ids.
		return mailbox.Entry{}, fmt.Errorf("entries %d and %d have the id %.100q; give a number", found[0].Seq, found[1].Seq, numberOrID)
	}
	return found[0], nil
}

// forEntries acts on each piece of mail that was named, once all have been found.
func forEntries(ctx context.Context, box *mailbox.Mailbox, named []string, act func(context.Context, int64) error) error {
	var seqs []int64
	for _, numberOrID := range named {
		entry, err := findEntry(ctx, box, numberOrID)
		if err != nil {
			return err
		}
		seqs = append(seqs, entry.Seq)
	}
	slices.Sort(seqs)
	for _, seq := range slices.Compact(seqs) {
		if err := act(ctx, seq); err != nil {
			return err
		}
	}
	return nil
}

// printEntries aligns by fixed widths, so that a ledger of any length is streamed.
func (a *app) printEntries(ctx context.Context, box *mailbox.Mailbox, query mailbox.Query) error {
	out := bufio.NewWriter(a.stdout)
	for entry, err := range box.Entries(ctx, query) {
		switch {
		case err != nil:
		case a.asJSON:
			err = cli.PrintJSON(out, entry)
		default:
			_, err = fmt.Fprintln(out, printable.Line(formatEntry(entry)))
		}
		if err != nil {
			return errors.Join(err, out.Flush())
		}
	}
	return out.Flush()
}

func formatEntry(e mailbox.Entry) string {
	party := "from " + e.Peer.String()
	switch {
	case e.Outbound:
		party = "to   " + e.Peer.String()
	case e.Peer == "":
		party = "from no proven sender"
	}
	line := fmt.Sprintf("#%-5d %s %-11s %-8s %s %s", e.Seq, formatTime(e.Time), e.State, agentcmd.Word(e.Kind), party, agentcmd.Word(e.ID))
	if e.Unread {
		line += " unread"
	}
	if e.Pruned {
		line += " pruned"
	}
	if e.Reason != "" {
		line += " (" + e.Reason + ")"
	}
	return line
}

func (a *app) listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List entries without their payloads, oldest first",
		Example: `  pillar mailbox list --last 20
  pillar mailbox list --state dead-letter`,
		Args: agentcmd.Args(0, 0),
	}
	var query mailbox.Query
	flags := cmd.Flags()
	state := flags.String("state", "", "only mail in this `state`: "+strings.Trim(fmt.Sprint(states), "[]"))
	peer := flags.String("peer", "", "only mail from or to this `peer`")
	flags.StringVar(&query.Kind, "kind", "", "only mail of this `kind`")
	flags.BoolVar(&query.Unread, "unread", false, "only unread mail")
	flags.Int64Var(&query.After, "after", 0, "only entries after this `number`")
	last := flags.Uint32("last", 0, "only among the newest `N` entries")
	flags.IntVar(&query.Limit, "limit", 0, "at most `N` entries (default all)")
	cmd.RunE = a.inUnsealedMailbox(func(ctx context.Context, box *mailbox.Mailbox, _ []string) error {
		if query.State = mailbox.State(strings.ToLower(*state)); *state != "" && !slices.Contains(states, query.State) {
			return fmt.Errorf("%.80q is not a state; choose among %v", *state, states)
		}
		if *peer != "" {
			home, err := a.home.Folder()
			if err != nil {
				return err
			}
			if query.Peer, err = agentcmd.UUAID(home, *peer); err != nil {
				return err
			}
		}
		if *last > 0 {
			head, err := box.Head(ctx)
			if err != nil {
				return err
			}
			query.After = max(query.After, head.Seq-int64(*last))
		}
		return a.printEntries(ctx, box, query)
	})
	return cmd
}

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "show MAIL",
		Short:   "Print one piece of mail, received or sent, without marking it read",
		Example: `  pillar mailbox show 12`,
		Args:    agentcmd.Args(1, 1),
		RunE: a.asAgent(func(ctx context.Context, agent *mailbox.Agent, args []string) error {
			entry, err := findEntry(ctx, agent.Mailbox(), args[0])
			if err != nil {
				return err
			}
			m, err := agent.Message(ctx, entry.Seq)
			if err != nil {
				return err
			}
			return a.printMessage(a.stdout, m, agentcmd.NamesIn(agent.AddressBook()), entry.Outbound)
		}),
	}
}
