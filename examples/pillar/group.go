package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

func (a *app) sendGroupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send-group GROUP TEXT",
		Short: "Send each member of a group its own copy",
		Long: `Send each member of a group its own copy, and print the id that the copies share.

GROUP is an id, or a name that only one group has; see pillar group. A TEXT of "-"
is read from stdin.`,
		Example: `  pillar group create ops bob carol
  pillar send-group ops "deploy at noon"`,
		Args: agentcmd.Args(2, 2),
	}
	body, key := agentcmd.BodyFlag(cmd), cmd.Flags().String("key", "", keyUsage)
	cmd.RunE = a.inGroup(func(ctx context.Context, agent *mailbox.Agent, groupID string, args []string) error {
		payload, err := body.Payload(args[0])
		if err != nil {
			return err
		}
		return a.printSent(agent.SendGroup(ctx, groupID, payload, mailbox.WithKey(*key)))
	})
	return cmd
}

func (a *app) groupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "group",
		Short: "List, create, change or leave groups",
		Example: `  pillar group create ops bob carol
  pillar group add ops dave
  pillar group`,
		Args: agentcmd.Args(0, 0),
		RunE: a.inUnsealedMailbox(func(ctx context.Context, box *mailbox.Mailbox, _ []string) error {
			groups, err := box.Groups(ctx)
			if err != nil {
				return err
			}
			return printList(a, groups, func(g mailbox.Group) []any {
				return row(g.ID, agentcmd.Word(g.Name), strings.Trim(fmt.Sprint(g.Members), "[]"))
			})
		}),
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "create NAME PEER...",
		Short: "Start a group, tell its members and print its id",
		Args:  agentcmd.Args(2, -1),
		RunE: a.asAgent(func(ctx context.Context, agent *mailbox.Agent, args []string) error {
			members, err := lookUpAll(ctx, agent, args[1:])
			if err != nil {
				return err
			}
			group, err := agent.CreateGroup(ctx, args[0], members...)
			if group.ID == "" {
				return err
			}
			return errors.Join(err, a.print(group, row(group.ID)))
		}),
	}, &cobra.Command{
		Use:   "add GROUP PEER...",
		Short: "Add members",
		Args:  agentcmd.Args(2, -1),
		RunE: a.inGroup(func(ctx context.Context, agent *mailbox.Agent, groupID string, args []string) error {
			members, err := lookUpAll(ctx, agent, args)
			if err != nil {
				return err
			}
			return agent.AddToGroup(ctx, groupID, members...)
		}),
	}, &cobra.Command{
		Use:   "rename GROUP NAME",
		Short: "Change a group's name for everyone",
		Args:  agentcmd.Args(2, 2),
		RunE: a.inGroup(func(ctx context.Context, agent *mailbox.Agent, groupID string, args []string) error {
			return agent.RenameGroup(ctx, groupID, args[0])
		}),
	}, &cobra.Command{
		Use:   "leave GROUP",
		Short: "Ask the other members to take you off their rosters",
		Args:  agentcmd.Args(1, 1),
		RunE: a.inGroup(func(ctx context.Context, agent *mailbox.Agent, groupID string, _ []string) error {
			return agent.LeaveGroup(ctx, groupID)
		}),
	})
	return cmd
}

// inGroup runs a subcommand whose first argument names a group, with the others.
func (a *app) inGroup(run func(ctx context.Context, agent *mailbox.Agent, groupID string, args []string) error) runFunc {
	return a.asAgent(func(ctx context.Context, agent *mailbox.Agent, args []string) error {
		groups, err := agent.Mailbox().Groups(ctx)
		if err != nil {
			return err
		}
		groupID, err := findGroup(groups, strings.TrimSpace(args[0]))
		if err != nil {
			return err
		}
		return run(ctx, agent, groupID, args[1:])
	})
}

// findGroup never guesses: any member can rename a group, and a stranger can start
// one under a name that is in use.
func findGroup(groups []mailbox.Group, nameOrID string) (id string, err error) {
	if slices.ContainsFunc(groups, func(g mailbox.Group) bool { return g.ID == nameOrID }) {
		return nameOrID, nil
	}
	var named []string
	for _, group := range groups {
		if group.Name == nameOrID && !strings.HasPrefix(nameOrID, "grp-") {
			named = append(named, group.ID)
		}
	}
	switch len(named) {
	case 0:
		return "", mailbox.ErrUnknownGroup.WithCause(fmt.Errorf("%.100q", nameOrID))
	case 1:
		return named[0], nil
	}
	return "", fmt.Errorf("%d groups are called %.100q; see their members with pillar group, and give the id", len(named), nameOrID)
}

func lookUpAll(ctx context.Context, agent *mailbox.Agent, names []string) ([]keychain.Peer, error) {
	peers := make([]keychain.Peer, len(names))
	for i, name := range names {
		var err error
		if peers[i], err = agent.Lookup(ctx, name); err != nil {
			return nil, err
		}
	}
	return peers, nil
}
