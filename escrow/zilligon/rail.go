// Package zilligon is an escrow rail over a custodial wallet that counts in
// whole Gons and charges the sender a tip fee.
//
// Zilligon's HTTP routes are not public, so this package has no client for them:
// implement [Wallet] on the one you were given. [Ledger] is a complete wallet in
// a SQLite file, for private credits and for trying things out.
package zilligon

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/pillar-go/pillar/escrow"
)

// Asset is the one asset of this rail.
const Asset = "gon"

const maxHandleSize = 64

// Wallet is one account at a provider.
type Wallet interface {
	// Transfer sends amount to another handle; the tip fee is charged on top. An
	// error that matches [escrow.ErrRejected] promises that nothing has moved or
	// will. After any other, it may have.
	Transfer(ctx context.Context, to string, amount escrow.Amount, memo string) error
	// Rows returns the account's next rows after the given number, in and out,
	// oldest first. It may stop early, but is empty only at the end. A row is
	// final, and none appears later with a lower number than one already shown.
	Rows(ctx context.Context, after uint64) ([]Row, error)
}

// Row is one transfer in a wallet's history.
type Row struct {
	// Number is above 0. In decimal it is the transfer's id.
	Number   uint64
	From, To string
	// Amount is what the payee got.
	Amount escrow.Amount
	Memo   string
	Time   time.Time
}

// Tip is the fee that a sender pays on top of each transfer.
type Tip struct {
	Flat escrow.Amount `json:"flat"`
	// BasisPoints are hundredths of a percent of the amount, rounded up.
	BasisPoints uint16 `json:"basisPoints"`
}

// On returns the fee for sending amount.
func (t Tip) On(amount escrow.Amount) escrow.Amount {
	share := new(big.Int).Mul(amount.Big(), big.NewInt(int64(t.BasisPoints)))
	share.Add(share, big.NewInt(9_999)).Quo(share, big.NewInt(10_000))
	return t.Flat.Add(escrow.AmountOf(share))
}

// Config describes a wallet.
type Config struct {
	Wallet Wallet
	// Network names the provider in terms and receipts. Required.
	Network string
	// Handle is the wallet's own account. Required.
	Handle string
	// Tip is what the provider charges. The default is nothing.
	Tip Tip
	// Synchronous promises that once Transfer has returned, or its process has
	// died, the rows show whether it paid. A transfer with no row is then sent
	// again. A wallet behind a network cannot promise this, and by default such a
	// transfer holds up the rail until its row appears or the operator settles it.
	Synchronous bool
}

// Rail is an [escrow.Rail]. A wallet may have no idempotency key, so the rail
// keeps one transfer in flight at a time and finds it again by its memo.
type Rail struct {
	cfg Config

	mu   sync.Mutex
	head uint64
}

var _ escrow.Rail = (*Rail)(nil)

// New returns the rail for a wallet.
func New(cfg Config) (*Rail, error) {
	if cfg.Wallet == nil || cfg.Network == "" {
		return nil, errors.New("zilligon: Config needs a Wallet and a Network")
	}
	var err error
	if cfg.Handle, err = parseHandle(cfg.Handle); err != nil {
		return nil, err
	}
	return &Rail{cfg: cfg}, nil
}

// Network returns the provider's name.
func (r *Rail) Network() string { return r.cfg.Network }

// Handle returns the wallet's own account.
func (r *Rail) Handle() string { return r.cfg.Handle }

// Prover returns nil: a buyer proves its handle by the memo of its transfer.
func (r *Rail) Prover() escrow.Prover { return nil }

// ParseHandle reads up to 64 letters, digits and "._-@:" into lower case.
func (r *Rail) ParseHandle(text string) (string, error) { return parseHandle(text) }

func parseHandle(text string) (string, error) {
	handle := strings.TrimSpace(text)
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@:"
	if handle == "" || len(handle) > maxHandleSize || strings.Trim(handle, allowed) != "" {
		return "", escrow.ErrBadHandle.WithCause(fmt.Errorf(`need 1 to 64 letters, digits or "._-@:", got %.80q`, text))
	}
	return strings.ToLower(handle), nil
}

// ParseAsset reads "gon", "gons" or nothing as [Asset].
func (r *Rail) ParseAsset(text string) (string, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "", Asset, "gons":
		return Asset, nil
	}
	return "", escrow.ErrBadAsset.WithCause(fmt.Errorf("this rail counts in %q, not %.40q", Asset, text))
}

// Fee returns the tip fee.
func (r *Rail) Fee(asset string, amount escrow.Amount) (escrow.Amount, error) {
	_, err := r.ParseAsset(asset)
	return r.cfg.Tip.On(amount), err
}

