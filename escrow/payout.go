package escrow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pillar-go/pillar/internal/printable"
)

// payOut follows the open tickets, then starts as many more as the rail takes.
// One deposit's trouble is noted on it and does not hold up the others.
func (s *Service) payOut(ctx context.Context) error {
	s.mu.Lock()
	moving := slices.SortedFunc(maps.Values(s.book.moving), byArrival)
	s.mu.Unlock()

	// Only the holder of the turn changes a deposit, so it may read one unlocked.
	for _, d := range moving {
		if d.ticket == nil {
			continue
		}
		outcome, err := push(ctx, s.rail, *d.ticket, s.journalTicket(eventRepriced, d))
		if err := s.conclude(ctx, d, outcome, err); err != nil {
			return err
		}
	}
	if s.formerEnd != nil && s.scanned < *s.formerEnd {
		return nil // The journal may be an older copy, and the scan has yet to show it.
	}
	open := s.openTickets()
	for _, d := range moving {
		if d.ticket != nil || !d.State.moving() {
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

func (s *Service) openTickets() (open []Ticket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range s.book.moving {
		if d.ticket != nil {
			open = append(open, *d.ticket)
		}
	}
	return open
}

func byArrival(a, b *deposit) int { return cmp.Compare(a.number, b.number) }

func (s *Service) start(ctx context.Context, d *deposit, open []Ticket) (Outcome, error) {
	if s.formerEnd == nil {
		return Outcome{Progress: Unknown, Reason: "the account has a transaction that is not yet mined and not in this journal; wait until it is mined"}, nil
	}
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
