package escrow

import (
	"cmp"
	"context"
	"time"
)

// Action is what an operator does with a deposit.
type Action string

const (
	// ActionRefund returns a held deposit, or one whose payout has no transfer out,
	// to its sender. The fee is taken off unless that would leave nothing.
	ActionRefund Action = "refund"
	// ActionKeep closes a held deposit and sends nothing: it was the operator's own,
	// or has been returned by hand.
	ActionKeep Action = "keep"
	// ActionWriteOff gives up on a payout or a refund that has stalled, such as one
	// of which a token kept a part. Nothing more is sent and the key is never
	// released, so the operator squares it with the parties by hand.
	ActionWriteOff Action = "write-off"
	// ActionSent names the transfer that made a stalled payout or refund.
	ActionSent Action = "sent"
	// ActionNotSent vouches that no transfer has made a stalled payout or refund, or
	// ever will. It is then made anew, so a mistake here pays twice.
	ActionNotSent Action = "not-sent"
	// ActionFind takes in a transfer that the scan has passed over, as it can when a
	// node leaves out a log. The transfer is looked up on the rail, and then pays or
	// is refunded like any other.
	ActionFind Action = "find"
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
		if decision.Action == ActionFind {
			return s.find(ctx, decision.Deposit)
		}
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

func (s *Service) find(ctx context.Context, id string) error {
	own := s.rail.Handle()
	transfers, err := s.rail.Lookup(ctx, id, Movement{To: own})
	if err != nil {
		return err
	}
	s.mu.Lock()
	known := len(s.book.deposits)
	for _, in := range transfers {
		if _, feeErr := s.rail.Fee(in.Asset, in.Amount); feeErr == nil && in.To == own && in.From != own && in.Position > s.book.start {
			err = cmp.Or(err, s.notice(in))
		}
	}
	if len(s.book.deposits) == known && err == nil {
		err = because(ErrCannotSettle, "%.100q is listed already, is older than the journal, or paid %s no allowed asset", id, own)
	}
	s.mu.Unlock()
	s.wake(wakeRail)
	return cmp.Or(s.journal.Sync(), err)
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

func (s *Service) eventFor(ctx context.Context, d *deposit, decision Decision) (e event, err error) {
	e = event{Deposit: decision.Deposit, Note: "by the operator"}
	switch decision.Action {
	case ActionRefund:
		e.Type, e.Refund = eventReturned, cmp.Or(s.refundOf(d.Transfer), d.Transfer.Amount)
		e.Position, err = s.rail.Head(ctx)
	case ActionKeep:
		e.Type = eventKept
	case ActionWriteOff:
		e.Type = eventDropped
	case ActionNotSent:
		e.Type = eventVoided
		e.Position, err = s.rail.Head(ctx)
	case ActionSent:
		if !d.State.moving() {
			return e, because(ErrCannotSettle, "the deposit is %s, and no transfer is due", d.State)
		}
		want := d.order.SentBy(s.rail.Handle())
		check := CheckTransfer(ctx, s.rail, decision.Transfer, want)
		if check.Finding == Unknowable {
			check.Transfer = Transfer{ID: decision.Transfer, Movement: want, Time: time.Now().UTC()}
		} else if check.Finding != Matches {
			return e, because(ErrCannotSettle, "transfer %.100q is not %s to %s: %s", decision.Transfer, want.Amount, want.To, check.Reason)
		} else if check.Transfer.Position <= d.Transfer.Position {
			return e, because(ErrCannotSettle, "transfer %.100q is no newer than the deposit", decision.Transfer)
		}
		e.Type, e.Transfer = eventSent, &check.Transfer
	default:
		return e, because(ErrCannotSettle, "%.20q is not refund, keep, sent, not-sent, write-off or find", decision.Action)
	}
	return e, err
}
