package pgstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/refusal"
)

// One transaction handles about this much at most, so that other replicas get their
// turn. The inboxes of appendRows have to fit a notification of 8,000 bytes.
const (
	appendRows       = 200
	expireRows       = 1000
	transactionBytes = 8 << 20
)

// diskFull is PostgreSQL's error code.
const diskFull = "53100"

// write commits the statements that fill queues, in one round trip. Whatever the
// database's default isolation, each sees all that was committed while it waited for
// the lock.
func (s *Store) write(ctx context.Context, fill func(*pgx.Batch)) error {
	var transaction pgx.Batch
	transaction.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	fill(&transaction)
	transaction.Queue("COMMIT")
	err := s.use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.SendBatch(ctx, &transaction).Close()
	})
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok && refused.Code == diskFull {
		return refusal.ErrCarrierFull.WithCause(err)
	}
	return err
}

// call commits a statement that gives one value.
func (s *Store) call(ctx context.Context, result any, statement string, args ...any) error {
	return s.write(ctx, func(transaction *pgx.Batch) {
		transaction.Queue(statement, args...).QueryRow(func(row pgx.Row) error { return row.Scan(result) })
	})
}

// retryFailed stores and removes a row as large as the one that last failed. A
// balancer sends no mail to an unhealthy carrier, so mail cannot show that it is well
// again. Nor can a mere update, which works on a full disk.
func (s *Store) retryFailed(ctx context.Context) error {
	size := s.failedSize.Load()
	if size == 0 {
		return nil
	}
	err := s.write(ctx, func(transaction *pgx.Batch) {
		transaction.Queue("UPDATE pillar_totals SET last_seq = last_seq + 1")
		transaction.Queue("INSERT INTO pillar_envelopes VALUES (0, 0, 0, 0, gen_random_uuid(), '', repeat('x', $1)::bytea)", size)
		transaction.Queue("DELETE FROM pillar_envelopes WHERE key = ''")
	})
	if err == nil {
		s.failedSize.CompareAndSwap(size, 0)
	}
	return err
}

type appending struct {
	carrier.Record
	quota  carrier.Quota
	key    []byte
	inbox  inboxKey
	holder int64

	// seq stays 0 if the record is held already or does not fit.
	seq int64
	err error
}

// Append implements [carrier.Store]. Appends that arrive during one commit share the
// next. If the connection fails during the commit, the record may be stored although
// Append fails.
func (s *Store) Append(ctx context.Context, record carrier.Record, quota carrier.Quota) (carrier.Appended, error) {
	if err := ctx.Err(); err != nil {
		return carrier.Appended{}, err
	}
	a := &appending{
		Record: record, quota: quota,
		key: recordKey(record), inbox: inboxKeyOf(record.Recipient), holder: s.holder(record.Sender),
	}
	if err := s.appends.Do(a); err != nil {
		return carrier.Appended{}, err
	}
	if a.err != nil || a.seq != 0 {
		return carrier.Appended{Seq: a.seq}, a.err
	}

	var held carrier.Appended
	err := s.use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, "SELECT seq, envelope FROM pillar_envelopes WHERE key = $1", a.key).Scan(&held.Seq, &held.Existing)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return held, refusal.ErrCarrierFull
	}
	return held, err
}

// commit gives up at the first failure, so that an outage costs a group one timeout.
func (s *Store) commit(group []*appending) {
	for len(group) > 0 {
		count := 0
		for size := 0; count < min(len(group), appendRows) && size < transactionBytes; count++ {
			size += len(group[count].Envelope)
		}
		if err := s.insert(group[:count]); err != nil {
			for _, a := range group {
				a.err = err
			}
			return
		}
		group = group[count:]
	}
}

func (s *Store) insert(group []*appending) error {
	var seqs []int64
	err := s.call(context.Background(), &seqs, "SELECT pillar_append($1, $2, $3, $4, $5, $6, $7, $8, $9)",
		s.channel, time.Now().UnixMicro(),
		column(group, func(a *appending) int64 { return a.holder }),
		column(group, func(a *appending) int64 { return a.Network }),
		column(group, func(a *appending) pgtype.UUID { return uuidOf(a.inbox) }),
		column(group, func(a *appending) []byte { return a.key }),
		column(group, func(a *appending) []byte { return a.Envelope }),
		column(group, func(a *appending) int64 { return a.quota.TotalBytes }),
		column(group, func(a *appending) int64 { return a.quota.ShareBytes }))
	if err != nil {
		s.failedSize.Store(slices.Max(column(group, func(a *appending) int64 { return int64(len(a.Envelope)) })))
		return err
	}
	for i, a := range group {
		if a.seq = seqs[i]; a.seq != 0 {
			s.failedSize.Store(0)
			s.watchers.Wake(a.inbox) // This replica's polls need not depend on its listener.
		}
	}
	return nil
}

func column[T any](group []*appending, value func(*appending) T) []T {
	values := make([]T, len(group))
	for i, a := range group {
		values[i] = value(a)
	}
	return values
}

// Expire implements [carrier.Store]. Replicas may run it at once. Autovacuum makes
// the room on disk reusable.
func (s *Store) Expire(ctx context.Context, before time.Time) (int, error) {
	total := 0
	for removed := -1; removed != 0; total += removed {
		err := s.call(ctx, &removed, "SELECT pillar_expire($1, $2, $3)", before.UnixMicro(), expireRows, transactionBytes)
		if err != nil {
			return total, err
		}
	}
	return total, nil
}
