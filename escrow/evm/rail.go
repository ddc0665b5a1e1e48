// Package evm is an escrow rail for a chain's own coin and for ERC-20 tokens, on
// any EVM chain with EIP-1559 fees. It reaches a node over HTTP and trusts it.
//
// Fill an [Allowlist], then call [New]. Let one process at a time send from a key.
//
// This package links go-ethereum, which is under the LGPL, version 3.
package evm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm/internal/jsonrpc"
)

// Config describes a rail.
type Config struct {
	// URL is the node's JSON-RPC endpoint. Required. It may hold an API key, and
	// appears in no error.
	URL string
	// ChainID is the chain that the node must serve. It must be on the Allowlist.
	ChainID   uint64
	Allowlist Allowlist
	// Key returns the account's private key in hex. It is called once by New and
	// then for each signature, and its result is never kept. Without it the rail
	// serves only as an [escrow.Observer].
	Key func() (string, error)

	// RepriceAfter is how long a transaction may wait for a block before it is
	// replaced by a dearer one on the same nonce. The default is 3 minutes.
	RepriceAfter time.Duration
	// MaxGasPrice is the most that is ever offered, in wei. The default is 1,000 gwei.
	MaxGasPrice uint64
	// MaxGas bounds what a payee's code can make a transfer cost. The default is
	// 200,000.
	MaxGas uint64
	// HTTPClient defaults to a client of the rail's own.
	HTTPClient *http.Client
}

// Rail is an [escrow.Rail]. A transfer's id is its transaction's hash, followed
// for a token by ":" and the log's place in that transaction, from 0.
type Rail struct {
	cfg           Config
	node          *jsonrpc.Client
	assets        assets
	confirmations uint64
	handle        string
}

var _ escrow.Rail = (*Rail)(nil)

// New returns a rail. It makes no request: the node's chain id is checked
// whenever the rail reads the chain's head.
func New(cfg Config) (*Rail, error) {
	if err := cfg.Allowlist.validate(); err != nil {
		return nil, ErrBadAllowlist.WithCause(err)
	}
	at := slices.IndexFunc(cfg.Allowlist.Chains, func(c Chain) bool { return c.ID == cfg.ChainID })
	if at < 0 {
		return nil, ErrChainNotAllowed.WithCause(fmt.Errorf("chain %d", cfg.ChainID))
	}
	cfg.RepriceAfter = cmp.Or(cfg.RepriceAfter, 3*time.Minute)
	cfg.MaxGasPrice = cmp.Or(cfg.MaxGasPrice, 1000e9)
	cfg.MaxGas = cmp.Or(cfg.MaxGas, 200_000)

	chain := cfg.Allowlist.Chains[at]
	r := &Rail{cfg: cfg, confirmations: chain.Confirmations}
	var err error
	if r.assets, err = chain.index(); err != nil {
		return nil, err
	}
	if cfg.Key != nil {
		if _, r.handle, err = r.loadKey(); err != nil {
			return nil, err
		}
	}
	if r.node, err = jsonrpc.New(cfg.URL, cfg.HTTPClient); err != nil {
		return nil, err
	}
	return r, nil
}

// Close releases idle connections.
func (r *Rail) Close() error {
	r.node.Close()
	return nil
}

// Network returns a chain's name in terms and receipts: "eip155:<chain id>".
func Network(chainID uint64) string { return "eip155:" + strconv.FormatUint(chainID, 10) }

// Network returns the [Network] of the rail's chain.
func (r *Rail) Network() string { return Network(r.cfg.ChainID) }

// Handle returns the key's address in lower case, or "" if there is no key.
func (r *Rail) Handle() string { return r.handle }

// ParseHandle is [ParseAddress], and fails with [escrow.ErrBadHandle].
func (r *Rail) ParseHandle(text string) (string, error) {
	address, err := ParseAddress(text)
	if err != nil {
		return "", escrow.ErrBadHandle.WithCause(err)
	}
	return address, nil
}

// ParseAddress reads an address into lower case. One in mixed case must have the
// right EIP-55 checksum.
func ParseAddress(text string) (string, error) {
	text = strings.TrimSpace(text)
	address := common.HexToAddress(text)
	if !common.IsHexAddress(text) || address == (common.Address{}) {
		// The text is not repeated: it may be a private key in the wrong place.
		return "", fmt.Errorf("an address is 0x and 40 hex digits, not all zero; got %d characters", len(text))
	}
	digits := text[len(text)-2*common.AddressLength:]
	if digits != strings.ToLower(digits) && digits != strings.ToUpper(digits) && digits != address.Hex()[2:] {
		return "", fmt.Errorf("%s fails its checksum, so it has a typing mistake", text)
	}
	return spell(address), nil
}

func spell(address common.Address) string { return fmt.Sprintf("%#x", address[:]) }

// ParseAsset reads an allowed asset's symbol or contract, or [Native].
func (r *Rail) ParseAsset(text string) (string, error) {
	asset := r.assets.byName[fold(text)]
	if asset == "" {
		return "", escrow.ErrBadAsset.WithCause(fmt.Errorf("%.60q on %s", text, r.Network()))
	}
	return asset, nil
}

// Fee returns the asset's fee in the allowlist.
func (r *Rail) Fee(asset string, amount escrow.Amount) (escrow.Amount, error) {
	fee, allowed := r.assets.fees[asset]
	if !allowed {
		return fee, escrow.ErrBadAsset.WithCause(fmt.Errorf("%.60q on %s", asset, r.Network()))
	}
	if amount.Cmp(escrow.AmountOf(new(big.Int).Lsh(big.NewInt(1), 256))) >= 0 {
		return fee, escrow.ErrBadAmount.WithCause(errors.New("a chain counts only to 2^256 - 1"))
	}
	return fee, nil
}

// Head returns the number of the newest block.
func (r *Rail) Head(ctx context.Context) (uint64, error) {
	chainID, err := r.number(ctx, "eth_chainId")
	if err != nil {
		return 0, err
	}
	if chainID != r.cfg.ChainID {
		return 0, ErrWrongChain.WithCause(fmt.Errorf("the node serves chain %d, not %d", chainID, r.cfg.ChainID))
	}
	return r.number(ctx, "eth_blockNumber")
}

// final returns the newest block that has enough confirmations.
func (r *Rail) final(ctx context.Context) (uint64, error) {
	head, err := r.Head(ctx)
	return head - min(head, r.confirmations-1), err
}
