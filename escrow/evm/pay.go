package evm

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/rlp"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm/internal/jsonrpc"
)

const (
	// maxOpen is how many transactions of one account a node commonly keeps.
	maxOpen        = 64
	dynamicFeeType = 2
	plainGas       = 21_000
)

var transferSelector = crypto.Keccak256([]byte("transfer(address,uint256)"))[:4]

// attempt is a ticket's data: every transaction that was signed for one nonce.
type attempt struct {
	Nonce uint64 `json:"nonce"`
	// After is a block that was final before the nonce was chosen.
	After uint64 `json:"after"`
	Gas   uint64 `json:"gas"`
	price
	SignedAt time.Time `json:"signedAt"`
	// Raw is the newest transaction, whose hash is the last of Hashes.
	Raw    hexutil.Bytes `json:"raw"`
	Hashes []common.Hash `json:"hashes"`
}

// price is an EIP-1559 bid, in wei.
type price struct {
	Tip uint64 `json:"tip"`
	Cap uint64 `json:"cap"`
}

func readAttempt(ticket escrow.Ticket) (a attempt, err error) {
	if err = json.Unmarshal(ticket.Data, &a); err == nil && len(a.Hashes) == 0 {
		err = errors.New("the ticket holds no transaction")
	}
	return a, err
}

func noncesOf(tickets []escrow.Ticket) (nonces []uint64, err error) {
	for _, ticket := range tickets {
		a, err := readAttempt(ticket)
		if err != nil {
			return nil, err
		}
		nonces = append(nonces, a.Nonce)
	}
	return nonces, nil
}

type call struct {
	From  string        `json:"from"`
	To    string        `json:"to"`
	Value *hexutil.Big  `json:"value"`
	Data  hexutil.Bytes `json:"data,omitzero"`
}

func (r *Rail) callFor(order escrow.Order) call {
	if order.Asset == Native {
		return call{From: r.handle, To: order.To, Value: (*hexutil.Big)(order.Amount.Big())}
	}
	to, amount := common.HexToHash(order.To), common.BigToHash(order.Amount.Big())
	return call{From: r.handle, To: order.Asset, Value: new(hexutil.Big), Data: slices.Concat(transferSelector, to[:], amount[:])}
}

// Prepare signs a transaction on the next nonce that neither the chain nor an
// open ticket has taken. It is busy while 64 are open.
func (r *Rail) Prepare(ctx context.Context, order escrow.Order, open []escrow.Ticket) (_ escrow.Ticket, err error) {
	if len(open) >= maxOpen {
		return escrow.Ticket{}, escrow.ErrRailBusy
	}
	if _, err := r.Fee(order.Asset, order.Amount); err != nil {
		return escrow.Ticket{}, err
	}
	if to, _ := ParseAddress(order.To); to != order.To || order.Amount.IsZero() || slices.Contains(r.assets.tokens, to) {
		return escrow.Ticket{}, escrow.ErrRejected.WithCause(errors.New("a transfer needs an amount, and a payee that is not a token's contract"))
	}
	var a attempt
	if a.After, err = r.final(ctx); err != nil {
		return escrow.Ticket{}, err
	}
	if a.Gas, err = r.estimate(ctx, order); err != nil {
		// Some nodes word a lack of coin as a failed call. It is no fault of the payee's.
		return escrow.Ticket{}, cmp.Or(r.afford(ctx, order, a), err)
	}
	if a.price, err = r.goingPrice(ctx); err != nil {
		return escrow.Ticket{}, err
	}
	if a.Nonce, err = r.number(ctx, "eth_getTransactionCount", r.handle, "pending"); err != nil {
		return escrow.Ticket{}, err
	}
	taken, err := noncesOf(open)
	if err != nil {
		return escrow.Ticket{}, err
	}
	for _, nonce := range taken {
		a.Nonce = max(a.Nonce, nonce+1)
	}
	if err := r.afford(ctx, order, a); err != nil {
		return escrow.Ticket{}, err
	}
	return r.signTicket(order, a)
}

