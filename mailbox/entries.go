package mailbox

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
)

// State says where a piece of mail stands.
type State string

// The states of inbound mail.
const (
	// Pending mail was admitted, and no handler has finished it.
	Pending State = "pending"
	// Unfetched mail is a reference to a blob that has not been downloaded. The mail
	// itself will get an entry of its own. See [Agent.FetchBlob].
	Unfetched State = "unfetched"
	// Handled mail needs nothing more.
	Handled State = "handled"
	// DeadLetter mail made its handler fail for good. See [Mailbox.Replay].
	DeadLetter State = "dead-letter"
	// Quarantined mail is kept from handlers. See [Agent.Release].
	Quarantined State = "quarantined"
)

// The states of outbound mail.
const (
	// Queued mail is being retried.
	Queued State = "queued"
	// Sent mail was accepted by a carrier.
	Sent State = "sent"
	// Refused mail was turned down by every carrier. See [Mailbox.Replay].
	Refused State = "refused"
)

// Dismissed is the state of mail, in either direction, that was given up on.
const Dismissed State = "dismissed"

// Entry is what the ledger says about one envelope, without its payload.
type Entry struct {
	// Seq is the entry's place in the ledger, from 1.
	Seq      int64 `json:"seq"`
	Outbound bool  `json:"outbound"`
	// ID is the envelope's, or "sha256:<hex>" of mail that did not verify.
	ID   string `json:"id"`
	Kind string `json:"kind"`
	// Peer is the sender or, of outbound mail, the recipient. It is empty if the
	// signature was bad.
	Peer keychain.UUAID `json:"peer"`
	// Time is when the mail was stored.
	Time   time.Time `json:"time"`
	State  State     `json:"state"`
	Unread bool      `json:"unread"`
	// Attempts counts the failures of its handler.
	Attempts int `json:"attempts,omitempty"`
	// Reason says why the mail is quarantined or refused, or last failed.
	Reason string `json:"reason,omitempty"`
	Pruned bool   `json:"pruned,omitempty"`
}

// Query selects entries. Each field that is set narrows it.
type Query struct {
	// After leaves out the entries up to this Seq.
	After int64
	// Limit is the most entries to return.
	Limit int
	// Unread selects admitted mail that has been neither read nor handled.
	Unread bool
	State  State
	ID     string
	Kind   string
	Peer   keychain.UUAID
}

// source returns the smallest set of rows that holds all that q selects.
func (q Query) source() string {
	switch {
	case q.ID != "":
		return `SELECT seq FROM entries WHERE id = ?2 || ''`
	case q.Unread:
		return `SELECT seq FROM queue WHERE unread`
	case q.State == DeadLetter:
		return `SELECT seq FROM queue WHERE dead`
	case q.State == Pending:
		return `SELECT seq FROM queue`
	case q.State == Unfetched:
		return `SELECT seq FROM transfers`
	case q.State == Quarantined:
		return `SELECT seq FROM quarantine`
	case q.State == Queued || q.State == Refused:
		return `SELECT seq FROM outbox`
	}
	return `SELECT seq FROM entries`
}

func (q Query) selects(e Entry) bool {
	return (!q.Unread || e.Unread) && (q.State == "" || q.State == e.State) &&
		(q.Kind == "" || q.Kind == e.Kind) && (q.Peer == "" || q.Peer == e.Peer)
}

// Entries yields the selected entries, oldest first. It reads a page at a time
// and holds nothing in between, so the loop may use the mailbox. An error ends it.
func (b *Mailbox) Entries(ctx context.Context, q Query) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		q := q // The sequence may be ranged over again.
		for more := true; more; {
			var page []Entry
			err := b.db.Read(ctx, func(tx *sqlitedb.Tx) (err error) {
				page, more, err = q.nextPage(tx, b.vault.Load())
				return err
			})
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for _, entry := range page {
				if !yield(entry, nil) {
					return
				}
			}
		}
	}
}

// nextPage returns what q selects among one page of rows, and narrows q to the rest.
func (q *Query) nextPage(tx *sqlitedb.Tx, v *vault) (page []Entry, more bool, err error) {
	var rows int
	err = tx.Query(selectEntries(q.source())+` WHERE s.seq > ?1 + 0 AND ?2 || '' IN ('', e.id) ORDER BY s.seq`+limitPage, func(row sqlitedb.Row) error {
		entry := scanEntry(row, v)
		if q.After = entry.Seq; q.selects(entry) {
			if page = append(page, entry); len(page) == q.Limit {
				return sqlitedb.ErrStop
			}
		}
		rows++
		return nil
	}, q.After, q.ID)
	if q.Limit > 0 {
		q.Limit -= len(page)
	}
	return page, rows == pageSize, err
}

var entryColumns = fmt.Sprintf(`e.seq, e.origin, e.id, e.kind, e.peer, e.at, q.unread, q.attempts,
	coalesce(g.reason, nullif(o.reason, ''), t.reason), e.seq NOT IN (SELECT seq FROM bodies),
	CASE WHEN q.dead THEN '%s' WHEN q.seq THEN '%s' WHEN g.seq THEN '%s' WHEN o.refused THEN '%s' WHEN o.seq THEN '%s'
		WHEN e.seq IN (SELECT seq FROM dismissed) THEN '%s' WHEN e.origin = %d THEN '%s' WHEN t.seq THEN '%s' ELSE '%s' END,
	q.reason`, DeadLetter, Pending, Quarantined, Refused, Queued, Dismissed, originSent, Sent, Unfetched, Handled)

// selectEntries begins a query for the entries of source, which it calls s.
func selectEntries(source string) string {
	return `SELECT ` + entryColumns + ` FROM (` + source + `) s CROSS JOIN entries e USING (seq)
		LEFT JOIN queue q USING (seq) LEFT JOIN quarantine g USING (seq) LEFT JOIN outbox o USING (seq) LEFT JOIN transfers t USING (seq)`
}

func scanEntry(row sqlitedb.Row, v *vault) Entry {
	entry := Entry{
		Seq: row.Int(0), Outbound: origin(row.Int(1)) == originSent, ID: row.Text(2), Kind: row.Text(3),
		Peer: keychain.UUAID(row.Text(4)), Time: time.UnixMilli(row.Int(5)).UTC(), Unread: row.Bool(6),
		Attempts: int(row.Int(7)), Reason: row.Text(8), Pruned: row.Bool(9), State: State(row.Text(10)),
	}
	if !row.IsNull(11) {
		entry.Reason = v.openText(row.Bytes(11), aboutFailure)
	}
	return entry
}

func readEntry(tx *sqlitedb.Tx, seq int64) (Entry, error) {
	found, err := collect(tx, selectEntries(`SELECT ? + 0 AS seq`), func(row sqlitedb.Row) Entry { return scanEntry(row, nil) }, seq)
	if len(found) == 0 {
		return Entry{}, cmp.Or(err, noSuchEntry(seq))
	}
	return found[0], err
}
