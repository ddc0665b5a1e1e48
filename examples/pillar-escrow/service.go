package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/examples/internal/metrics"
)

func (a *app) runEscrowCommand() *cobra.Command {
	cfg := escrow.ServiceConfig{PollInterval: 2 * time.Second, MaxLifetime: 30 * 24 * time.Hour}
	cmd := &cobra.Command{
		Use:   "run-escrow",
		Short: "Hold keys and money for others until stopped",
		Long: `Hold keys and money for others until stopped.

It may be killed at any moment: the next run goes on from the journal. If anything
else sends from its account, the deposits that were waiting then stall for settle.`,
		Example: `  pillar-escrow run-escrow --metrics 127.0.0.1:9799`,
		Args:    agentcmd.Args(0, 0),
	}
	flags := cmd.Flags()
	flags.Var((*cli.Duration)(&cfg.PollInterval), "poll", "how often to read the rail")
	flags.Var((*cli.Duration)(&cfg.MaxLifetime), "max-lifetime", "the longest that an offer may last")
	flags.IntVar(&cfg.MaxOpen, "max-open", 100_000, "the `number` of offers that may wait for payment")
	flags.IntVar(&cfg.MaxOpenPerSeller, "max-open-per-seller", 1_000, "the `number` of those that one seller may have")
	flags.StringSliceVar(&cfg.Retired, "retire", nil, "take no new trades in this `asset` (repeatable)")
	registry := metrics.AddFlag(cmd)
	cmd.RunE = a.inSession(func(cmd *cobra.Command, s *session, _ []string) error {
		service, rail, err := s.openService(cmd.Context(), cfg)
		if err != nil {
			return err
		}
		metrics.Export(registry, "escrow", func() Stats { return statsOf(service) },
			"Trades", "Deposits", "NeedOperator", "Untold", "Position", "ReconciledTimestampSeconds")
		return s.online(cmd.Context(), func(ctx context.Context) error {
			s.logger.Info("escrow is running", "uuaid", s.agent.Peer().UUAID, "publicKey", s.agent.Peer().PublicKey,
				"rail", rail.Network(), "handle", rail.Handle(), "needOperator", service.Stats().NeedOperator)
			return service.Run(ctx)
		})
	})
	return cmd
}

func (s *session) openService(ctx context.Context, cfg escrow.ServiceConfig) (*escrow.Service, escrow.Rail, error) {
	rail, err := s.openRail(ctx)
	if err != nil {
		return nil, nil, err
	}
	cfg.Agent, cfg.Rail, cfg.Journal, cfg.Logger = s.agent, rail, s.journal(), s.logger
	service, err := escrow.OpenService(ctx, cfg)
	if err == nil {
		s.closeLater(service)
	}
	return service, rail, err
}

// Stats is [escrow.Stats] in numbers alone, for Prometheus.
type Stats struct {
	Trades                     map[escrow.TradeState]int
	Deposits                   map[escrow.DepositState]int
	NeedOperator, Untold       int
	Position                   uint64
	ReconciledTimestampSeconds int64
	RailErrors                 int64
	Refusals                   map[string]int64
}

func statsOf(service *escrow.Service) Stats {
	s := service.Stats()
	return Stats{
		Trades: s.Trades, Deposits: s.Deposits, NeedOperator: s.NeedOperator, Untold: s.Untold, Position: s.Position,
		ReconciledTimestampSeconds: max(0, s.ReconciledAt.Unix()), RailErrors: s.RailErrors, Refusals: s.Refusals,
	}
}

func (a *app) settleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "settle DEPOSIT ACTION [TRANSFER]",
		Short: "Decide about a deposit that status lists",
		Long: `Decide about a deposit that status lists. Stop run-escrow first, and start it
again to have the decision carried out. The actions are:

  refund     return a held deposit, or one whose payout has no transfer out
  keep       close a held deposit: it is your own, or you returned it by hand
  sent       name the TRANSFER that made a stalled payout or refund
  not-sent   vouch that nothing has paid a stalled deposit; a mistake pays twice
  write-off  give up on a stalled transfer, and square it with the parties by hand
  find       take in a transfer that the scan missed; DEPOSIT is its id on the rail`,
		Example: `  pillar-escrow settle 42 refund
  pillar-escrow settle 42 sent 57`,
		Args: agentcmd.Args(2, 3),
	}
	cmd.RunE = a.inSession(func(cmd *cobra.Command, s *session, args []string) error {
		word := func(i int) string { return strings.ToLower(strings.TrimSpace(append(args, "")[i])) }
		decision := escrow.Decision{Deposit: word(0), Action: escrow.Action(word(1)), Transfer: word(2)}
		if (decision.Action == escrow.ActionSent) != (decision.Transfer != "") {
			return errors.New("the action sent takes a TRANSFER, and no other does")
		}
		if _, err := os.Stat(s.journal()); errors.Is(err, fs.ErrNotExist) {
			return escrow.ErrCannotSettle.WithCause(fmt.Errorf("no escrow has run in %s", s.Home))
		}
		service, _, err := s.openService(cmd.Context(), escrow.ServiceConfig{})
		if err != nil {
			return err
		}
		if err := service.Settle(cmd.Context(), decision); err != nil {
			return err
		}
		// A transaction's hash finds each of its transfers.
		settled := slices.DeleteFunc(service.Report().Deposits, func(d escrow.Deposit) bool {
			return d.Transfer.ID != decision.Deposit && !strings.HasPrefix(d.Transfer.ID, decision.Deposit+":")
		})
		return a.print(cmd, settled, depositRows(settled)...)
	})
	return cmd
}
