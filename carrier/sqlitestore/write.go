package sqlitestore

import (
	"context"
	"time"

	"zombiezen.com/go/sqlite"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/refusal"
)

// totals is the one row that sums the store up.
type totals struct {
	lastSeq, indexedSeq, envelopes, bytes int64
}

func readTotals(tx *sqlitedb.Tx) (sums totals, err error) {
	err = tx.Query("SELECT last_seq, indexed_seq, envelopes, bytes FROM totals", func(row sqlitedb.Row) error {
		sums = totals{lastSeq: row.Int(0), indexedSeq: row.Int(1), envelopes: row.Int(2), bytes: row.Int(3)}
		return nil
	})
	return sums, err
}

// write runs a transaction that keeps the totals up to date.
func (s *Store) write(ctx context.Context, change func(*sqlitedb.Tx, *totals) error) error {
	changed := false
	err := s.db.Write(ctx, func(tx *sqlitedb.Tx) error {
		before, err := readTotals(tx)
		if err != nil {
			return err
		}
		if s.shares != nil && s.shares.total != before.bytes {
			s.shares = nil // They count a write that was rolled back.
		}
		sums := before
		if err := change(tx, &sums); err != nil || sums == before {
			return err
		}
		changed = true
		return tx.Exec("UPDATE totals SET last_seq = ?, indexed_seq = ?, envelopes = ?, bytes = ?",
			sums.lastSeq, sums.indexedSeq, sums.envelopes, sums.bytes)
	})
	if ctx.Err() == nil && (err != nil || changed) {
		s.failed.Store(err != nil)
	}
	if sqlite.ErrCode(err) == sqlite.ResultFull {
		return refusal.ErrCarrierFull.WithCause(err)
	}
	return err
}

type appending struct {
	record carrier.Record
	quota  carrier.Quota
	result carrier.Appended
	err    error
}

// Append implements [carrier.Store]. Appends that arrive during one commit share
// the next.
func (s *Store) Append(ctx context.Context, record carrier.Record, quota carrier.Quota) (carrier.Appended, error) {
	if err := ctx.Err(); err != nil {
		return carrier.Appended{}, err
	}
	a := &appending{record: record, quota: quota}
	if err := s.appends.Do(a); err != nil {
		return carrier.Appended{}, err
	}
	return a.result, a.err
}

func (s *Store) commit(group []*appending) {
	if s.tail.full() && s.write(context.Background(), indexTail) == nil {
		s.tail.clear() // After a failure the tail still serves, and the next commit tries again.
	}
	err := s.write(context.Background(), func(tx *sqlitedb.Tx, sums *totals) error {
		now := time.Now().UnixMicro()
		for _, a := range group {
			if err := s.insert(tx, sums, a, now); err != nil {
				return err
			}
		}
		return nil
	})
	for _, a := range group {
		if err != nil {
			a.result, a.err = carrier.Appended{}, err
		} else if a.err == nil && a.result.Existing == nil {
			s.tail.add(a.record.Recipient, a.result.Seq)
			s.watchers.Wake(a.record.Recipient)
		}
	}
}

// insert leaves the append's own outcome in a. An error fails the whole group.
func (s *Store) insert(tx *sqlitedb.Tx, sums *totals, a *appending, now int64) error {
	record, size := &a.record, int64(len(a.record.Envelope))
	fits, err := s.fits(tx, sums, a)
	if err != nil {
		return err
	}
	if fits {
		seq := max(sums.lastSeq+1, now)
		err := tx.Exec("INSERT OR IGNORE INTO envelopes VALUES (?, ?, ?, ?, ?, ?, ?)",
			seq, now, record.Network, record.ID, record.Sender, record.Recipient, record.Envelope)
		if err != nil {
			return err
		}
		if tx.Changes() == 1 {
			sums.lastSeq, sums.envelopes, sums.bytes = seq, sums.envelopes+1, sums.bytes+size
			s.shares.add(record.Sender, record.Network, size)
			a.result.Seq = seq
			return nil
		}
	}

	a.err = refusal.ErrCarrierFull
	return tx.Query("SELECT seq, envelope FROM envelopes WHERE id = ? AND sender = ?", func(row sqlitedb.Row) error {
		a.result, a.err = carrier.Appended{Seq: row.Int(0), Existing: row.Bytes(1)}, nil
		return nil
	}, record.ID, record.Sender)
}

func (s *Store) fits(tx *sqlitedb.Tx, sums *totals, a *appending) (fits bool, err error) {
	size := int64(len(a.record.Envelope))
	if sums.bytes+size > a.quota.TotalBytes {
		return false, nil
	}
	if a.quota.ShareBytes == 0 {
		return true, nil
	}
	if s.shares == nil {
		if s.shares, err = countShares(tx); err != nil {
			return false, err
		}
	}
	return s.shares.largest(a.record.Sender, a.record.Network)+size <= a.quota.ShareBytes, nil
}
