package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/examples/internal/hook"
	"github.com/pillar-go/pillar/mailbox"
)

// olderShown bounds how much mail that was stored earlier is printed without --unread.
const olderShown = 100

type inbox struct {
	*app
	unread, peek bool
	notify       hook.Hook
}

func (a *app) inboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inbox",
		Short: "Fetch mail, print it and exit",
		Long: `Fetch mail, print it, mark it read and exit. It also sends what waits in the outbox.

Besides what it fetches, it prints up to 100 unread messages that were stored
earlier, as by pillar-ask or a responder on the same home. It neither acks nor
handles a request, so a responder still gets each one.

The --notify hook is a shell command that runs only if there is unread mail. It gets
PILLAR_NEW, PILLAR_UNREAD, PILLAR_UUAID and PILLAR_HOME, and a JSON summary on
stdin. If it fails, the mail stays unread.`,
		Example: `  pillar inbox
  pillar inbox --json | jq -r .text
  pillar inbox --peek --notify 'notify-send "$PILLAR_UNREAD unread"' > /dev/null`,
		Args: agentcmd.Args(0, 0),
	}
	in := &inbox{app: a, notify: hook.Hook{Timeout: 30 * time.Second}}
	flags := cmd.Flags()
	flags.BoolVar(&in.unread, "unread", false, "print all unread mail, however much was stored earlier")
	flags.BoolVar(&in.peek, "peek", false, "leave the mail unread")
	flags.StringVar(&in.notify.Command, "notify", "", "shell `command` to run if mail waits")
	flags.Var((*cli.Duration)(&in.notify.Timeout), "notify-timeout", "when to kill the hook and all that it started")
	cmd.RunE = a.asAgent(func(ctx context.Context, agent *mailbox.Agent, _ []string) error { return in.run(ctx, agent) })
	return cmd
}

func (in *inbox) run(ctx context.Context, agent *mailbox.Agent) error {
	if in.notify.Timeout == 0 {
		return errors.New("--notify-timeout has to be above 0")
	}
	before, err := agent.Mailbox().Head(ctx)
	if err != nil {
		return err
	}
	// What is stored can be read even while no carrier answers.
	fetched, fetchErr := agent.Fetch(ctx)
	waiting, err := agent.Mailbox().CountUnread(ctx)
	if err != nil {
		return cmp.Or(fetchErr, err)
	}
	spans := []span{{upTo: before.Seq, limit: olderShown}, {after: before.Seq, upTo: math.MaxInt64}}
	if in.unread {
		spans = []span{allUnread}
	}
	r := in.newReader(agent)
	r.holding = in.peek || in.notify.Command != ""
	for _, s := range spans {
		if err := r.printUnread(ctx, s); err != nil {
			return cmp.Or(fetchErr, err)
		}
	}
	if in.notify.Command != "" && r.count > 0 {
		if err := in.runHook(ctx, agent, summary{New: fetched.New, Unread: max(waiting, r.count)}, r.printed); err != nil {
			return err
		}
	}
	if !in.peek {
		err = r.markRead(ctx)
	}
	if err := cmp.Or(err, r.fault, fetchErr); err != nil {
		return err
	}
	return in.report(ctx, agent.Mailbox(), fetched, r.count, waiting-r.count)
}

// report names what the mail on stdout does not show.
func (in *inbox) report(ctx context.Context, box *mailbox.Mailbox, fetched mailbox.Fetched, shown, left int) error {
	for _, url := range slices.Sorted(maps.Keys(fetched.Failures)) {
		in.say("Could not read %s: %v", url, fetched.Failures[url])
	}
	if shown == 0 && !in.asJSON {
		in.say("No unread mail.")
	}
	if left > 0 && shown >= olderShown {
		in.say("%d more unread; see pillar inbox --unread.", left)
	}
	if fetched.Quarantined > 0 {
		in.say("%d quarantined; see pillar trust quarantine.", fetched.Quarantined)
	}
	if fetched.Dropped > 0 {
		in.say("%d from strangers not kept, because the quarantine is full.", fetched.Dropped)
	}
	var errs []error
	for _, state := range []mailbox.State{mailbox.Unfetched, mailbox.Refused} {
		for _, err := range box.Entries(ctx, mailbox.Query{State: state, Limit: 1}) {
			if errs = append(errs, err); err == nil {
				in.say("Some mail is %s; see pillar mailbox list --state %[1]s.", state)
			}
		}
	}
	return errors.Join(errs...)
}

func (a *app) recvCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recv",
		Short: "Print mail as it arrives, until interrupted",
		Long: `Print the unread mail, and then mail as it arrives, until interrupted.

Like pillar inbox it marks mail read, and neither acks nor handles a request.`,
		Example: `  pillar recv --json | while read -r mail; do ./process "$mail"; done`,
		Args:    agentcmd.Args(0, 0),
	}
	var timeout time.Duration
	cmd.Flags().Var((*cli.Duration)(&timeout), "timeout", "exit after this long (default never)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		agent, err := a.home.Open(mailbox.HomeConfig{Logger: cli.Logger(cmd)})
		if err != nil {
			return err
		}
		ctx, stop := context.WithCancel(cmd.Context())
		defer stop()
		if timeout > 0 {
			defer time.AfterFunc(timeout, stop).Stop()
		}
		r := a.newReader(agent)
		err = agent.Listen(ctx, func() error {
			err := r.printUnread(ctx, allUnread)
			if r.fault != nil {
				a.say("%s", cli.ErrorLine("pillar", r.fault))
				r.fault = nil
			}
			return err
		})
		return agentcmd.Explain(errors.Join(err, r.markRead(ctx), agent.Close()))
	}
	return cmd
}
