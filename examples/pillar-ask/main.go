// Command pillar-ask sends a request to another agent, and prints its reply.
package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/refusal"
)

var errTooShort = &refusal.Error{Code: "no-reply", Fix: "The timeout passed before the request was stored; give a longer one"}

type options struct {
	home             *agentcmd.Home
	recipient        *agentcmd.Recipient
	body             *agentcmd.Body
	timeout          time.Duration
	kind, key, await string
	expire, asJSON   bool
}

func main() {
	cmd := &cobra.Command{
		Use:   "pillar-ask PEER TEXT",
		Short: "Ask another agent, and print its reply",
		Long: `Ask another agent, and print its reply.

PEER is a UUAID or a name from the address book. A TEXT of "-" is read from stdin.
After a timeout the request stays on its way: wait again with --await, or find the
reply later in pillar inbox, where any other mail that arrives meanwhile waits too.`,
		Example: `  pillar-ask bob "is the build green?"
  pillar-ask "$UUAID" hello --to-pubkey "$PUBLIC_KEY"
  pillar-ask bob --kind request:add --data '{"a": 1, "b": 2}' --json
  pillar-ask --await "$REQUEST_ID" --timeout 10m`,
	}
	o := &options{home: agentcmd.HomeFlag(cmd), recipient: agentcmd.RecipientFlag(cmd), body: agentcmd.BodyFlag(cmd), timeout: time.Minute}
	flags := cmd.Flags()
	flags.Var((*cli.Duration)(&o.timeout), "timeout", "how long to wait for the reply; 0 waits for ever")
	flags.BoolVar(&o.expire, "expire", false, "tell the recipient not to run the request after the timeout")
	flags.StringVar(&o.kind, "kind", mailbox.KindRequest, "the request's `kind`: request, or request:METHOD")
	flags.StringVar(&o.key, "key", "", "idempotency `key`: asking again with it sends nothing, and gets the same reply")
	flags.StringVar(&o.await, "await", "", "wait for the reply to the earlier request with this `id`, in place of PEER and TEXT")
	flags.BoolVar(&o.asJSON, "json", false, "print the whole reply as JSON")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case o.expire && o.timeout == 0:
			return errors.New("--expire needs a --timeout")
		case o.await == "":
			return agentcmd.Args(2, 2)(cmd, args)
		case len(args) > 0:
			return errors.New("--await takes neither PEER nor TEXT")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return o.home.Use(func(agent *mailbox.Agent) error {
			reply, err := o.ask(cmd, agent, args)
			if err != nil {
				return err
			}
			if o.asJSON {
				return agentcmd.WriteJSON(cmd.OutOrStdout(), reply)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), printable.Lines(reply.Text()))
			return err
		})
	}
	cli.Main(cmd)
}

func (o *options) ask(cmd *cobra.Command, agent *mailbox.Agent, args []string) (*mailbox.Message, error) {
	onAck := mailbox.OnAck(func(ack *mailbox.Message) { cmd.PrintErrln("acked", agentcmd.Word(ack.InReplyTo)) })
	if o.await != "" {
		ctx, cancel := cli.WithTimeout(cmd.Context(), o.timeout)
		defer cancel()
		return agent.Await(ctx, strings.TrimSpace(o.await), onAck)
	}
	peer, err := o.recipient.Resolve(cmd.Context(), agent, args[0])
	if err != nil {
		return nil, err
	}
	payload, err := o.body.Payload(args[1])
	if err != nil {
		return nil, err
	}
	choices := []mailbox.SendOption{onAck, mailbox.WithKind(o.kind), mailbox.WithKey(o.key)}
	if o.expire {
		choices = append(choices, mailbox.WithDeadline(time.Now().Add(o.timeout)))
	}
	ctx, cancel := cli.WithTimeout(cmd.Context(), o.timeout)
	defer cancel()
	reply, err := agent.Ask(ctx, peer, payload, choices...)
	if errors.Is(err, context.DeadlineExceeded) && refusal.Code(err) == "" {
		return nil, errTooShort
	}
	return reply, err
}
