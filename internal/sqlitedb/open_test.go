package sqlitedb

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"zombiezen.com/go/sqlite"
	"zombiezen.com/go/sqlite/sqlitex"
)

const childVariable = "SQLITEDB_TEST_CHILD"

var notes = Schema{Name: "notebook", Migrations: []string{"CREATE TABLE note (body)"}}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func tempPath(t *testing.T) string { return filepath.Join(t.TempDir(), "notes.db") }

func open(t *testing.T, path string, schema Schema) *DB {
	t.Helper()
	db, err := Open(path, schema)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func execute(db *DB, statement string, args ...any) error {
	return db.Write(context.Background(), func(tx *Tx) error { return tx.Exec(statement, args...) })
}

func add(db *DB, body any) error { return execute(db, "INSERT INTO note (body) VALUES (?)", body) }

func count(t *testing.T, db *DB) (n int64) {
	t.Helper()
	require.NoError(t, db.Read(t.Context(), func(tx *Tx) (err error) {
		n, err = tx.Int("SELECT count(*) FROM note")
		return err
	}))
	return n
}

// alter changes a file as another program would.
func alter(t *testing.T, path string, statements ...string) {
	t.Helper()
	conn, err := sqlite.OpenConn(path, sqlite.OpenReadWrite|sqlite.OpenCreate)
	require.NoError(t, err)
	for _, statement := range statements {
		require.NoError(t, sqlitex.ExecuteTransient(conn, statement, nil))
	}
	require.NoError(t, conn.Close())
}

func TestNewFileIsPrivateAndDurable(t *testing.T) {
	path := tempPath(t)
	db := open(t, path, notes)
	require.NoError(t, db.Write(t.Context(), func(tx *Tx) error {
		return tx.Query(`SELECT * FROM pragma_journal_mode, pragma_synchronous, pragma_auto_vacuum, pragma_foreign_keys`,
			func(row Row) error {
				assert.Equal(t, []any{"wal", int64(2), int64(2), true}, []any{row.Text(0), row.Int(1), row.Int(2), row.Bool(3)})
				return nil
			})
	}))
	for _, suffix := range []string{"", "-wal", "-shm"} {
		info, err := os.Stat(path + suffix)
		require.NoError(t, err)
		if runtime.GOOS != "windows" {
			require.EqualValues(t, 0o600, info.Mode().Perm())
		}
	}
}

func TestMigrationsRunOnceAndWhole(t *testing.T) {
	path := tempPath(t)
	require.NoError(t, open(t, path, notes).Close())
	const insert = "INSERT INTO note VALUES (1)"

	_, err := Open(path, Schema{Name: notes.Name, Migrations: []string{notes.Migrations[0], insert, "nonsense"}})
	require.ErrorContains(t, err, "migrate to version 3")
	for range 2 {
		db := open(t, path, Schema{Name: notes.Name, Migrations: []string{notes.Migrations[0], insert}})
		require.EqualValues(t, 1, count(t, db))
	}
}

func TestRefusedFileIsLeftAlone(t *testing.T) {
	ours := func(t *testing.T, path string) { require.NoError(t, open(t, path, notes).Close()) }
	for name, c := range map[string]struct {
		prepare func(t *testing.T, path string)
		message string
	}{
		"foreign": {func(t *testing.T, path string) { alter(t, path, "CREATE TABLE other (x)") }, "is not a notebook"},
		"another kind": {func(t *testing.T, path string) {
			require.NoError(t, open(t, path, Schema{Name: "diary", Migrations: notes.Migrations}).Close())
		}, "is not a notebook"},
		"newer":    {func(t *testing.T, path string) { ours(t, path); alter(t, path, "PRAGMA user_version = 9") }, "schema version 9"},
		"negative": {func(t *testing.T, path string) { ours(t, path); alter(t, path, "PRAGMA user_version = -1") }, "is not a notebook"},
		"text": {func(t *testing.T, path string) {
			require.NoError(t, os.WriteFile(path, bytes.Repeat([]byte("text "), 500), 0o600))
		}, "not a database"},
		"cut short": {func(t *testing.T, path string) { ours(t, path); require.NoError(t, os.Truncate(path, 4096)) }, "malformed"},
	} {
		t.Run(name, func(t *testing.T) {
			path := tempPath(t)
			c.prepare(t, path)
			before, err := os.ReadFile(path)
			require.NoError(t, err)
			_, err = Open(path, notes)
			require.ErrorContains(t, err, c.message)
			require.ErrorContains(t, err, path)
			after, err := os.ReadFile(path)
			require.NoError(t, err)
			require.True(t, bytes.Equal(before, after))
		})
	}
}

func TestBadPaths(t *testing.T) {
	_, err := Open("", notes)
	require.ErrorContains(t, err, "the path is empty")
	_, err = Open(filepath.Join(t.TempDir(), "missing", "notes.db"), notes)
	require.ErrorIs(t, err, os.ErrNotExist)
	_, err = Open(t.TempDir(), notes)
	require.ErrorContains(t, err, "unable to open")
}

func TestRelativePathOutlivesChdir(t *testing.T) {
	t.Chdir(t.TempDir())
	db := open(t, "notes.db", notes)
	t.Chdir(t.TempDir())
	require.Zero(t, count(t, db))
}

func TestProcessesCreateOneFileAtOnce(t *testing.T) {
	const processes, files = 3, 8
	path := func(dir string, i int) string { return filepath.Join(dir, string(rune('a'+i))) }
	if dir := os.Getenv(childVariable); dir != "" {
		_, _ = os.Stdin.Read(make([]byte, 1)) // Returns when the parent closes it.
		for i := range files {
			require.NoError(t, add(open(t, path(dir, i), notes), "from a child"))
		}
		return
	}

	dir := t.TempDir()
	gate, start, err := os.Pipe()
	require.NoError(t, err)
	defer gate.Close()
	var children []*exec.Cmd
	for range processes {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), childVariable+"="+dir)
		child.Stdin, child.Stdout = gate, new(bytes.Buffer)
		require.NoError(t, child.Start())
		children = append(children, child)
	}
	require.NoError(t, start.Close())
	for _, child := range children {
		require.NoError(t, child.Wait(), "%s", child.Stdout)
	}
	for i := range files {
		require.EqualValues(t, processes, count(t, open(t, path(dir, i), notes)))
	}
}
