package sqlitedb

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGlanceSeesOnlyWhatIsCommitted(t *testing.T) {
	db := open(t, tempPath(t), notes)
	glance := func() (rows int64, err error) {
		err = db.Glance(t.Context(), func(tx *Tx) (err error) {
			rows, err = tx.Int("SELECT count(*) FROM note")
			return err
		})
		return rows, err
	}

	during := int64(-1)
	require.NoError(t, db.Write(t.Context(), func(tx *Tx) (err error) {
		if err := tx.Exec("INSERT INTO note VALUES (1)"); err != nil {
			return err
		}
		during, err = glance() // The writer is busy, so this takes a reader.
		return err
	}))
	require.Zero(t, during)
	after, err := glance()
	require.NoError(t, err)
	require.EqualValues(t, 1, after)

	require.NoError(t, db.Close())
	_, err = glance()
	require.ErrorIs(t, err, ErrClosed)
}
