package mailbox

import (
	"context"
	"fmt"
	"slices"

	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// MarkRead takes mail off the unread list. Its handler, if it has or gets one,
// still runs.
func (b *Mailbox) MarkRead(ctx context.Context, seqs ...int64) error {
	return b.note(ctx, func(tx *sqlitedb.Tx) error { return markRead(tx, seqs) })
}

func markRead(tx *sqlitedb.Tx, seqs []int64) error {
	handled, err := factHandledKinds.get(tx)
	if err != nil {
		return err
	}
	for _, seq := range seqs {
		// Answers seldom get a handler, and would pile up in the queue.
		err := tx.Exec(`DELETE FROM queue WHERE seq = ? AND NOT dead AND (kind = ? AND ? OR kind = ? AND ?)`,
			seq, KindAck, !handled.cover(KindAck), KindReply, !handled.cover(KindReply))
		if err != nil {
			return err
		}
		if err := tx.Exec(`UPDATE queue SET unread = 0 WHERE seq = ? AND unread`, seq); err != nil {
			return err
		}
	}
	return nil
}

// Replay gives a dead letter to its handler again, with all its attempts, or puts
// refused mail back in the outbox. A running agent notices, in any process.
func (b *Mailbox) Replay(ctx context.Context, seq int64) error {
	return b.write(ctx, func(tx *sqlitedb.Tx) error {
		entry, err := readEntry(tx, seq)
		switch {
		case err != nil:
			return err
		case entry.State == DeadLetter:
			return tx.Exec(`REPLACE INTO queue (seq, sender, kind, unread, unacked)
				SELECT seq, sender, kind, unread, unacked FROM queue WHERE seq = ?`, seq)
		case entry.State == Refused:
			return tx.Exec(`UPDATE outbox SET refused = 0, refused_by = '[]', reason = '' WHERE seq = ?`, seq)
		}
		return wrongState(entry)
	}, topicQueue, topicOutbox, topicRequeued)
}

// Dismiss gives up on mail that is quarantined, dead-lettered, unfetched, refused or
// queued; the last may have reached a carrier all the same. It frees the mail's room
// in the quarantine, and lets [Mailbox.Prune] remove its body.
func (b *Mailbox) Dismiss(ctx context.Context, seq int64) error {
	var entry Entry
	err := b.write(ctx, func(tx *sqlitedb.Tx) (err error) {
		if entry, err = readEntry(tx, seq); err != nil {
			return err
		}
		if !slices.Contains([]State{Quarantined, DeadLetter, Unfetched, Refused, Queued}, entry.State) {
			return wrongState(entry)
		}
		if err := endLine(tx, seq); err != nil {
			return err
		}
		return dismiss(tx, seq)
	}, topicSent, topicQueue, topicBlobs, topicOutbox)
	b.wake(topicMail(entry.ID))
	return err
}

func dismiss(tx *sqlitedb.Tx, seq int64) error {
	if err := leaveQuarantine(tx, seq); err != nil {
		return err
	}
	return execAll(tx, []string{
		`DELETE FROM queue WHERE seq = ?`,
		`DELETE FROM outbox WHERE seq = ?`,
		`INSERT INTO dismissed VALUES (?)`,
	}, seq)
}

func isDismissed(tx *sqlitedb.Tx, seq int64) (bool, error) {
	return exists(tx, `SELECT 1 FROM dismissed WHERE seq = ?`, seq)
}

func wrongState(entry Entry) error {
	return ErrNoSuchMail.WithCause(fmt.Errorf("entry %d is %s", entry.Seq, entry.State))
}
