// Package sqlitedb is the one place where Pillar opens SQLite: file mode,
// pragmas, migrations and transactions.
//
// A write that has returned is on disk. Concurrent writes share a commit, reads
// run beside them on a snapshot, and several processes may open one file.
package sqlitedb

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"zombiezen.com/go/sqlite"

	"github.com/pillar-go/pillar/internal/batch"
)

// Memory is the path of a database that lives only until it is closed.
const Memory = ":memory:"

const maxReaders = 4

// ErrClosed is returned by a database that has been closed.
var ErrClosed = batch.ErrClosed

// DB is an open database. It is safe for concurrent use.
type DB struct {
	path   string
	writes *batch.Queue[*write]
	// writer and readers hold the idle connections. A nil reader is one that
	// nobody has needed yet. In memory they are one channel.
	writer, readers chan *Tx
	closing         chan struct{}
	close           func() error
	// unsynced is the writer's present setting. Only commit touches it.
	unsynced bool
}

// Open opens or creates the file at path and brings it to the schema's latest
// version.
func Open(path string, schema Schema) (*DB, error) {
	path, err := locate(path)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", schema.Name, err)
	}
	release, err := claim(path, schema)
	if err != nil {
		return nil, fmt.Errorf("open %s %s: %w", schema.Name, path, err)
	}
	writer, err := openWriter(path, schema)
	if err != nil {
		return nil, fmt.Errorf("open %s %s: %w", schema.Name, path, errors.Join(err, release()))
	}
	db := &DB{path: path, writer: make(chan *Tx, 1), closing: make(chan struct{})}
	db.writer <- writer
	db.readers = db.writer
	if path != Memory {
		db.readers = make(chan *Tx, maxReaders)
		for range maxReaders {
			db.readers <- nil
		}
	}
	db.writes = batch.New(db.commit)
	db.close = sync.OnceValue(func() error { return errors.Join(db.closeConnections(), release()) })
	return db, nil
}

// Path returns the absolute path of the file, without links, or [Memory].
func (db *DB) Path() string { return db.path }

// Read calls read on one snapshot of the database. ctx bounds only the wait for
// a connection. read must not call back into db, nor wait for the network.
func (db *DB) Read(ctx context.Context, read func(*Tx) error) error {
	return db.use(ctx, db.readers, func(tx *Tx) error {
		return tx.transact("BEGIN", read)
	})
}

// Backup writes a consistent copy of the live database to a new file.
func (db *DB) Backup(ctx context.Context, path string) error {
	return db.use(ctx, db.readers, func(tx *Tx) error { return backUp(tx, path) })
}

// Shrink gives free pages back to the file system, a few at a time so that
// writes go on meanwhile.
func (db *DB) Shrink(ctx context.Context) error {
	for more := true; more; {
		err := db.use(ctx, db.writer, func(tx *Tx) (err error) {
			more, err = freePages(tx)
			return err
		})
		if err != nil {
			return err
		}
	}
	return db.use(ctx, db.writer, truncateLog)
}

// freePages reports whether another round would free more. It would not in a
// file whose auto_vacuum someone has switched off.
func freePages(tx *Tx) (more bool, err error) {
	before, err := tx.Int("PRAGMA freelist_count")
	if err != nil || before == 0 {
		return false, err
	}
	if err := tx.Exec("PRAGMA incremental_vacuum(512)"); err != nil {
		return false, err
	}
	after, err := tx.Int("PRAGMA freelist_count")
	return after > 0 && after < before, err
}

// truncateLog holds up all writes while it waits for readers, so it gives way to
// a long one, such as a backup. A later checkpoint finishes the job.
func truncateLog(tx *Tx) error {
	tx.conn.SetBusyTimeout(checkpointTimeout)
	defer tx.conn.SetBusyTimeout(busyTimeout)
	return tx.Exec("PRAGMA wal_checkpoint(TRUNCATE)")
}

func (db *DB) use(ctx context.Context, idle chan *Tx, use func(*Tx) error) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	var tx *Tx
	select {
	case tx = <-idle:
	case <-db.closing:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { idle <- tx }()

	if tx == nil {
		if tx, err = connect(db.path); err != nil {
			return db.explain(err)
		}
	}
	return db.explain(use(tx))
}

// explain names the file in SQLite's own errors, and leaves a caller's alone.
func (db *DB) explain(err error) error {
	if code := sqlite.ErrCode(err); code == sqlite.ResultOK || code == sqlite.ResultError {
		return err
	}
	return fmt.Errorf("%s: %w", db.path, err)
}

// Close finishes the transactions in progress and closes the file. It may be
// called again.
func (db *DB) Close() error { return db.close() }

func (db *DB) closeConnections() error {
	db.writes.Close()
	close(db.closing)
	var errs []error
	if db.readers != db.writer {
		for range maxReaders {
			if tx := <-db.readers; tx != nil {
				errs = append(errs, tx.conn.Close())
			}
		}
	}
	return errors.Join(append(errs, (<-db.writer).conn.Close())...)
}
