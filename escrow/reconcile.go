package escrow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pillar-go/pillar/internal/printable"
)

const (
	// checkpointGap is how far the scan runs ahead of the journal while nothing
	// arrives. Scanning a stretch again is harmless.
	checkpointGap = 256
	maxNoteSize   = 400
	// maxRefunds is how many of a trade's wrong payments go back unasked, and how many
	// refund receipts a status holds. A refund may cost more gas than its fee.
	maxRefunds = 4
)

// horizon says that every transfer made before a time has a position up to head.
type horizon struct {
	at   time.Time
	head uint64
}

// advance does all that the rail allows now. Its caller holds the turn.
func (s *Service) advance(ctx context.Context) error {
	err := s.markHorizon(ctx)
	if err == nil {
		err = s.scan(ctx)
	}
	if err == nil {
		err = s.expire()
	}
	if err == nil {
		err = s.payOut(ctx)
	}
	s.mu.Lock()
	if err == nil {
		s.reconciledAt = time.Now()
	} else if ctx.Err() == nil {
		s.railErrors++
	}
	s.mu.Unlock()
	return cmp.Or(s.journal.Sync(), err)
}

func (s *Service) markHorizon(ctx context.Context) error {
	now := time.Now()
	s.mu.Lock()
	due := now.After(s.nextExpiry)
	s.mu.Unlock()
	if !due || s.horizon != nil {
		return nil
	}
	head, err := s.rail.Head(ctx)
	if err == nil {
		s.horizon = &horizon{at: now, head: head}
	}
	return err
}

// expire ends the trades whose time is up, once the scan has seen every payment
// that could have been in time.
func (s *Service) expire() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.horizon == nil || s.scanned < s.horizon.head {
		return nil
	}
	s.nextExpiry = time.Now().Add(s.cfg.MaxLifetime)
	for _, t := range s.book.unpaid {
		if t.Expires.Before(s.horizon.at) {
			if err := s.record(event{Type: eventExpired, Trade: t.id}); err != nil {
				return err
			}
		} else if t.Expires.Before(s.nextExpiry) {
			s.nextExpiry = t.Expires
		}
	}
	s.horizon, s.caughtUp = nil, true
	return nil
}

func (s *Service) scan(ctx context.Context) error {
	for {
		transfers, next, err := s.rail.Scan(ctx, s.scanned)
		if err != nil || next <= s.scanned {
			return err
		}
		if err := s.receive(transfers, next); err != nil {
			return err
		}
	}
}

func (s *Service) receive(transfers []Transfer, next uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := len(s.book.deposits)
	for _, transfer := range transfers {
		if err := s.notice(transfer); err != nil {
			return err
		}
	}
	s.scanned = next
	if len(s.book.deposits) == known && next-s.book.position < checkpointGap {
		return nil
	}
	return s.record(event{Type: eventScanned, Position: next})
}

// notice records a transfer, in or out, if it is new. The caller holds mu.
func (s *Service) notice(transfer Transfer) error {
	if id := transfer.ID; s.book.deposits[id] != nil || s.book.outgoing[id] || s.book.unexplained[id] != nil {
		return nil
	}
	// Anyone can write a memo, and one that did not fit a line would stop the journal.
	transfer.Memo = printable.Cut(transfer.Memo, maxNoteSize)
	if transfer.From == s.rail.Handle() {
		return s.record(event{Type: eventSpent, Transfer: &transfer})
	}
	t, reason := s.book.judge(&transfer)
	e := event{Type: eventReceived, Transfer: &transfer, Reason: reason}
	if t != nil {
		e.Trade = t.id
	}
	if t != nil && reason != "" && t.misses < maxRefunds {
		e.Refund = s.refundOf(transfer)
	}
	return s.record(e)
}

// refundOf is what is left of a deposit after the fee for sending it back. If
// that is nothing, the deposit is held.
func (s *Service) refundOf(in Transfer) Amount {
	fee, err := s.rail.Fee(in.Asset, in.Amount)
	if err != nil {
		return Amount{}
	}
	return in.Amount.Sub(fee)
}

// payOut follows the open tickets, then starts as many more as the rail takes.
// One deposit's trouble is noted on it and does not hold up the others.
func (s *Service) payOut(ctx context.Context) error {
	s.mu.Lock()
	moving := slices.SortedFunc(maps.Values(s.book.moving), byArrival)
	s.mu.Unlock()

	// Only the holder of the turn changes a deposit, so it may read one unlocked.
	var open []Ticket
	for _, d := range moving {
		if d.ticket == nil {
			continue
		}
		outcome, err := push(ctx, s.rail, *d.ticket, s.journalTicket(eventRepriced, d))
		if err := s.conclude(ctx, d, outcome, err); err != nil {
			return err
		}
		if d.ticket != nil {
			open = append(open, *d.ticket)
		}
	}
	for _, d := range moving {
		if d.ticket != nil || !d.State.moving() || !s.caughtUp {
			continue
		}
		outcome, err := s.start(ctx, d, open)
		if errors.Is(err, ErrRailBusy) {
			break
		}
		if err := s.conclude(ctx, d, outcome, err); err != nil {
			return err
		}
		if d.ticket != nil {
			open = append(open, *d.ticket)
		}
	}
	return nil
}

func byArrival(a, b *deposit) int { return cmp.Compare(a.number, b.number) }

func (s *Service) start(ctx context.Context, d *deposit, open []Ticket) (Outcome, error) {
	if out := s.book.mayHavePaid(d); out != nil {
		return Outcome{Progress: Unknown, Reason: fmt.Sprintf(
			"transfer %s sent %s to %s, and this journal does not know why; if it was not for this deposit, settle not-sent", out.ID, out.Amount, out.To)}, nil
	}
	ticket, err := s.rail.Prepare(ctx, d.order, open)
	if errors.Is(err, ErrRejected) {
		return rejection(err), nil
	}
	if err != nil {
		return Outcome{}, err
	}
	return launch(ctx, s.rail, ticket, s.journalTicket(eventPrepared, d))
}

func (s *Service) journalTicket(as eventType, d *deposit) func(Ticket) error {
	return func(ticket Ticket) error {
		return s.commit(event{Type: as, Deposit: d.Transfer.ID, Ticket: &ticket})
	}
}

// conclude records what a step on the rail came to.
func (s *Service) conclude(ctx context.Context, d *deposit, outcome Outcome, stepErr error) error {
	if stepErr != nil {
		if err := cmp.Or(ctx.Err(), s.journal.Sync()); err != nil {
			return err
		}
		// The words may change at each try. The journal keeps the first.
		outcome = Outcome{Progress: InFlight, Reason: cmp.Or(d.Problem, stepErr.Error())}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	outcome = s.vet(outcome)
	e := event{Deposit: d.Transfer.ID, Note: printable.Cut(outcome.Reason, maxNoteSize)}
	switch {
	case outcome.Progress == Done:
		e.Type, e.Transfer = eventSent, &outcome.Transfer
	case outcome.Progress == Failed:
		e.Type, e.Refund = eventFailed, s.refundOf(d.Transfer)
		s.wake(wakeRail)
	case e.Note != d.Problem:
		e.Type = eventStalled
	default:
		return nil
	}
	return s.record(e)
}

// vet keeps one transfer from closing two deposits, as it could if a node that is
// far behind gave out a spent nonce.
func (s *Service) vet(outcome Outcome) Outcome {
	if outcome.Progress == Done && s.book.outgoing[outcome.Transfer.ID] {
		return Outcome{Progress: Unknown, Reason: "the rail names transfer " + outcome.Transfer.ID + ", which closed another deposit"}
	}
	return outcome
}
