package mailbox

import (
	"context"
	"time"

	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// factPrunedBefore is the time before which an entry may lack its body.
const factPrunedBefore fact[int64] = "pruned-before"

// isNeeded holds for an entry e that still waits for something.
const isNeeded = `(e.seq IN (SELECT seq FROM queue) OR e.seq IN (SELECT seq FROM quarantine) OR e.seq IN (SELECT seq FROM outbox)
	OR e.seq IN (SELECT seq FROM transfers))`

// Prune removes the bodies of mail that was stored before the given time, and
// returns how many. Their entries stay, so the chain still verifies and a repeat
// is still recognised.
//
// It never touches mail that is unread, quarantined, dead-lettered or unsent,
// nor unhandled mail of a kind that the latest [Agent.Run] had a handler for.
func (b *Mailbox) Prune(ctx context.Context, before time.Time) (int, error) {
	return b.prune(ctx, before, nil)
}

// prune also spares the mail for handlers that the mailbox has not been told of yet.
func (b *Mailbox) prune(ctx context.Context, before time.Time, handled patterns) (int, error) {
	p := pruning{before: min(before.UnixMilli(), time.Now().UnixMilli()+1), handled: handled, more: true}
	for p.more {
		committed := p.pruned
		if err := b.write(ctx, p.prunePage); err != nil {
			return committed, err
		}
	}
	if p.pruned == 0 {
		return 0, nil
	}
	err := b.write(ctx, func(tx *sqlitedb.Tx) error {
		return tx.Exec(`DELETE FROM copies WHERE seq NOT IN (SELECT seq FROM bodies)`)
	})
	if err != nil {
		return p.pruned, err
	}
	return p.pruned, b.db.Shrink(ctx)
}

type pruning struct {
	before, after int64
	handled       patterns
	pruned        int
	more          bool
}

func (p *pruning) prunePage(tx *sqlitedb.Tx) error {
	handled, err := factHandledKinds.get(tx)
	if err != nil {
		return err
	}
	handled = append(handled, p.handled...)
	var unneeded []int64
	p.more = false
	err = tx.Query(`SELECT e.seq, e.at, e.kind, `+isNeeded+`, NOT (q.unread OR q.dead)
		FROM bodies b JOIN entries e USING (seq) LEFT JOIN queue q USING (seq)
		WHERE b.seq > ? ORDER BY b.seq`+limitPage, func(row sqlitedb.Row) error {
		p.after = row.Int(0)
		if row.Int(1) >= p.before {
			return nil
		}
		p.more = true // Entries are in order of time, so a page of newer ones is the end.
		if needed, read := row.Bool(3), row.Bool(4); !needed || read && !handled.cover(row.Text(2)) {
			unneeded = append(unneeded, p.after)
		}
		return nil
	}, p.after)
	if err != nil || len(unneeded) == 0 {
		return err
	}

	for _, seq := range unneeded {
		err := execAll(tx, []string{
			`INSERT INTO dismissed SELECT seq FROM queue WHERE seq = ?`,
			`DELETE FROM queue WHERE seq = ?`,
			`DELETE FROM resealed WHERE seq = ?`,
			`DELETE FROM bodies WHERE seq = ?`,
		}, seq)
		if err != nil {
			return err
		}
	}
	p.pruned += len(unneeded)
	earlier, err := factPrunedBefore.get(tx)
	if err != nil {
		return err
	}
	return factPrunedBefore.set(tx, max(earlier, p.before))
}
