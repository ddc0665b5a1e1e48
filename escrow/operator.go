package escrow

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pillar-go/pillar/escrow/internal/journal"
	"github.com/pillar-go/pillar/keychain"
)

// Report lists all that an escrow's journal holds, without the keys.
type Report struct {
	Escrow keychain.UUAID `json:"escrow"`
	Rail   string         `json:"rail"`
	Handle string         `json:"handle"`
	// Trades are in order of expiry, and Deposits in order of arrival.
	Trades   []Trade   `json:"trades"`
	Deposits []Deposit `json:"deposits"`
}

// ReadReport reads the journal at path, which a running service may have open.
func ReadReport(path string) (Report, error) {
	b := newBook()
	if err := journal.Read(path, b.apply); err != nil || b.header == nil {
		return Report{}, err
	}
	return b.report(), nil
}

// Report lists the service's trades and deposits.
func (s *Service) Report() Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.book.report()
}

func (b *book) report() Report {
	r := Report{
		Escrow: b.header.Owner, Rail: b.header.Rail, Handle: b.header.Handle,
		Trades: make([]Trade, 0, len(b.trades)), Deposits: make([]Deposit, len(b.deposits)),
	}
	for _, t := range slices.SortedFunc(maps.Values(b.trades), func(a, b *trade) int {
		return cmp.Or(a.Expires.Compare(b.Expires), slices.Compare(a.id[:], b.id[:]))
	}) {
		r.Trades = append(r.Trades, Trade{ID: t.id, State: t.state, Terms: t.Terms})
	}
	for _, d := range b.deposits {
		r.Deposits[d.number] = d.Deposit
		if d.Outgoing != nil {
			r.Deposits[d.number].Outgoing = new(*d.Outgoing)
		}
	}
	return r
}

// Stats is a snapshot of a service for metrics. Taking one does not read the
// trades that are over.
type Stats struct {
	Trades   map[TradeState]int   `json:"trades"`
	Deposits map[DepositState]int `json:"deposits"`
	// NeedOperator counts the deposits that are held or have stalled.
	NeedOperator int `json:"needOperator"`
	// Untold counts the trades with news that is not yet in the outbox.
	Untold int `json:"untold"`
	// Position is how far the rail has been scanned.
	Position uint64 `json:"position"`
	// ReconciledAt is when a pass over the rail last succeeded. RailErrors counts
	// those that failed, and Refusals the refused messages by code, since the start.
	ReconciledAt time.Time        `json:"reconciledAt,omitzero"`
	RailErrors   int64            `json:"railErrors"`
	Refusals     map[string]int64 `json:"refusals"`
}

// Stats returns a snapshot.
func (s *Service) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := Stats{
		Trades: maps.Clone(s.book.tradeCount), Deposits: maps.Clone(s.book.depositCount),
		NeedOperator: s.book.depositCount[DepositHeld], Untold: len(s.book.untold), Position: s.scanned,
		ReconciledAt: s.reconciledAt, RailErrors: s.railErrors, Refusals: s.refusals.Counts(),
	}
	for _, d := range s.book.moving {
		if d.NeedsOperator() {
			stats.NeedOperator++
		}
	}
	return stats
}

// Action is what an operator does with a deposit.
type Action string

const (
	// ActionRefund returns a held deposit, or one whose payout has no transfer out,
	// to its sender. The fee is taken off unless that would leave nothing.
	ActionRefund Action = "refund"
	// ActionKeep closes a held deposit, or a refund that has stalled, and sends
	// nothing: it was the operator's own, or has been returned by hand.
	ActionKeep Action = "keep"
	// ActionSent names the transfer that made a stalled payout or refund.
	ActionSent Action = "sent"
	// ActionNotSent vouches that a transfer whose outcome is unknown did not pay and
	// never will. It is then made again, so a mistake here pays twice.
	ActionNotSent Action = "not-sent"
)

// Decision is an operator's word on one deposit.
type Decision struct {
	// Deposit is the id of the transfer that brought the money.
	Deposit string
	Action  Action
	// Transfer is the id of the outgoing transfer, for [ActionSent].
	Transfer string
}

// Settle journals a decision, which the next [Service.Reconcile] carries out. It
// asks the rail first, and never overrules what the rail knows.
func (s *Service) Settle(ctx context.Context, decision Decision) error {
	return s.inTurn(ctx, func(ctx context.Context) error {
		s.mu.Lock()
		d := s.book.deposits[decision.Deposit]
		s.mu.Unlock()
		if d == nil {
			return because(ErrCannotSettle, "there is no deposit %.100q", decision.Deposit)
		}
		if err := s.requireNothingInFlight(ctx, d); err != nil {
			return err
		}
		e, err := s.eventFor(ctx, d, decision)
		if err != nil {
			return err
		}
		s.mu.Lock()
		err = s.record(e)
		s.mu.Unlock()
		if err != nil {
			return because(ErrCannotSettle, "the deposit is %s: %w", d.State, err)
		}
		s.wake(wakeRail)
		return s.journal.Sync()
	})
}

func (s *Service) requireNothingInFlight(ctx context.Context, d *deposit) error {
	if d.ticket == nil {
		return nil
	}
	outcome, err := s.rail.Resolve(ctx, *d.ticket)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.vet(outcome).Progress != Unknown {
		return because(ErrCannotSettle, "the rail is still following this deposit's transfer; let the service run")
	}
	return err
}

func (s *Service) eventFor(ctx context.Context, d *deposit, decision Decision) (event, error) {
	e := event{Deposit: decision.Deposit, Note: "by the operator"}
	switch decision.Action {
	case ActionRefund:
		e.Type, e.Refund = eventReturned, cmp.Or(s.refundOf(d.Transfer), d.Transfer.Amount)
	case ActionKeep:
		e.Type = eventKept
	case ActionNotSent:
		e.Type = eventVoided
	case ActionSent:
		if !d.State.moving() {
			return e, because(ErrCannotSettle, "the deposit is %s, and no transfer is due", d.State)
		}
		want := d.order.From(s.rail.Handle())
		check := CheckTransfer(ctx, s.rail, decision.Transfer, want)
		if check.Finding == Unknowable {
			check.Transfer = Transfer{ID: decision.Transfer, Movement: want, Time: time.Now().UTC()}
		} else if check.Finding != Matches {
			return e, because(ErrCannotSettle, "transfer %.100q is not %s to %s: %s", decision.Transfer, want.Amount, want.To, check.Reason)
		}
		e.Type, e.Transfer = eventSent, &check.Transfer
	default:
		return e, because(ErrCannotSettle, "%.20q is not refund, keep, sent or not-sent", decision.Action)
	}
	return e, nil
}
