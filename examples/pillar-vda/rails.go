package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm"
	"github.com/pillar-go/pillar/escrow/zilligon"
)

// nodeVariable keeps a URL that holds an API key off the command line.
const nodeVariable = "PILLAR_EVM_NODE"

// rails holds the flags that say where transfers are looked up.
type rails struct {
	node, allowlist, ledger string
	opened                  io.Closer
}

func railFlags(cmd *cobra.Command) *rails {
	r := &rails{}
	cmd.Flags().StringVar(&r.node, "node", "", "the `URL` of a node of the transfer's chain (default $"+nodeVariable+")")
	cmd.Flags().StringVar(&r.allowlist, "allowlist", "", "the `file` of allowed chains and assets, as an escrow has it")
	cmd.Flags().StringVar(&r.ledger, "ledger", "", "the `file` of a credit ledger")
	return r
}

// open returns a rail for network that sees the transfers of one of the handles. If
// the flags give none, the verifier is blind.
func (r *rails) open(ctx context.Context, network string, handles ...string) ([]escrow.Observer, error) {
	if chain, isEVM := strings.CutPrefix(network, "eip155:"); isEVM {
		return r.openChain(chain)
	}
	if r.ledger == "" {
		return nil, nil
	}
	// A verifier only reads, so it creates neither a ledger nor an account.
	if _, err := os.Stat(r.ledger); err != nil {
		return nil, err
	}
	ledger, err := zilligon.OpenLedger(r.ledger, zilligon.Tip{})
	if err != nil {
		return nil, err
	}
	r.opened = ledger
	for _, handle := range handles {
		switch _, err := ledger.Balance(ctx, handle); {
		case err == nil:
			rail, err := ledger.Rail(ctx, handle)
			return []escrow.Observer{rail}, err
		case !errors.Is(err, escrow.ErrRejected) && !errors.Is(err, escrow.ErrBadHandle):
			return nil, err
		}
	}
	return nil, nil
}

func (r *rails) openChain(chain string) ([]escrow.Observer, error) {
	if r.node == "" && r.allowlist == "" {
		return nil, nil
	}
	config := evm.Config{URL: cmp.Or(r.node, os.Getenv(nodeVariable))}
	if config.URL == "" || r.allowlist == "" {
		return nil, errors.New("a chain needs both --node and --allowlist")
	}
	var err error
	if config.ChainID, err = strconv.ParseUint(chain, 10, 64); err != nil {
		return nil, err
	}
	if config.Allowlist, err = evm.LoadAllowlist(r.allowlist); err != nil {
		return nil, err
	}
	rail, err := evm.New(config)
	if errors.Is(err, evm.ErrChainNotAllowed) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	r.opened = rail
	return []escrow.Observer{rail}, nil
}

func (r *rails) close() {
	if r.opened != nil {
		r.opened.Close()
	}
}
