package sqlitedb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/gofrs/flock"
	"zombiezen.com/go/sqlite"
	"zombiezen.com/go/sqlite/sqlitex"

	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/userfile"
)

const (
	// busyTimeout is how long another process may hold the write lock.
	busyTimeout = 30 * time.Second
	// checkpointTimeout is how long Shrink waits for readers.
	checkpointTimeout = 50 * time.Millisecond
)

// Schema describes one kind of database file.
type Schema struct {
	// Name says what the file is, as in "mailbox". Its checksum marks the file,
	// so it can never change.
	Name string
	// Migrations are SQL scripts. A file's version is how many it has had.
	Migrations []string
	// Pragmas tune the writing connection. They run before the file is set up.
	Pragmas []string
	// Exclusive lets only one DB at a time have the file open, by a lock on
	// <path>.lock. Other SQLite programs can still read it.
	Exclusive bool
}

// ErrInUse refuses a second opening of an exclusive file.
var ErrInUse = errors.New("another server is using it; stop that one, or choose another file")

// claim takes the lock of an exclusive file.
func claim(path string, schema Schema) (release func() error, err error) {
	lock := flock.New(path + ".lock")
	if schema.Exclusive && path != Memory {
		if locked, err := lock.TryLock(); !locked {
			return nil, cmp.Or(err, ErrInUse)
		}
	}
	return lock.Unlock, nil
}

func (s Schema) applicationID() int64 {
	return int64(crc32.ChecksumIEEE([]byte("pillar "+s.Name)) >> 1)
}

// locate creates the file if need be, and returns its path without links. Readers
// connect later, when the working directory may be another, and every name of the
// file has to lead to the same lock.
func locate(path string) (string, error) {
	switch path {
	case "":
		return "", errors.New("the path is empty")
	case Memory:
		return path, nil
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if err := createPrivate(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func openWriter(path string, schema Schema) (*Tx, error) {
	tx, err := connect(path)
	if err != nil {
		return nil, err
	}
	// Switching to WAL does not wait for a process that is doing the same.
	_, err = backoff.Retry(context.Background(), func() (any, error) {
		err := setUp(tx, schema)
		if sqlite.ErrCode(err).ToPrimary() == sqlite.ResultBusy {
			return nil, err
		}
		return nil, backoff.Permanent(err)
	}, backoff.WithBackOff(retry.Delays(time.Millisecond, time.Second)), backoff.WithMaxElapsedTime(busyTimeout))
	if err != nil {
		return nil, errors.Join(backoff.LastError(err), tx.conn.Close())
	}
	return tx, nil
}

// createPrivate makes an empty file, whose mode SQLite copies to the WAL. It
// never opens an existing one: closing that would drop this process's locks.
func createPrivate(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), userfile.SyncDir(filepath.Dir(path)))
}

func connect(path string) (*Tx, error) {
	conn, err := sqlite.OpenConn(path, sqlite.OpenReadWrite)
	if err != nil {
		return nil, err
	}
	conn.SetBusyTimeout(busyTimeout)
	return &Tx{conn: conn}, nil
}

func setUp(tx *Tx, schema Schema) error {
	// Look first, so that a file that is not ours is left as it was.
	var version int
	err := tx.transact("BEGIN", func(tx *Tx) (err error) {
		version, err = checkVersion(tx, schema)
		return err
	})
	if err != nil {
		return err
	}

	pragmas := append([]string{}, schema.Pragmas...)
	if version == 0 {
		pragmas = append(pragmas, "auto_vacuum = INCREMENTAL") // Has no effect once WAL is on.
	}
	pragmas = append(pragmas, "journal_mode = WAL", "synchronous = FULL", "fullfsync = ON",
		"foreign_keys = ON", "temp_store = MEMORY", "journal_size_limit = 67108864")
	for _, pragma := range pragmas {
		if err := sqlitex.ExecuteTransient(tx.conn, "PRAGMA "+pragma, nil); err != nil {
			return err
		}
	}
	if version == len(schema.Migrations) {
		return nil
	}
	return tx.transact("BEGIN IMMEDIATE", func(tx *Tx) error { return migrate(tx, schema) })
}

func checkVersion(tx *Tx, schema Schema) (int, error) {
	var id, version, objects int64
	err := tx.Query(`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`, func(row Row) error {
		id, version, objects = row.Int(0), row.Int(1), row.Int(2)
		return nil
	})
	switch {
	case err != nil:
		return 0, err
	case id == 0 && objects == 0:
		return 0, nil
	case id != schema.applicationID() || version < 0:
		return 0, fmt.Errorf("this SQLite file is not a %s of Pillar for Go; choose another path", schema.Name)
	case version > int64(len(schema.Migrations)):
		return 0, fmt.Errorf("the file has schema version %d and this release reads up to %d; upgrade to open it",
			version, len(schema.Migrations))
	}
	return int(version), nil
}

func migrate(tx *Tx, schema Schema) error {
	version, err := checkVersion(tx, schema) // Another process may have come first.
	if err != nil {
		return err
	}
	for i, script := range schema.Migrations[version:] {
		if err := sqlitex.ExecuteScript(tx.conn, script, nil); err != nil {
			return fmt.Errorf("migrate to version %d: %w", version+i+1, err)
		}
	}
	return sqlitex.ExecuteScript(tx.conn, fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d;",
		schema.applicationID(), len(schema.Migrations)), nil)
}

// backUp builds the copy under another name, so that path is whole or absent.
func backUp(tx *Tx, path string) error {
	return userfile.CreateWith(path, func(temp *os.File) error {
		return tx.Exec("VACUUM INTO ?", temp.Name())
	})
}
