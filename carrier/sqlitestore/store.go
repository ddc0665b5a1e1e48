// Package sqlitestore keeps a carrier's envelopes in one SQLite file.
package sqlitestore

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/internal/batch"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/internal/wakeup"
	"github.com/pillar-go/pillar/keychain"
)

// Memory is the path of a store that lasts only until it is closed.
const Memory = sqlitedb.Memory

var schema = sqlitedb.Schema{
	Name:      "carrier store",
	Exclusive: true, // Polls are woken, and the tail is kept, in memory.
	Migrations: []string{`
		CREATE TABLE envelopes (
			seq       INTEGER PRIMARY KEY,
			received  INTEGER NOT NULL, -- Unix microseconds
			network   INTEGER NOT NULL,
			id        TEXT NOT NULL,
			sender    TEXT NOT NULL,
			recipient TEXT NOT NULL,
			envelope  BLOB NOT NULL
		);
		-- Ids begin with the time, so with the id first this index grows at one end.
		CREATE UNIQUE INDEX envelopes_by_id ON envelopes (id, sender);
		-- Lists the envelopes up to totals.indexed_seq.
		CREATE TABLE inboxes (
			recipient TEXT NOT NULL,
			seq       INTEGER NOT NULL,
			PRIMARY KEY (recipient, seq)
		) WITHOUT ROWID;
		CREATE TABLE totals (
			last_seq    INTEGER NOT NULL,
			indexed_seq INTEGER NOT NULL,
			envelopes   INTEGER NOT NULL,
			bytes       INTEGER NOT NULL,
			salt        BLOB NOT NULL
		);
		INSERT INTO totals VALUES (0, 0, 0, 0, randomblob(32));`,
	},
	// A 4 KiB page would hold only two envelopes of the usual size.
	Pragmas: []string{"page_size = 8192", "cache_size = -32768", "wal_autocheckpoint = 4096"},
}

// Store is a [carrier.Store]. One Store at a time can have a file open.
type Store struct {
	db       *sqlitedb.DB
	salt     []byte
	appends  *batch.Queue[*appending]
	watchers wakeup.Hub[keychain.UUAID]
	tail     tail

	// shares is nil until a quota needs it. Only writes touch it, and they run one
	// at a time.
	shares *shares
	// failed is set while the last write has failed.
	failed atomic.Bool
}

var _ carrier.Store = (*Store)(nil)

// Open opens the store at path, creating it with mode 0600 if need be.
func Open(path string) (*Store, error) { return open(path, defaultTailRows) }

func open(path string, tailRows int) (*Store, error) {
	db, err := sqlitedb.Open(path, schema)
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, tail: tail{maxRows: tailRows}}
	if err := db.Read(context.Background(), s.load); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	s.appends = batch.New(s.commit)
	return s, nil
}

func (s *Store) load(tx *sqlitedb.Tx) error {
	if err := s.tail.load(tx); err != nil {
		return err
	}
	return tx.Query("SELECT salt FROM totals", func(row sqlitedb.Row) error {
		s.salt = row.Bytes(0)
		return nil
	})
}

// Close finishes the appends in progress and closes the file. It may be called
// again.
func (s *Store) Close() error {
	s.appends.Close()
	return s.db.Close()
}

// Watch implements [carrier.Store].
func (s *Store) Watch(inbox keychain.UUAID) (woken <-chan struct{}, stop func()) {
	return s.watchers.Watch(inbox)
}

// Salt implements [carrier.Store].
func (s *Store) Salt() []byte { return s.salt }

// Status implements [carrier.Store].
func (s *Store) Status(ctx context.Context) (status carrier.StoreStatus, err error) {
	if s.failed.Load() {
		// A balancer sends no mail to an unhealthy carrier, so try a write here.
		err := s.write(ctx, func(tx *sqlitedb.Tx, sums *totals) error {
			sums.lastSeq++
			return tx.TryRoom(1 << 20)
		})
		if err != nil {
			return status, err
		}
	}
	err = s.db.Read(ctx, func(tx *sqlitedb.Tx) error {
		sums, err := readTotals(tx)
		status = carrier.StoreStatus{Envelopes: sums.envelopes, Bytes: sums.bytes}
		return err
	})
	return status, err
}