// Head returns the number of the wallet's newest row.
func (r *Rail) Head(ctx context.Context) (uint64, error) {
	r.mu.Lock()
	head := r.head
	r.mu.Unlock()
	for {
		page, err := r.page(ctx, head)
		if err != nil || len(page) == 0 {
			return head, err
		}
		head = page[len(page)-1].Position
	}
}

// page returns the next rows as transfers, and notes the newest.
func (r *Rail) page(ctx context.Context, after uint64) ([]escrow.Transfer, error) {
	rows, err := r.cfg.Wallet.Rows(ctx, after)
	if err != nil {
		return nil, err
	}
	transfers := make([]escrow.Transfer, len(rows))
	for i, row := range rows {
		if row.Number <= after {
			return nil, fmt.Errorf("zilligon: the wallet listed row %d after row %d", row.Number, after)
		}
		after = row.Number
		transfers[i] = escrow.Transfer{
			ID:   strconv.FormatUint(row.Number, 10),
			From: strings.ToLower(row.From), To: strings.ToLower(row.To), Asset: Asset, Amount: row.Amount,
			Memo: strings.ToValidUTF8(strings.TrimSpace(row.Memo), "?"), Position: row.Number, Time: row.Time.UTC(),
		}
	}
	if len(rows) > 0 {
		r.mu.Lock()
		r.head = max(r.head, after)
		r.mu.Unlock()
	}
	return transfers, nil
}

// Scan returns the next page of rows.
func (r *Rail) Scan(ctx context.Context, after uint64) (transfers []escrow.Transfer, next uint64, err error) {
	page, err := r.page(ctx, after)
	for _, transfer := range page {
		after = transfer.Position
		if (transfer.To == r.cfg.Handle) != (transfer.From == r.cfg.Handle) {
			transfers = append(transfers, transfer)
		}
	}
	return transfers, after, err
}

// Pending returns false: a wallet shows only what is final.
func (r *Rail) Pending(context.Context, []escrow.Ticket) (bool, error) { return false, nil }

// Lookup finds one of the wallet's own rows. It cannot know about a transfer
// between two other handles.
func (r *Rail) Lookup(ctx context.Context, id string, want escrow.Movement) ([]escrow.Transfer, error) {
	if want.From != r.cfg.Handle && want.To != r.cfg.Handle {
		return nil, escrow.ErrCannotKnow.WithCause(fmt.Errorf("this wallet sees only the transfers of %s", r.cfg.Handle))
	}
	number, _ := strconv.ParseUint(id, 10, 63)
	if number == 0 || strconv.FormatUint(number, 10) != id {
		return nil, nil // No row has such an id.
	}
	page, err := r.page(ctx, number-1)
	switch {
	case err != nil:
		return nil, err
	case len(page) == 0:
		return nil, escrow.ErrNotFinal
	case page[0].Position != number:
		return nil, nil
	}
	return page[:1], nil
}

// mark is a ticket's data: its row, if there is one, comes after this.
type mark struct {
	After uint64 `json:"after,string"`
}

// Prepare notes where the wallet's rows end. It is busy while a ticket is open.
func (r *Rail) Prepare(ctx context.Context, order escrow.Order, open []escrow.Ticket) (escrow.Ticket, error) {
	if len(open) > 0 {
		return escrow.Ticket{}, escrow.ErrRailBusy
	}
	head, err := r.Head(ctx)
	if err != nil {
		return escrow.Ticket{}, err
	}
	data, err := json.Marshal(mark{After: head})
	return escrow.Ticket{Order: order, Data: data}, err
}

// Send makes the wallet's transfer.
func (r *Rail) Send(ctx context.Context, ticket escrow.Ticket) error {
	return r.cfg.Wallet.Transfer(ctx, ticket.Order.To, ticket.Order.Amount, ticket.Order.Memo)
}

// Resolve looks for the ticket's row.
func (r *Rail) Resolve(ctx context.Context, ticket escrow.Ticket) (escrow.Outcome, error) {
	var at mark
	if err := json.Unmarshal(ticket.Data, &at); err != nil {
		return escrow.Outcome{}, err
	}
	for {
		page, err := r.page(ctx, at.After)
		if err != nil {
			return escrow.Outcome{}, err
		}
		if len(page) == 0 {
			break
		}
		for _, row := range page {
			at.After = row.Position
			if row.From != r.cfg.Handle || row.Memo != ticket.Order.Memo {
				continue
			}
			if row.Movement != ticket.Order.SentBy(r.cfg.Handle) {
				return escrow.Outcome{Progress: escrow.Unknown, Reason: "row " + row.ID + " has this transfer's memo, but another payee or amount"}, nil
			}
			return escrow.Outcome{Progress: escrow.Done, Transfer: row}, nil
		}
	}
	if r.cfg.Synchronous {
		return escrow.Outcome{Progress: escrow.Unsent}, nil
	}
	return escrow.Outcome{Progress: escrow.Unknown, Reason: "the wallet shows no row for this transfer, but may still make it"}, nil
}
