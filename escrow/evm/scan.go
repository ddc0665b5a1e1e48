package evm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"golang.org/x/sync/errgroup"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm/internal/jsonrpc"
)

const (
	scanBlocks    = 100
	parallelCalls = 8
	// maxFilterContracts is the most that geth takes in one query for logs.
	maxFilterContracts = 1000
)

// Scan reads up to 100 final blocks. It sees coin that is sent straight from an
// account, and not coin that a contract passes on.
func (r *Rail) Scan(ctx context.Context, after uint64) (transfers []escrow.Transfer, next uint64, err error) {
	final, err := r.final(ctx)
	if err != nil || final <= after {
		return nil, after, err
	}
	hashes, next, err := r.candidates(ctx, after, min(final, after+scanBlocks))
	if err != nil {
		return nil, after, err
	}
	found, err := parallel(ctx, len(hashes), func(ctx context.Context, i int) (*mined, error) {
		m, err := r.find(ctx, hashes[i], next)
		if err == nil && (m == nil || !m.final) {
			err = fmt.Errorf("the node has lost transaction %s; it may be behind", hashes[i])
		}
		return m, err
	})
	if err != nil {
		return nil, after, err
	}
	slices.SortFunc(found, func(a, b *mined) int { return cmp.Or(cmp.Compare(a.block, b.block), cmp.Compare(a.index, b.index)) })
	for _, m := range found {
		for _, transfer := range m.transfers {
			if _, allowed := r.assets.fees[transfer.Asset]; allowed && (transfer.To == r.handle) != (transfer.From == r.handle) {
				transfers = append(transfers, transfer)
			}
		}
	}
	return transfers, next, nil
}

// candidates returns the transactions in (after, next] that may have moved the
// handle's money, where next is last or as near to it as the node allows.
func (r *Rail) candidates(ctx context.Context, after, last uint64) (hashes []common.Hash, next uint64, err error) {
	for next = last; ; next = after + (next-after)/2 {
		if hashes, err = r.tokenCandidates(ctx, after, next); err == nil {
			break
		}
		// Hosted nodes bound the blocks or the logs of one query, each in its own words.
		if _, refused := errors.AsType[*jsonrpc.Error](err); !refused || next == after+1 {
			return nil, after, err
		}
	}
	if _, allowed := r.assets.fees[Native]; allowed {
		own := common.HexToAddress(r.handle)
		blocks, err := parallel(ctx, int(next-after), func(ctx context.Context, i int) ([]transaction, error) {
			b, err := r.block(ctx, after+1+uint64(i))
			return slices.DeleteFunc(b.Transactions, func(tx transaction) bool { return tx.To != own && tx.From != own }), err
		})
		if err != nil {
			return nil, after, err
		}
		for _, tx := range slices.Concat(blocks...) {
			hashes = append(hashes, tx.Hash)
		}
	}
	slices.SortFunc(hashes, common.Hash.Cmp)
	return slices.Compact(hashes), next, nil
}

type logFilter struct {
	From      hexutil.Uint64 `json:"fromBlock"`
	To        hexutil.Uint64 `json:"toBlock"`
	Contracts []string       `json:"address"`
	Topics    []*common.Hash `json:"topics"`
}

func (r *Rail) tokenCandidates(ctx context.Context, after, last uint64) (hashes []common.Hash, err error) {
	own := new(common.HexToHash(r.handle))
	asPayer, asPayee := []*common.Hash{&transferTopic, own}, []*common.Hash{&transferTopic, nil, own}
	for tokens := range slices.Chunk(r.assets.tokens, maxFilterContracts) {
		for _, topics := range [][]*common.Hash{asPayer, asPayee} {
			logs, err := fetch[[]log](ctx, r, "eth_getLogs", logFilter{hexutil.Uint64(after + 1), hexutil.Uint64(last), tokens, topics})
			if err != nil {
				return nil, err
			}
			for _, entry := range logs {
				hashes = append(hashes, entry.Transaction)
			}
		}
	}
	return hashes, nil
}

func parallel[T any](ctx context.Context, n int, get func(context.Context, int) (T, error)) ([]T, error) {
	results := make([]T, n)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCalls)
	for i := range n {
		group.Go(func() (err error) {
			results[i], err = get(ctx, i)
			return err
		})
	}
	return results, group.Wait()
}

// Lookup takes a transfer's id, or a transaction's hash for all its transfers. It
// cannot know about coin that a contract may have passed on.
func (r *Rail) Lookup(ctx context.Context, id string, want escrow.Movement) ([]escrow.Transfer, error) {
	id = fold(id)
	hashText, _, oneLog := strings.Cut(id, ":")
	var hash common.Hash
	if hash.UnmarshalText([]byte(hashText)) != nil {
		return nil, nil // No transaction has such a hash.
	}
	final, err := r.final(ctx)
	if err != nil {
		return nil, err
	}
	m, err := r.find(ctx, hash, final)
	switch {
	case err != nil:
		return nil, err
	case m == nil || !m.final:
		return nil, escrow.ErrNotFinal
	case oneLog:
		return slices.DeleteFunc(m.transfers, func(t escrow.Transfer) bool { return t.ID != id }), nil
	}
	if hidden, err := r.mayHide(ctx, m, want); err != nil {
		return nil, err
	} else if hidden {
		return nil, escrow.ErrCannotKnow.WithCause(errors.New("the transaction ran a contract, and coin that a contract moves leaves no log"))
	}
	return m.transfers, nil
}

// mayHide reports whether m may have made a movement that its transfers do not show.
func (r *Rail) mayHide(ctx context.Context, m *mined, want escrow.Movement) (bool, error) {
	if _, shown := m.made(want); shown || !m.succeeded || want.Asset != Native {
		return false, nil
	}
	if len(m.Input) > 0 {
		return true, nil
	}
	code, err := fetch[hexutil.Bytes](ctx, r, "eth_getCode", m.To, "latest")
	return len(code) > 0, err
}

func (m *mined) made(want escrow.Movement) (escrow.Transfer, bool) {
	at := slices.IndexFunc(m.transfers, func(t escrow.Transfer) bool { return t.Movement == want })
	if at < 0 {
		return escrow.Transfer{}, false
	}
	return m.transfers[at], true
}
