package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/mailbox"
)

// inUnsealedMailbox is inMailbox for a listing of handlers' errors or groups' names.
// They show as "(sealed)" unless the home's keychain opens.
func (a *app) inUnsealedMailbox(run func(ctx context.Context, box *mailbox.Mailbox, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		agent, err := a.home.Open(mailbox.HomeConfig{})
		if err != nil {
			return a.inMailbox(run)(cmd, args)
		}
		return agentcmd.Explain(errors.Join(run(cmd.Context(), agent.Mailbox(), args), agent.Close()))
	}
}
