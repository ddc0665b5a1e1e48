package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

func (a *app) delegateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delegate",
		Short: "Show, issue or install the right to send in another's name",
		Long: `Show, issue or install a delegation, by which a principal lets another identity
send mail in its name. Replies are sealed to the principal, so a delegate cannot ask.`,
		Example: `  pillar delegate issue laptop --kinds message --expires 30d --out laptop.json
  pillar delegate install laptop.json --home ~/.pillar-laptop`,
		Args: agentcmd.Args(0, 0),
		RunE: a.inFolder(func(_ *cobra.Command, home mailbox.Home, _ []string) error {
			d, err := home.Delegation()
			if err != nil {
				return err
			}
			if d == nil {
				return a.printNone("No delegation is installed; this home sends in its own name.")
			}
			return a.printDelegation(d, "")
		}),
	}
	cmd.AddCommand(a.delegateIssueCommand(), &cobra.Command{
		Use:   "install FILE",
		Short: "Send in the principal's name from now on",
		Args:  agentcmd.Args(1, 1),
		RunE: a.inFolder(func(_ *cobra.Command, home mailbox.Home, args []string) error {
			d, err := delegation.Load(args[0])
			if err != nil {
				return err
			}
			if err := home.InstallDelegation(d); err != nil {
				return err
			}
			return a.printDelegation(d, "")
		}),
	}, &cobra.Command{
		Use:   "remove",
		Short: "Send in this home's own name again",
		Args:  agentcmd.Args(0, 0),
		RunE:  a.inFolder(func(_ *cobra.Command, home mailbox.Home, _ []string) error { return home.InstallDelegation(nil) }),
	})
	return cmd
}

func (a *app) delegateIssueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "issue PEER",
		Short:   "Let a peer send in your name, which cannot be revoked before it expires",
		Example: `  pillar delegate issue "$UUAID" --to-pubkey "$PUBLIC_KEY" --kinds message,report --expires 7d`,
		Args:    agentcmd.Args(1, 1),
	}
	recipient, flags := agentcmd.RecipientFlag(cmd), cmd.Flags()
	kinds := flags.StringSlice("kinds", []string{mailbox.KindMessage}, "the `kinds` of mail that it may send; \"inbox\" lets it read your inbox's ciphertext, and \"*\" covers all")
	expires := flags.String("expires", "90d", "the last valid moment: a date, an RFC 3339 `time`, or a duration from now")
	begins := flags.String("not-before", "", "the first valid `time` (default now)")
	out := flags.String("out", "", "new `file` for the delegation (default delegation-ID.json)")
	cmd.RunE = a.asAgent(func(ctx context.Context, agent *mailbox.Agent, args []string) (err error) {
		var draft delegation.Draft
		for _, kind := range *kinds {
			draft.Kinds = append(draft.Kinds, strings.TrimSpace(kind))
		}
		if draft.Delegate, err = recipient.Resolve(ctx, agent, args[0]); err != nil {
			return err
		}
		if draft.NotAfter, err = parseExpiry(*expires); err != nil {
			return err
		}
		if *begins != "" {
			if draft.NotBefore, err = cli.ParseTime(*begins); err != nil {
				return fmt.Errorf("--not-before: %w", err)
			}
		}
		d, err := delegation.Issue(agent.Identity(), draft)
		if err != nil {
			return err
		}
		file := cmp.Or(*out, "delegation-"+d.ID()+".json")
		if err := createDocument(file, d.Bytes()); err != nil {
			return err
		}
		return a.printDelegation(d, file)
	})
	return cmd
}

func (a *app) printDelegation(d *delegation.Delegation, file string) error {
	v := struct {
		File      string         `json:"file,omitzero"`
		Principal keychain.UUAID `json:"principal"`
		Delegate  keychain.UUAID `json:"delegate"`
		Kinds     []string       `json:"kinds"`
		NotBefore time.Time      `json:"notBefore"`
		NotAfter  time.Time      `json:"notAfter"`
	}{file, d.Principal().UUAID, d.Delegate().UUAID, d.Kinds(), d.NotBefore().UTC(), d.NotAfter().UTC()}
	return a.print(v, withFile(file, row("principal", v.Principal), row("delegate", v.Delegate), row("kinds", strings.Join(v.Kinds, ",")),
		row("begins", formatTime(v.NotBefore)), row("expires", formatExpiry(v.NotAfter)))...)
}
