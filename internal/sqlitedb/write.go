package sqlitedb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"zombiezen.com/go/sqlite/sqlitex"
)

var errPanicked = errors.New("another write of the same commit panicked")

type write struct {
	apply func(*Tx) error
	err   error
	// unsynced is set if the caller can do without the wait for the disk.
	unsynced bool
	// panicked is what apply panicked with, and where.
	panicked string
}

// run keeps a panic for the caller of Write, where it can be recovered from, as
// net/http does. On the shared goroutine it would end the process.
func (w *write) run(tx *Tx) (err error) {
	defer func() {
		if value := recover(); value != nil {
			w.panicked, err = fmt.Sprintf("%v\n\n%s", value, debug.Stack()), errPanicked
		}
	}()
	return w.apply(tx)
}

// Write calls apply in a transaction and returns once that is on disk. If apply
// fails, its changes alone are undone. apply runs on another goroutine, once; it
// must not call back into db, nor wait for the network.
//
// ctx is looked at only before the write is queued: a caller that hangs up must
// not abort a commit that others share, and one that gets nil can rely on it.
func (db *DB) Write(ctx context.Context, apply func(*Tx) error) error {
	return db.submit(ctx, &write{apply: apply})
}

// WriteUnsynced is [DB.Write] without the wait for the disk, for a note whose loss
// only has some work done again. It survives the end of the process. A power cut
// may undo it until the next Write, and never harms the file.
func (db *DB) WriteUnsynced(ctx context.Context, apply func(*Tx) error) error {
	return db.submit(ctx, &write{apply: apply, unsynced: true})
}

func (db *DB) submit(ctx context.Context, w *write) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := db.writes.Do(w); err != nil {
		return err
	}
	if w.panicked != "" {
		panic(w.panicked)
	}
	return db.explain(w.err)
}

func (db *DB) commit(group []*write) {
	tx := <-db.writer
	defer func() { db.writer <- tx }()

	if err := db.setSync(tx, slices.ContainsFunc(group, func(w *write) bool { return !w.unsynced })); err != nil {
		for _, w := range group {
			w.err = err
		}
		return
	}
	if len(group) == 1 {
		group[0].err = tx.transact("BEGIN IMMEDIATE", group[0].run)
		return
	}
	err := tx.transact("BEGIN IMMEDIATE", func(tx *Tx) error {
		for _, w := range group {
			if err := applyAlone(tx, w); err != nil {
				return err
			}
		}
		return nil
	})
	// If the commit failed, even a write's own error may rest on changes that
	// have been undone.
	for _, w := range group {
		w.err = cmp.Or(err, w.err)
	}
}

// setSync says whether the writer's next commits wait for the disk.
func (db *DB) setSync(tx *Tx, sync bool) error {
	if db.unsynced != sync {
		return nil
	}
	pragma := "PRAGMA synchronous = NORMAL"
	if sync {
		pragma = "PRAGMA synchronous = FULL"
	}
	// This pragma acts when it is prepared, so it cannot be kept.
	if err := sqlitex.ExecuteTransient(tx.conn, pragma, nil); err != nil {
		return err
	}
	db.unsynced = !sync
	return nil
}

// applyAlone keeps one write's failure from the others. It returns an error only
// if the whole transaction is lost.
func applyAlone(tx *Tx, w *write) error {
	if err := tx.Exec("SAVEPOINT one"); err != nil {
		return err
	}
	if w.err = w.run(tx); w.err != nil {
		if tx.conn.AutocommitEnabled() {
			return w.err // SQLite has rolled everything back, as on a full disk.
		}
		if err := tx.Exec("ROLLBACK TO one"); err != nil {
			return err
		}
	}
	return tx.Exec("RELEASE one")
}
