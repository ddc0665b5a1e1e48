package sqlitedb

// TryRoom makes the transaction fail unless the disk has room for that many bytes,
// and keeps none of them. A mere update goes on working on a disk too full for a row.
func (tx *Tx) TryRoom(bytes int) error {
	if err := tx.Exec("CREATE TABLE room_trial AS SELECT zeroblob(?) AS filler", bytes); err != nil {
		return err
	}
	return tx.Exec("DROP TABLE room_trial")
}
