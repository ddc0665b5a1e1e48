package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/p2p"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

const (
	fetchEvery = 15 * time.Second
	// connectWait is how long send waits for a connection before it lets the carriers in.
	connectWait = time.Second
)

func (o *options) runCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "run", Short: "Run the agent's node, and store its mail in its mailbox", Args: cobra.NoArgs}
	flags := cmd.Flags()
	flags.StringSliceVar(&o.config.Listen, "listen", nil, "`address` to listen on, such as /ip4/0.0.0.0/tcp/4001; may be repeated")
	flags.StringSliceVar(&o.config.Announce, "announce", nil, "`address` to publish in place of those listened on; may be repeated")
	limits := flags.String("limits", "public", "budgets for direct mail: public, or fleet for none")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case len(o.config.Listen)+len(o.config.Bootstrap) == 0:
			return errors.New("give --listen, --bootstrap or both; no address is built in")
		case *limits == "fleet":
			o.config.Limits = carrier.FleetLimits()
		case *limits != "public":
			return fmt.Errorf("--limits is public or fleet, not %.80q", *limits)
		}
		agent, err := o.openHome(false)
		if err != nil {
			return err
		}
		return o.withNode(cmd.Context(), agent, func(node *p2p.Node) error {
			if err := o.printPeer(p2p.Neighbour{Peer: agent.Peer(), Addresses: node.Addresses()}); err != nil {
				return err
			}
			o.fetchUntilDone(cmd.Context(), agent)
			return nil
		})
	}
	return cmd
}

// fetchUntilDone stands in for Agent.Run, which would keep the home's handlers from
// the program that has them.
func (o *options) fetchUntilDone(ctx context.Context, agent *mailbox.Agent) {
	for ; ctx.Err() == nil; _ = retry.Sleep(ctx, fetchEvery) {
		if _, err := agent.Fetch(ctx); err != nil && ctx.Err() == nil {
			o.config.Logger.Warn("cannot fetch from the carriers; will retry", "error", err)
		}
	}
}

func (o *options) printPeer(peer p2p.Neighbour) error {
	return o.print(peer, strings.Join(append([]string{peer.String()}, peer.Addresses...), " "))
}

func (o *options) peersCommand() *cobra.Command {
	return &cobra.Command{
		Use: "peers", Short: "List the listening peers that can be found", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return o.asVisitor(cmd.Context(), func(node *p2p.Node) error {
				peers, err := node.Neighbours(cmd.Context())
				for _, peer := range peers {
					err = errors.Join(err, o.printPeer(peer))
				}
				return err
			})
		},
	}
}

func (o *options) resolveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "resolve UUAID", Short: "Print an agent's key, addresses and carriers", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return o.asVisitor(cmd.Context(), func(node *p2p.Node) error {
				p, err := node.Resolve(cmd.Context(), keychain.UUAID(args[0]))
				if err != nil {
					return err
				}
				return o.print(p, "uuaid      "+p.String(), "key        "+p.PublicKey.String(),
					"addresses  "+strings.Join(p.Addresses, " "), "carriers   "+strings.Join(p.Carriers, " "),
					"expires    "+wiretime.Format(p.ExpiresAt))
			})
		},
	}
}

func (o *options) sendCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "send UUAID|NAME TEXT...", Short: "Send text, directly or else through the home's carriers", Args: cobra.MinimumNArgs(2)}
	kind := cmd.Flags().String("kind", mailbox.KindMessage, "the mail's `kind`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		agent, err := o.openHome(true)
		if err != nil {
			return err
		}
		o.config.SendOnly = true
		return o.withNode(ctx, agent, func(node *p2p.Node) error {
			to, err := findPeer(ctx, agent, node, args[0])
			if err != nil {
				return err
			}
			stranded := o.connect(ctx, agent, node, to)
			id, err := agent.Send(ctx, to, mailbox.Text(strings.Join(args[1:], " ")), mailbox.WithKind(*kind))
			if err != nil && !errors.Is(err, mailbox.ErrQueued) {
				return err
			}
			return cmp.Or(o.print(struct {
				ID string `json:"id"`
			}{id}, id), err, stranded)
		})
	}
	return cmd
}

// connect fails only if a carrier's acceptance will be worth nothing, because the
// peer reads none of the agent's.
func (o *options) connect(ctx context.Context, agent *mailbox.Agent, node *p2p.Node, to keychain.Peer) error {
	briefly, cancel := context.WithTimeout(ctx, connectWait)
	defer cancel()
	err := node.Connect(briefly, to)
	if errors.Is(err, mailbox.ErrNoSharedCarrier) {
		return node.Connect(ctx, to) // There is no other way, so it is worth the wait.
	}
	if err != nil && len(agent.Carriers()) > 0 {
		o.config.Logger.Warn("no direct connection; using the carriers", "error", err)
	}
	return nil
}

func findPeer(ctx context.Context, agent *mailbox.Agent, node *p2p.Node, name string) (keychain.Peer, error) {
	peer, err := agent.Lookup(ctx, name)
	id, notUUAID := keychain.ParseUUAID(name)
	if notUUAID != nil || !errors.Is(err, mailbox.ErrUnknownPeer) {
		return peer, err
	}
	profile, err := node.Resolve(ctx, id)
	return profile.Peer, err
}
