package sqlitedb

import "context"

// Glance is [DB.Read] for a few rows. It borrows the writing connection if that is
// idle, because each commit empties the readers' caches and leaves the writer's warm.
// Writes wait meanwhile.
func (db *DB) Glance(ctx context.Context, read func(*Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case tx := <-db.writer:
		defer func() { db.writer <- tx }()
		return db.explain(tx.transact("BEGIN", read))
	default:
		return db.Read(ctx, read)
	}
}
