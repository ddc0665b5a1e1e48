package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

func amountFlag(cmd *cobra.Command, amount *escrow.Amount, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) (err error) {
		*amount, err = escrow.ParseAmount(text)
		return err
	})
}

func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}

// peerFlag is --<role> and --<role>-pubkey.
type peerFlag struct{ role, name, key string }

func addPeerFlag(cmd *cobra.Command, role string) *peerFlag {
	p := &peerFlag{role: role}
	cmd.Flags().StringVar(&p.name, role, "", "the "+role+"'s `UUAID`, or its name in the address book")
	cmd.Flags().StringVar(&p.key, role+"-pubkey", "", "the "+role+"'s public key in `hex`, if the home does not know it")
	requireFlags(cmd, role)
	return p
}

func (p *peerFlag) resolve(ctx context.Context, agent *mailbox.Agent) (keychain.Peer, error) {
	peer, err := agentcmd.Resolve(ctx, agent, p.name, p.key)
	if err != nil {
		return peer, fmt.Errorf("--%s and --%[1]s-pubkey: %w", p.role, err)
	}
	return peer, nil
}

// tradeFlags are those of both sell and buy.
type tradeFlags struct {
	escrow  *peerFlag
	asset   string
	timeout time.Duration
}

func addTradeFlags(cmd *cobra.Command) *tradeFlags {
	f := &tradeFlags{escrow: addPeerFlag(cmd, "escrow")}
	cmd.Flags().StringVar(&f.asset, "asset", "", "on a chain, the `symbol` or contract of an allowed asset, or native")
	cmd.Flags().Var((*cli.Duration)(&f.timeout), "timeout", "stop waiting after this long; the trade can be resumed (default no limit)")
	return f
}
