package sqlitedb

import "context"

// ForeignVersion returns a number that changes when someone else, usually
// another process, has written to the file. Writes through db leave it as it is.
func (db *DB) ForeignVersion(ctx context.Context) (version int64, err error) {
	err = db.use(ctx, db.writer, func(tx *Tx) error {
		version, err = tx.Int("PRAGMA data_version")
		return err
	})
	return version, err
}
