package escrow

import (
	"context"
	"encoding/json"
	"time"
)

// Observer is the read-only side of a rail. [CheckTransfer] needs no more.
type Observer interface {
	// Network names the rail in terms and receipts, as in "eip155:8453".
	Network() string
	// ParseHandle returns the one spelling of an account, or [ErrBadHandle].
	ParseHandle(text string) (string, error)
	// ParseAsset returns the one spelling of an asset, or [ErrBadAsset].
	ParseAsset(text string) (string, error)
	// Lookup returns all that finally moved under id, which is nothing if it
	// failed. It returns [ErrNotFinal] if that may still change, and
	// [ErrCannotKnow] if want may have moved where this rail cannot look.
	Lookup(ctx context.Context, id string, want Movement) ([]Transfer, error)
}

// Rail is one account on a payment network. It is safe for concurrent use, and
// remembers nothing about a payment that is not in its [Ticket].
//
// A payment takes three steps, so that a crash between any two is harmless:
// Prepare moves nothing, the caller journals the ticket and then calls Send, and
// Resolve says what became of it. Package railtest checks these promises.
type Rail interface {
	Observer
	// Handle is the rail's own account.
	Handle() string
	// Prover returns how an account's owner is proved, or nil if transfers carry
	// a memo instead.
	Prover() Prover
	// Fee is what the escrow keeps for sending amount. It never falls as amount
	// grows. An amount that the rail cannot carry is an error.
	Fee(asset string, amount Amount) (Amount, error)

	// Head returns the newest position, final or not. Any transfer made from now
	// on has a greater one.
	Head(ctx context.Context) (uint64, error)
	// Scan returns, in order, the final transfers between Handle and others, in and
	// out, with a position in (after, next]. When nothing more is final, next equals
	// after.
	Scan(ctx context.Context, after uint64) (transfers []Transfer, next uint64, err error)
	// Pending reports whether the network holds a transfer from Handle that has no
	// position yet, and is none of the open tickets. A rail that cannot tell says false.
	Pending(ctx context.Context, open []Ticket) (bool, error)

	// Prepare plans a payment that does not collide with the open ones, which are
	// all that have been journalled and have not ended. It may return
	// [ErrRailBusy] or [ErrRejected].
	Prepare(ctx context.Context, order Order, open []Ticket) (Ticket, error)
	// Send hands a journalled ticket to the network. It is called again only
	// after Resolve has said [Unsent]. [ErrRejected] promises that the ticket has
	// not paid and never will; after any other error, it may.
	Send(ctx context.Context, ticket Ticket) error
	// Resolve says what became of a ticket. It moves nothing.
	Resolve(ctx context.Context, ticket Ticket) (Outcome, error)
}

// Prover ties a handle to one trade with the handle's own key.
type Prover interface {
	// Prove signs, as the rail's own account, that it will pay for trade.
	Prove(ctx context.Context, trade Hash) (string, error)
	// Verify returns [ErrBadProof] unless handle made proof for trade.
	Verify(handle string, trade Hash, proof string) error
}

// Movement says who pays whom what.
type Movement struct {
	From   string `json:"from"`
	To     string `json:"to"`
	Asset  string `json:"asset"`
	Amount Amount `json:"amount"`
}

// Transfer is a movement that a rail has made final.
type Transfer struct {
	// ID is unique on the rail.
	ID string `json:"id"`
	Movement
	Memo string `json:"memo,omitzero"`
	// Position orders transfers: a block number, or a row number.
	Position uint64    `json:"position,string"`
	Time     time.Time `json:"time"`
}

// Order asks a rail for a payment from its own account.
type Order struct {
	To     string `json:"to"`
	Asset  string `json:"asset"`
	Amount Amount `json:"amount"`
	// Memo is the same for no two open orders. A rail without memos drops it.
	Memo string `json:"memo"`
}

// SentBy returns the movement that the order makes when handle sends it.
func (o Order) SentBy(handle string) Movement {
	return Movement{From: handle, To: o.To, Asset: o.Asset, Amount: o.Amount}
}

// Ticket is a prepared payment.
type Ticket struct {
	Order Order `json:"order"`
	// Data is the rail's own, such as a signed transaction. It holds no secret.
	Data json.RawMessage `json:"data"`
}

// Progress is how far a ticket has come.
type Progress int

const (
	// Unknown means that the rail cannot tell whether the ticket paid or will.
	Unknown Progress = iota
	// Unsent means that the ticket should be sent, and cannot pay twice if it is.
	Unsent
	// InFlight means that the network has the ticket, and it is not final.
	InFlight
	// Done means that the ticket has paid.
	Done
	// Failed means that the ticket has not paid and never will.
	Failed
)

// Outcome is what became of a ticket.
type Outcome struct {
	Progress Progress
	// Transfer is the payment, when it is [Done].
	Transfer Transfer
	// Replacement may come with [Unsent] or [InFlight]. It is journalled and sent
	// in the ticket's place; of the two, at most one can pay.
	Replacement *Ticket
	// Reason explains [Failed] and [Unknown], or an [InFlight] that is stuck.
	Reason string
}
