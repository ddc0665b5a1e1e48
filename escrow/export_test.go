package escrow

import (
	"bytes"
	"context"
	"encoding/json/v2"
	"strconv"
	"strings"

	"github.com/pillar-go/pillar/escrow/internal/journal"
)

// Tripwire is asked at each point where a process could die.
type Tripwire interface {
	// Trips reports whether the process dies at this point, or is dead.
	Trips(point string) bool
	Dead() bool
}

// OpenMortalService is OpenService with a journal that dies at the tripwire, and
// then loses what was not synced.
func OpenMortalService(ctx context.Context, cfg ServiceConfig, wire Tripwire) (*Service, error) {
	return openService(ctx, cfg, func(log eventLog) eventLog { return mortalLog{log, wire} })
}

type mortalLog struct {
	eventLog
	wire Tripwire
}

func (l mortalLog) Append(e *event) {
	if l.wire.Trips("before journal " + string(e.Type)) {
		return
	}
	l.eventLog.Append(e)
	if l.wire.Trips("after journal " + string(e.Type)) {
		_ = l.eventLog.Sync()
	}
}

func (l mortalLog) Sync() error {
	if !l.wire.Dead() && l.eventLog.Sync() == nil && !l.wire.Dead() {
		return nil
	}
	return ErrJournalFailed
}

// WriteSettledTrades makes a journal of n trades, each a copy of the one in the
// journal at model with ids of its own.
func WriteSettledTrades(path, model string, n int) error {
	var story []event
	if err := journal.Read(model, func(e *event) error { story = append(story, *e); return nil }); err != nil {
		return err
	}
	out, err := journal.Open(path, func(*event) error { return nil })
	if err != nil {
		return err
	}
	defer out.Close()
	out.Append(&story[0])
	for i := range n {
		for _, e := range story[1:] {
			out.Append(new(renumbered(e, i)))
		}
		if i%1000 == 0 && out.Sync() != nil {
			break
		}
	}
	return out.Sync()
}

func renumbered(e event, i int) event {
	suffix := "-" + strconv.Itoa(i)
	old, id := e.Trade.String(), HashOf([]byte(suffix))
	if !e.Trade.IsZero() {
		e.Trade = id
	}
	if e.Deposit != "" {
		e.Deposit += suffix
	}
	if e.Transfer != nil {
		e.Transfer = new(*e.Transfer)
		e.Transfer.ID, e.Transfer.Memo = e.Transfer.ID+suffix, strings.Replace(e.Transfer.Memo, old, id.String(), 1)
	}
	if e.Ticket != nil {
		e.Ticket = new(*e.Ticket)
		e.Ticket.Order.Memo = "payout " + id.String()
	}
	return e
}

// ReplayEvents gives a book JSON events, one a line, as a journal with good
// checksums would. It skips those that are refused.
func ReplayEvents(lines []byte) (Report, Stats) {
	s := &Service{book: newBook()}
	for line := range bytes.Lines(lines) {
		if e := new(event); json.Unmarshal(line, e) == nil {
			_ = s.book.apply(e)
		}
	}
	if s.book.header == nil {
		return Report{}, Stats{}
	}
	return s.Report(), s.Stats()
}

// OpenTerms verifies signed terms.
func OpenTerms(data []byte) (Terms, error) {
	c, err := openTerms(data)
	if err != nil {
		return Terms{}, err
	}
	return c.Terms, nil
}
