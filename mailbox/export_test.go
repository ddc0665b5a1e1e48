package mailbox

import (
	"context"

	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// Exec runs SQL on the mailbox's own connection, to damage it or to fill its disk.
func (b *Mailbox) Exec(statements ...string) error {
	return b.db.Write(context.Background(), func(tx *sqlitedb.Tx) error { return execAll(tx, statements) })
}

// PageSize is how many rows are read at a time.
const PageSize = pageSize

// UpdateSettings changes settings.json as no public call does.
func (h Home) UpdateSettings(change func(*Settings)) error { return h.updateSettings(change) }
