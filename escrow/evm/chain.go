package evm

import (
	"context"
	"fmt"
	"math/big"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/pillar-go/pillar/escrow"
)

var transferTopic = crypto.Keccak256Hash([]byte("Transfer(address,address,uint256)"))

// These hold only the members that the rail reads, so they fit every kind of
// transaction that a chain may add.
type (
	header struct {
		Hash    common.Hash     `json:"hash"`
		Number  hexutil.Uint64  `json:"number"`
		Time    hexutil.Uint64  `json:"timestamp"`
		BaseFee *hexutil.Uint64 `json:"baseFeePerGas"`
	}
	block struct {
		Transactions []transaction `json:"transactions"`
	}
	transaction struct {
		Hash  common.Hash    `json:"hash"`
		From  common.Address `json:"from"`
		To    common.Address `json:"to"`
		Nonce hexutil.Uint64 `json:"nonce"`
		Value hexutil.Big    `json:"value"`
		Input hexutil.Bytes  `json:"input"`
	}
	receipt struct {
		BlockHash common.Hash     `json:"blockHash"`
		Block     hexutil.Uint64  `json:"blockNumber"`
		Index     hexutil.Uint64  `json:"transactionIndex"`
		Status    *hexutil.Uint64 `json:"status"`
		Logs      []log           `json:"logs"`
	}
	log struct {
		Transaction common.Hash    `json:"transactionHash"`
		Contract    common.Address `json:"address"`
		Topics      []common.Hash  `json:"topics"`
		Data        hexutil.Bytes  `json:"data"`
	}
)

// fetch fails if the node has no such thing, where a call would give a zero value.
func fetch[T any](ctx context.Context, r *Rail, method string, params ...any) (result T, err error) {
	var found *T
	if err := r.node.Call(ctx, &found, method, params...); err != nil {
		return result, err
	}
	if found == nil {
		return result, fmt.Errorf("the node's %s found nothing; it may be behind", method)
	}
	return *found, nil
}

func (r *Rail) number(ctx context.Context, method string, params ...any) (uint64, error) {
	n, err := fetch[hexutil.Uint64](ctx, r, method, params...)
	return uint64(n), err
}

func (r *Rail) block(ctx context.Context, number uint64) (block, error) {
	return fetch[block](ctx, r, "eth_getBlockByNumber", hexutil.Uint64(number), true)
}

// mined is a transaction in a block.
type mined struct {
	transaction
	block, index     uint64
	final, succeeded bool
	// transfers is what it moved in the coin and in allowed tokens, if it is final.
	transfers []escrow.Transfer
}

// find returns nil for a transaction that is in no block.
func (r *Rail) find(ctx context.Context, hash common.Hash, final uint64) (*mined, error) {
	var result *receipt
	if err := r.node.Call(ctx, &result, "eth_getTransactionReceipt", hash); err != nil || result == nil {
		return nil, err
	}
	m := &mined{block: uint64(result.Block), index: uint64(result.Index)}
	if m.block > final || result.BlockHash == (common.Hash{}) {
		return m, nil
	}
	in, err := fetch[header](ctx, r, "eth_getBlockByNumber", result.Block, false)
	if err != nil || in.Hash != result.BlockHash { // The receipt may be from a block that was replaced.
		return nil, err
	}
	if m.transaction, err = fetch[transaction](ctx, r, "eth_getTransactionByHash", hash); err != nil {
		return nil, err
	}
	if result.Status == nil {
		return nil, fmt.Errorf("the receipt of %s has no status", hash)
	}
	m.final, m.succeeded = true, *result.Status == 1
	if !m.succeeded {
		return m, nil
	}

	add := func(id string, from, to common.Address, asset string, amount *big.Int) {
		if amount.Sign() > 0 {
			m.transfers = append(m.transfers, escrow.Transfer{
				ID: id, Position: m.block, Time: time.Unix(int64(in.Time), 0).UTC(),
				From: spell(from), To: spell(to), Asset: asset, Amount: escrow.AmountOf(amount),
			})
		}
	}
	add(hash.Hex(), m.From, m.To, Native, m.Value.ToInt())
	// A log's own index counts through the block, so it would give a transaction that
	// is mined again a second id.
	for place, entry := range result.Logs {
		token := spell(entry.Contract)
		if _, allowed := r.assets.fees[token]; allowed && entry.isTransfer() {
			from, to := common.BytesToAddress(entry.Topics[1][:]), common.BytesToAddress(entry.Topics[2][:])
			add(fmt.Sprintf("%s:%d", hash, place), from, to, token, new(big.Int).SetBytes(entry.Data))
		}
	}
	return m, nil
}

func (l *log) isTransfer() bool {
	return len(l.Topics) == 3 && l.Topics[0] == transferTopic && len(l.Data) == common.HashLength
}
