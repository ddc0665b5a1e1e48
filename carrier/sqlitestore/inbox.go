package sqlitestore

import (
	"context"
	"slices"
	"sync"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
)

// defaultTailRows is how many envelopes are entered into the inboxes table at once.
const defaultTailRows = 8192

// tail lists, by inbox, the envelopes that are stored but not yet in the inboxes
// table. It is only a cache: opening the store rebuilds it.
//
// Entering each envelope as it came would dirty a random page for it, several times
// the envelope's own size. In bulk, the envelopes of an inbox share a page.
type tail struct {
	maxRows int

	mu      sync.Mutex
	inboxes map[keychain.UUAID][]int64
	rows    int
}

func (t *tail) load(tx *sqlitedb.Tx) error {
	t.clear()
	const query = "SELECT recipient, seq FROM envelopes WHERE seq > (SELECT indexed_seq FROM totals) ORDER BY seq"
	return tx.Query(query, func(row sqlitedb.Row) error {
		t.add(keychain.UUAID(row.Text(0)), row.Int(1))
		return nil
	})
}

func (t *tail) add(inbox keychain.UUAID, seq int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inboxes[inbox] = append(t.inboxes[inbox], seq)
	t.rows++
}

// of returns an inbox's seqs in rising order. The list only ever grows at its end,
// so the caller may go on reading it.
func (t *tail) of(inbox keychain.UUAID) []int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.inboxes[inbox]
}

func (t *tail) full() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.rows >= t.maxRows
}

func (t *tail) clear() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inboxes, t.rows = map[keychain.UUAID][]int64{}, 0
}

func indexTail(tx *sqlitedb.Tx, sums *totals) error {
	after := sums.indexedSeq
	sums.indexedSeq = sums.lastSeq
	return tx.Exec("INSERT INTO inboxes SELECT recipient, seq FROM envelopes WHERE seq > ? ORDER BY recipient, seq", after)
}

// Read implements [carrier.Store].
func (s *Store) Read(ctx context.Context, span carrier.Span) ([]carrier.Row, error) {
	// The tail comes first. Whatever has left it by now is in the table that the
	// snapshot sees, and whatever is in both is skipped by its seq.
	recent := s.tail.of(span.Inbox)

	var rows []carrier.Row
	full := false
	take := func(row sqlitedb.Row) error {
		envelope := row.Bytes(1)
		span.After, span.MaxBytes = row.Int(0), span.MaxBytes-len(envelope)
		rows = append(rows, carrier.Row{Seq: span.After, Envelope: envelope})
		if full = span.MaxBytes <= 0 || len(rows) >= span.MaxRows; full {
			return sqlitedb.ErrStop
		}
		return nil
	}
	err := s.db.Read(ctx, func(tx *sqlitedb.Tx) error {
		// With a bare parameter, SQLite would compile the query anew for each value.
		err := tx.Query(`SELECT i.seq, envelope FROM inboxes i CROSS JOIN envelopes e ON e.seq = i.seq
			WHERE i.recipient = ? || '' AND i.seq > ? + 0 ORDER BY i.seq`, take, span.Inbox, span.After)
		next, _ := slices.BinarySearch(recent, span.After+1)
		for ; next < len(recent) && !full && err == nil; next++ {
			err = tx.Query("SELECT seq, envelope FROM envelopes WHERE seq = ?", take, recent[next])
		}
		return err
	})
	return rows, err
}
