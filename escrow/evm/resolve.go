package evm

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/pillar-go/pillar/escrow"
)

// Resolve follows the ticket's nonce. A ticket has failed only once a final
// transaction, which the rail has read, spent that nonce and did not pay.
func (r *Rail) Resolve(ctx context.Context, ticket escrow.Ticket) (escrow.Outcome, error) {
	a, err := readAttempt(ticket)
	if err != nil {
		return escrow.Outcome{}, err
	}
	final, err := r.final(ctx)
	if err != nil {
		return escrow.Outcome{}, err
	}
	next, err := r.number(ctx, "eth_getTransactionCount", r.handle, "latest")
	if err != nil {
		return escrow.Outcome{}, err
	}
	if next <= a.Nonce {
		return r.unmined(ctx, ticket.Order, a, next == a.Nonce)
	}

	spender, err := r.spender(ctx, a, final)
	switch {
	case err != nil:
		return escrow.Outcome{}, err
	case spender == nil && time.Since(a.SignedAt) < r.cfg.RepriceAfter:
		// A node can count a nonce a moment before it shows the block.
		return escrow.Outcome{Progress: escrow.InFlight}, nil
	case spender == nil || spender.block <= a.After:
		return escrow.Outcome{Progress: escrow.Unknown, Reason: fmt.Sprintf("nonce %d is spent, but not in a block after %d", a.Nonce, a.After)}, nil
	case !spender.final:
		return escrow.Outcome{Progress: escrow.InFlight}, nil
	}
	return r.judge(ctx, spender, ticket.Order.SentBy(r.handle))
}

// Pending reports whether the node holds an unmined transaction of the account on a
// nonce that no open ticket has.
func (r *Rail) Pending(ctx context.Context, open []escrow.Ticket) (bool, error) {
	taken, err := noncesOf(open)
	if err != nil {
		return false, err
	}
	free, err := r.number(ctx, "eth_getTransactionCount", r.handle, "pending")
	if err != nil {
		return false, err
	}
	next, err := r.number(ctx, "eth_getTransactionCount", r.handle, "latest")
	for slices.Contains(taken, next) {
		next++
	}
	return next < free, err
}

// spender finds the transaction that has the attempt's nonce, which is spent.
func (r *Rail) spender(ctx context.Context, a attempt, final uint64) (*mined, error) {
	for _, hash := range slices.Backward(a.Hashes) {
		if m, err := r.find(ctx, hash, final); err != nil || m != nil {
			return m, err
		}
	}
	// Someone else has the key, or the node has no receipt yet.
	next, err := r.number(ctx, "eth_getTransactionCount", r.handle, hexutil.Uint64(final))
	if err != nil || next <= a.Nonce {
		return &mined{block: max(final, a.After) + 1}, err
	}
	for number := a.After + 1; number <= final; number++ {
		b, err := r.block(ctx, number)
		if err != nil {
			return nil, err
		}
		for _, tx := range b.Transactions {
			if spell(tx.From) != r.handle || uint64(tx.Nonce) < a.Nonce {
				continue
			}
			if uint64(tx.Nonce) > a.Nonce {
				return nil, nil // It was spent before these blocks.
			}
			m, err := r.find(ctx, tx.Hash, final)
			if err == nil && m == nil {
				err = fmt.Errorf("the node has no receipt for %s; it may be behind", tx.Hash)
			}
			return m, err
		}
	}
	return nil, nil
}

func (r *Rail) judge(ctx context.Context, m *mined, want escrow.Movement) (escrow.Outcome, error) {
	if transfer, paid := m.made(want); paid {
		return escrow.Outcome{Progress: escrow.Done, Transfer: transfer}, nil
	}
	hidden, err := r.mayHide(ctx, m, want)
	if err != nil {
		return escrow.Outcome{}, err
	}
	paidOtherwise := slices.ContainsFunc(m.transfers, func(t escrow.Transfer) bool { return t.To == want.To })
	_, readable := r.assets.fees[want.Asset]
	if hidden || paidOtherwise || m.succeeded && !readable {
		return escrow.Outcome{Progress: escrow.Unknown, Reason: fmt.Sprintf("transaction %s spent the nonce and may have paid in another way", m.Hash)}, nil
	}
	return escrow.Outcome{Progress: escrow.Failed, Reason: fmt.Sprintf("transaction %s spent the nonce and did not pay", m.Hash)}, nil
}

// unmined decides between waiting, sending again and bidding more. Only the
// transaction whose turn it is can be held back by its price.
func (r *Rail) unmined(ctx context.Context, order escrow.Order, a attempt, itsTurn bool) (escrow.Outcome, error) {
	var known *transaction
	if err := r.node.Call(ctx, &known, "eth_getTransactionByHash", a.Hashes[len(a.Hashes)-1]); err != nil {
		return escrow.Outcome{}, err
	}
	outcome := escrow.Outcome{Progress: escrow.InFlight}
	if known == nil {
		outcome.Progress = escrow.Unsent
	}
	if !itsTurn || time.Since(a.SignedAt) < r.cfg.RepriceAfter {
		return outcome, nil
	}
	going, err := r.goingPrice(ctx)
	if err != nil || known == nil && going.Tip <= a.Tip && going.Cap <= a.Cap {
		return outcome, err // It is not the price that keeps it from the node.
	}

	// A node takes a replacement only if both parts rise by a tenth.
	a.price = price{Tip: max(going.Tip, a.Tip+a.Tip/4+1), Cap: max(going.Cap, a.Cap+a.Cap/4+1)}
	if a.Cap > r.cfg.MaxGasPrice {
		outcome.Reason = fmt.Sprintf("nonce %d is stuck, and a higher bid would pass the limit of %d wei", a.Nonce, r.cfg.MaxGasPrice)
		return outcome, nil
	}
	replacement, err := r.signTicket(order, a)
	return escrow.Outcome{Progress: outcome.Progress, Replacement: &replacement}, err
}
