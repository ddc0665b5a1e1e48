package sqlitedb_test

import (
	"context"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/sqlitedb"
)

func openMarks(t *testing.T, path string) *sqlitedb.DB {
	db, err := sqlitedb.Open(path, sqlitedb.Schema{Name: "marks", Migrations: []string{"CREATE TABLE marks (n)"}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func TestOnlyAnUnsyncedWriteSkipsTheSync(t *testing.T) {
	const normal, full = 1, 2
	db := openMarks(t, filepath.Join(t.TempDir(), "marks.db"))
	var levels []int64
	for _, write := range []func(context.Context, func(*sqlitedb.Tx) error) error{db.Write, db.WriteUnsynced, db.WriteUnsynced, db.Write} {
		require.NoError(t, write(t.Context(), func(tx *sqlitedb.Tx) error {
			level, err := tx.Int("SELECT synchronous FROM pragma_synchronous")
			levels = append(levels, level)
			return err
		}))
	}
	require.Equal(t, []int64{full, normal, normal, full}, levels)
}

func TestForeignVersionFollowsOnlyTheWritesOfOthers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "marks.db")
	db, other := openMarks(t, path), openMarks(t, path)
	versionAfter := func(writer *sqlitedb.DB) int64 {
		require.NoError(t, writer.Write(t.Context(), func(tx *sqlitedb.Tx) error { return tx.Exec("INSERT INTO marks VALUES (1)") }))
		version, err := db.ForeignVersion(t.Context())
		require.NoError(t, err)
		return version
	}
	first := versionAfter(db)
	require.Equal(t, first, versionAfter(db))
	require.NotEqual(t, first, versionAfter(other))
}