func (r *Rail) estimate(ctx context.Context, order escrow.Order) (uint64, error) {
	gas, err := r.number(ctx, "eth_estimateGas", r.callFor(order))
	if refused, ok := errors.AsType[*jsonrpc.Error](err); ok && refused.ExecutionFailed() {
		return 0, escrow.ErrRejected.WithCause(err)
	}
	if gas > r.cfg.MaxGas {
		return 0, escrow.ErrRejected.WithCause(fmt.Errorf("it needs %d gas, and the limit is %d", gas, r.cfg.MaxGas))
	}
	if gas == plainGas {
		return gas, err
	}
	// By the time it runs, a transfer may have to fill a storage slot that is empty.
	return min(gas+gas/4+20_000, r.cfg.MaxGas), err
}

// afford keeps a transaction that no node would take from holding up later nonces.
func (r *Rail) afford(ctx context.Context, order escrow.Order, a attempt) error {
	held, err := fetch[hexutil.Big](ctx, r, "eth_getBalance", r.handle, "latest")
	if err != nil {
		return err
	}
	cost := new(big.Int).Mul(new(big.Int).SetUint64(a.Gas), new(big.Int).SetUint64(a.Cap))
	if cost.Add(cost, r.callFor(order).Value.ToInt()); held.ToInt().Cmp(cost) < 0 {
		return fmt.Errorf("%s holds %s wei and needs %s with the gas; add coin to it", r.handle, held.ToInt(), cost)
	}
	return nil
}

func (r *Rail) goingPrice(ctx context.Context) (price, error) {
	latest, err := fetch[header](ctx, r, "eth_getBlockByNumber", "latest", false)
	if err != nil {
		return price{}, err
	}
	if latest.BaseFee == nil {
		return price{}, errors.New("this chain has no EIP-1559 fees, which the rail needs")
	}
	tip, err := r.number(ctx, "eth_maxPriorityFeePerGas")
	limit := r.cfg.MaxGasPrice
	tip = min(tip, limit)
	return price{Tip: tip, Cap: min(2*min(uint64(*latest.BaseFee), limit)+tip, limit)}, err
}

// signTicket adds a type 2 transaction at the attempt's price.
func (r *Rail) signTicket(order escrow.Order, a attempt) (escrow.Ticket, error) {
	c := r.callFor(order)
	noAccessList := []any{}
	fields := []any{r.cfg.ChainID, a.Nonce, a.Tip, a.Cap, a.Gas, common.HexToAddress(c.To), c.Value.ToInt(), []byte(c.Data), noAccessList}
	unsigned, err := rlp.EncodeToBytes(fields)
	if err != nil {
		return escrow.Ticket{}, err
	}
	signature, err := r.sign(crypto.Keccak256([]byte{dynamicFeeType}, unsigned))
	if err != nil {
		return escrow.Ticket{}, err
	}
	signed, err := rlp.EncodeToBytes(append(fields,
		signature[crypto.RecoveryIDOffset], new(big.Int).SetBytes(signature[:32]), new(big.Int).SetBytes(signature[32:64])))
	if err != nil {
		return escrow.Ticket{}, err
	}
	a.Raw, a.SignedAt = append([]byte{dynamicFeeType}, signed...), time.Now().UTC()
	a.Hashes = append(a.Hashes, crypto.Keccak256Hash(a.Raw))
	data, err := json.Marshal(a)
	return escrow.Ticket{Order: order, Data: data}, err
}

// Send broadcasts the ticket's newest transaction. An error never means that it
// has failed: another node may yet mine it.
func (r *Rail) Send(ctx context.Context, ticket escrow.Ticket) error {
	a, err := readAttempt(ticket)
	if err != nil {
		return err
	}
	return r.node.Call(ctx, nil, "eth_sendRawTransaction", a.Raw)
}
