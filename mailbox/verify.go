package mailbox

import (
	"bytes"
	"context"
	"fmt"

	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// ChainError names the first entry at which a mailbox fails verification. It
// matches [ErrDamaged].
type ChainError struct {
	Seq int64
	// Problem completes the sentence "entry <Seq> ...".
	Problem string
}

// Error names the entry and its problem.
func (e *ChainError) Error() string { return e.Unwrap().Error() }

// Unwrap returns [ErrDamaged] with the entry and its problem.
func (e *ChainError) Unwrap() error {
	return ErrDamaged.WithCause(fmt.Errorf("entry %d %s", e.Seq, e.Problem))
}

// Verify checks every entry, body and file against the chain, and returns its head.
// The first fault is a [*ChainError].
//
// Whoever can write the file can also compute a new chain, or cut off its end.
// Heads that were exported earlier reveal both.
func (b *Mailbox) Verify(ctx context.Context, earlier ...Head) (Head, error) {
	return view(ctx, b, func(tx *sqlitedb.Tx) (head Head, err error) {
		prunedBefore, err := factPrunedBefore.get(tx)
		if err != nil {
			return head, err
		}
		err = tx.Query(`SELECT `+recordColumns+`, e.body_hash, e.hash, b.seq IS NULL, b.seq IS NULL AND `+isNeeded+`, f.id
			FROM entries e LEFT JOIN bodies b USING (seq) LEFT JOIN files f USING (seq) ORDER BY e.seq`, func(row sqlitedb.Row) (err error) {
			r, bodyHash := scanRecord(row), row.Bytes(afterRecord)
			bodiless, needed := row.Bool(afterRecord+2), row.Bool(afterRecord+3)
			if file := row.Int(afterRecord + 4); file != 0 {
				if r.partsHash, err = hashParts(tx, file); err != nil {
					return err
				}
			}
			head = head.next(r, bodyHash)
			switch {
			case r.seq != head.Seq:
				return &ChainError{head.Seq, "was removed"}
			case !bytes.Equal(head.Hash[:], row.Bytes(afterRecord+1)):
				return &ChainError{r.seq, "was altered or is out of order"}
			case bodiless && (needed || r.at >= prunedBefore):
				return &ChainError{r.seq, "had its body removed"}
			case !bodiless && !bytes.Equal(bodyHash, r.bodyHash()):
				return &ChainError{r.seq, "had its body altered"}
			}
			for _, known := range earlier {
				if known.Seq == head.Seq && known != head {
					return &ChainError{r.seq, "differs from the exported head, so it or one before it was rewritten"}
				}
			}
			return ctx.Err()
		})
		if err != nil {
			return Head{}, err
		}
		return head, verifyEnd(tx, head, earlier)
	})
}

func verifyEnd(tx *sqlitedb.Tx, head Head, earlier []Head) error {
	last, err := tx.Int(`SELECT max(seq) FROM bodies`)
	if err != nil {
		return err
	}
	for _, known := range earlier {
		last = max(last, known.Seq)
	}
	if last > head.Seq {
		return &ChainError{head.Seq + 1, "and all after it were removed"}
	}
	// The chain does not cover the indexes and the marks.
	return tx.Query(`PRAGMA integrity_check(1)`, func(row sqlitedb.Row) error {
		if verdict := row.Text(0); verdict != "ok" {
			return ErrDamaged.WithCause(fmt.Errorf("SQLite reports: %s", verdict))
		}
		return nil
	})
}
