package sqlitedb

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"zombiezen.com/go/sqlite"
)

// asGroup queues the jobs in order behind a commit in progress, so that they
// share the next. It runs in a synctest bubble.
func asGroup(t *testing.T, db *DB, jobs ...func()) {
	var running sync.WaitGroup
	release := make(chan struct{})
	running.Go(func() { _ = db.Write(t.Context(), func(*Tx) error { <-release; return nil }) })
	for _, job := range jobs {
		synctest.Wait()
		running.Go(job)
	}
	synctest.Wait()
	close(release)
	running.Wait()
}

func TestGroupSharesOneCommitButNotAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, mistake := open(t, tempPath(t), notes), errors.New("mistake")
		insertThen := func(then func() error) error {
			return db.Write(t.Context(), func(tx *Tx) error {
				return errors.Join(tx.Exec("INSERT INTO note VALUES (1)"), then())
			})
		}
		var first, failed, last error
		var panicked any
		committed := int64(-1)
		asGroup(t, db,
			func() { first = add(db, "first") },
			func() { failed = insertThen(func() error { return mistake }) },
			func() {
				defer func() { panicked = recover() }()
				_ = insertThen(func() error { panic("boom") })
			},
			func() { last = insertThen(func() error { committed = count(t, db); return nil }) },
		)
		require.NoError(t, errors.Join(first, last))
		require.ErrorIs(t, failed, mistake)
		require.Contains(t, panicked, "boom")
		require.Zero(t, committed, "the first write had no commit of its own")
		require.EqualValues(t, 2, count(t, db))
	})
}

func TestFullDiskAcknowledgesOnlyWhatIsStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, small := tempPath(t), notes
		small.Pragmas = []string{"max_page_count = 20"}
		db := open(t, path, small)
		var errs [3]error
		asGroup(t, db,
			func() { errs[0] = add(db, "small") },
			func() { errs[1] = add(db, make([]byte, 1<<20)) },
			func() { errs[2] = add(db, "small") },
		)
		require.Equal(t, sqlite.ResultFull, sqlite.ErrCode(errs[1]))
		require.ErrorContains(t, errs[1], path)
		var acknowledged int64
		for _, err := range errs {
			if err == nil {
				acknowledged++
			}
		}
		require.Equal(t, acknowledged, count(t, db))
		require.NoError(t, add(db, "there is still room for this"))
	})
}

func TestHangingUpDoesNotAbortAWrite(t *testing.T) {
	db := open(t, Memory, notes)
	ctx, cancel := context.WithCancel(t.Context())
	insert := func(tx *Tx) error {
		cancel()
		return tx.Exec("INSERT INTO note VALUES (1)")
	}
	require.NoError(t, db.Write(ctx, insert))
	require.ErrorIs(t, db.Write(ctx, insert), context.Canceled)
	require.ErrorIs(t, db.Read(ctx, insert), context.Canceled)
	require.EqualValues(t, 1, count(t, db))
}

func TestReadSeesOneSnapshot(t *testing.T) {
	db := open(t, tempPath(t), notes)
	require.NoError(t, db.Read(t.Context(), func(tx *Tx) error {
		for range 2 {
			n, err := tx.Int("SELECT count(*) FROM note")
			require.NoError(t, errors.Join(err, add(db, "meanwhile")))
			require.Zero(t, n)
		}
		return nil
	}))
}

func TestColumnsAndStop(t *testing.T) {
	var rows [][]byte
	require.NoError(t, open(t, Memory, notes).Read(t.Context(), func(tx *Tx) error {
		return tx.Query("VALUES (?), (?), (?), (?)", func(row Row) error {
			if rows = append(rows, row.Bytes(0)); len(rows) == 3 {
				return ErrStop
			}
			return nil
		}, nil, []byte{}, "a\x00b", 4)
	}))
	require.Equal(t, [][]byte{nil, {}, []byte("a\x00b")}, rows)
}

func size(t *testing.T, path string) int64 {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Size()
}

func leaveFreePages(t *testing.T, db *DB) {
	require.NoError(t, execute(db, "INSERT INTO note VALUES (zeroblob(3000000))"))
	require.NoError(t, execute(db, "DELETE FROM note"))
}

func TestShrinkAndBackup(t *testing.T) {
	path, copyPath := tempPath(t), tempPath(t)
	db := open(t, path, notes)
	require.NoError(t, add(db, "kept"))
	require.NoError(t, db.Backup(t.Context(), copyPath))
	require.ErrorIs(t, db.Backup(t.Context(), copyPath), fs.ErrExist)

	restored := open(t, copyPath, notes)
	require.EqualValues(t, 1, count(t, restored))
	for path, db := range map[string]*DB{path: db, copyPath: restored} {
		leaveFreePages(t, db)
		require.NoError(t, db.Shrink(t.Context()))
		require.Less(t, size(t, path)+size(t, path+"-wal"), int64(64<<10))
	}
}

func TestShrinkEndsWithoutAutoVacuum(t *testing.T) {
	path := tempPath(t)
	require.NoError(t, open(t, path, notes).Close())
	alter(t, path, "PRAGMA auto_vacuum = NONE", "VACUUM")
	db := open(t, path, notes)
	leaveFreePages(t, db)
	require.NoError(t, db.Shrink(t.Context()))
}

func TestShrinkGivesWayToALongRead(t *testing.T) {
	db := open(t, tempPath(t), notes)
	require.NoError(t, db.Read(t.Context(), func(tx *Tx) error {
		_, err := tx.Int("SELECT count(*) FROM note")
		leaveFreePages(t, db)
		start := time.Now()
		require.NoError(t, db.Shrink(t.Context()))
		require.Less(t, time.Since(start), busyTimeout, "it waited for the reader until it timed out")
		return err
	}))
}

func TestCloseFinishesWritesAndCanBeRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		db := open(t, path, notes)
		var written, closed error
		asGroup(t, db, func() { written = add(db, "queued") }, func() { closed = db.Close() })
		require.NoError(t, errors.Join(written, closed, db.Close()))
		require.ErrorIs(t, add(db, "late"), ErrClosed)
		require.ErrorIs(t, db.Read(t.Context(), nil), ErrClosed)
		require.ErrorIs(t, db.Shrink(t.Context()), ErrClosed)
		require.EqualValues(t, 1, count(t, open(t, path, notes)))
	})
}
