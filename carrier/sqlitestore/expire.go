package sqlitestore

import (
	"context"
	"time"

	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
)

// One transaction removes at most this much, so that sends get their turn.
const (
	expireRows  = 4096
	expireBytes = 8 << 20
)

// Expire implements [carrier.Store]. The file shrinks once a quarter of it is free;
// less than that is soon used again by new mail.
func (s *Store) Expire(ctx context.Context, before time.Time) (int, error) {
	total := 0
	for removed := -1; removed != 0; total += removed {
		err := s.write(ctx, func(tx *sqlitedb.Tx, sums *totals) (err error) {
			removed, err = s.removeSome(tx, sums, before.UnixMicro())
			return err
		})
		if err != nil {
			return total, err
		}
	}

	var sparse int64
	err := s.db.Read(ctx, func(tx *sqlitedb.Tx) (err error) {
		sparse, err = tx.Int("SELECT 4 * freelist_count >= page_count FROM pragma_freelist_count, pragma_page_count")
		return err
	})
	if err != nil || sparse == 0 {
		return total, err
	}
	return total, s.db.Shrink(ctx)
}

// removeSome walks from the oldest row, since seq order is the order of arrival.
func (s *Store) removeSome(tx *sqlitedb.Tx, sums *totals, before int64) (int, error) {
	now := time.Now().UnixMicro()
	var last, bytes int64
	var rows int
	err := tx.Query("SELECT seq, received, sender, network, length(envelope) FROM envelopes ORDER BY seq", func(row sqlitedb.Row) error {
		received := row.Int(1)
		switch {
		case received >= before && received > now:
			return nil // It came while the clock was ahead, and must not hold up the rest.
		case received >= before || rows == expireRows || bytes >= expireBytes:
			return sqlitedb.ErrStop
		}
		last, rows, bytes = row.Int(0), rows+1, bytes+row.Int(4)
		s.shares.add(keychain.UUAID(row.Text(2)), row.Int(3), -row.Int(4))
		return nil
	})
	if err != nil || rows == 0 {
		return 0, err
	}
	sums.envelopes -= int64(rows)
	sums.bytes -= bytes
	err = tx.Exec(`DELETE FROM inboxes WHERE (recipient, seq) IN
		(SELECT recipient, seq FROM envelopes WHERE seq <= ? AND received < ?)`, min(last, sums.indexedSeq), before)
	if err != nil {
		return 0, err
	}
	return rows, tx.Exec("DELETE FROM envelopes WHERE seq <= ? AND received < ?", last, before)
}
