package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/mailbox"
)

const keyUsage = "idempotency `key`: sending again with it sends nothing, and prints the same id"

func (a *app) sendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send PEER TEXT",
		Short: "Send mail, and print its id once a carrier has it",
		Long: `Send mail, and print its id once a carrier has it.

PEER is a UUAID or a name from the address book. A TEXT of "-" is read from stdin.
If the command fails with "queued", the mail is safe in the outbox, and goes out
with the next command that reaches a carrier, such as pillar inbox.`,
		Example: `  pillar send bob "the build is green"
  pillar send "$UUAID" hello --to-pubkey "$PUBLIC_KEY"
  pillar send bob --kind report --data - < report.json`,
		Args: agentcmd.Args(2, 2),
	}
	recipient, body := agentcmd.RecipientFlag(cmd), agentcmd.BodyFlag(cmd)
	kind := cmd.Flags().String("kind", mailbox.KindMessage, "the mail's `kind`, which chooses its handler and which carriers can read")
	key := cmd.Flags().String("key", "", keyUsage)
	cmd.RunE = a.asAgent(func(ctx context.Context, agent *mailbox.Agent, args []string) error {
		peer, err := recipient.Resolve(ctx, agent, args[0])
		if err != nil {
			return err
		}
		payload, err := body.Payload(args[1])
		if err != nil {
			return err
		}
		return a.printSent(agent.Send(ctx, peer, payload, mailbox.WithKind(*kind), mailbox.WithKey(*key)))
	})
	return cmd
}

// printSent prints the id of mail that is in the ledger, whatever became of it.
func (a *app) printSent(id string, err error) error {
	if id == "" {
		return err
	}
	sent := struct {
		ID    string        `json:"id"`
		State mailbox.State `json:"state"`
	}{id, mailbox.Sent}
	if errors.Is(err, mailbox.ErrQueued) {
		sent.State = mailbox.Queued
	} else if err != nil {
		return err
	}
	return errors.Join(err, a.print(sent, row(id)))
}

func (a *app) replyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reply MAIL TEXT",
		Short: "Answer a request or a message",
		Long: `Answer a request or a message, which takes one reply.

MAIL is the number that pillar inbox shows, or an id. A TEXT of "-" is read from stdin.`,
		Example: `  pillar reply 12 "yes, it is green"`,
		Args:    agentcmd.Args(2, 2),
	}
	body := agentcmd.BodyFlag(cmd)
	cmd.RunE = a.asAgent(func(ctx context.Context, agent *mailbox.Agent, args []string) error {
		entry, err := findEntry(ctx, agent.Mailbox(), args[0])
		if err != nil {
			return err
		}
		payload, err := body.Payload(args[1])
		if err != nil {
			return err
		}
		m, err := agent.Message(ctx, entry.Seq)
		if err != nil {
			return err
		}
		return a.printSent(m.SendReply(ctx, payload))
	})
	return cmd
}
