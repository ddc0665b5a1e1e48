package escrow

import (
	"cmp"
	"context"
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
	err := s.pass(ctx)
	s.mu.Lock()
	if err == nil {
		s.reconciledAt = time.Now()
	} else if ctx.Err() == nil {
		s.railErrors++
	}
	s.mu.Unlock()
	return cmp.Or(s.journal.Sync(), err)
}

func (s *Service) pass(ctx context.Context) (err error) {
	// The order matters: what has left the pool by now has a position up to head.
	var pending bool
	if s.formerEnd == nil {
		if pending, err = s.rail.Pending(ctx, s.openTickets()); err != nil {
			return err
		}
	}
	now := time.Now()
	head, err := s.rail.Head(ctx)
	if err != nil {
		return err
	}
	if s.formerEnd == nil && !pending {
		s.formerEnd = &head
	}
	if err := s.scan(ctx, head); err != nil {
		return err
	}
	if err := s.expire(horizon{at: now, head: head}); err != nil {
		return err
	}
	return s.payOut(ctx)
}

// expire ends the trades whose time is up, once the scan has seen every payment
// that could have been in time.
func (s *Service) expire(now horizon) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.horizon == nil && now.at.After(s.nextExpiry) {
		s.horizon = &now
	}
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
	s.horizon = nil
	return nil
}

// scan stops at head, since a fast chain has another block by the end of every step.
func (s *Service) scan(ctx context.Context, head uint64) error {
	for s.scanned < head {
		transfers, next, err := s.rail.Scan(ctx, s.scanned)
		if err != nil || next <= s.scanned {
			return err
		}
		if err := s.receive(transfers, next); err != nil {
			return err
		}
	}
	return nil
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
