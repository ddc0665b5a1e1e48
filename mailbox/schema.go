package mailbox

import (
	"encoding/json"
	"fmt"

	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// Only entries is history. The other tables say what is still to be done with
// an entry, so their size follows the work at hand and not the mailbox's age.
var schema = sqlitedb.Schema{Name: "mailbox", Migrations: []string{`
CREATE TABLE entries (
	seq       INTEGER PRIMARY KEY,
	origin    INTEGER NOT NULL,
	at        INTEGER NOT NULL,
	id        TEXT NOT NULL,
	peer      TEXT NOT NULL,
	peer_key  BLOB NOT NULL,
	kind      TEXT NOT NULL,
	body_hash BLOB NOT NULL,
	hash      BLOB NOT NULL
);
-- The id leads because it begins with the time, which keeps inserts together.
CREATE UNIQUE INDEX entries_once ON entries (id, origin, peer);

CREATE TABLE bodies (
	seq      INTEGER PRIMARY KEY,
	answers  TEXT NOT NULL,
	in_group INTEGER NOT NULL,
	payload  BLOB NOT NULL,
	envelope BLOB NOT NULL
);

-- Admitted mail that no handler has finished. Mail that is due again gets a new
-- ticket, so one scan in ticket order finds all work.
CREATE TABLE queue (
	ticket   INTEGER PRIMARY KEY AUTOINCREMENT,
	seq      INTEGER NOT NULL UNIQUE,
	sender   TEXT NOT NULL,
	kind     TEXT NOT NULL,
	unread   INTEGER NOT NULL,
	unacked  INTEGER NOT NULL,
	attempts INTEGER NOT NULL DEFAULT 0,
	deaths   INTEGER NOT NULL DEFAULT 0,
	due      INTEGER NOT NULL DEFAULT 0,
	dead     INTEGER NOT NULL DEFAULT 0,
	-- The handler's latest error, sealed.
	reason   BLOB
);
CREATE INDEX queue_unread ON queue (seq) WHERE unread;
CREATE INDEX queue_unacked ON queue (ticket) WHERE unacked;
CREATE INDEX queue_due ON queue (due) WHERE due > 0;
CREATE INDEX queue_dead ON queue (seq) WHERE dead;

CREATE TABLE quarantine (seq INTEGER PRIMARY KEY, account TEXT NOT NULL, size INTEGER NOT NULL, reason TEXT NOT NULL);
CREATE TABLE quarantine_use (account TEXT PRIMARY KEY, size INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE dismissed (seq INTEGER PRIMARY KEY);

-- Outbound mail that no carrier is known to hold.
CREATE TABLE outbox (
	seq        INTEGER PRIMARY KEY,
	line       TEXT NOT NULL,
	refused_by TEXT NOT NULL DEFAULT '[]',
	refused    INTEGER NOT NULL DEFAULT 0,
	reason     TEXT NOT NULL DEFAULT ''
);
-- What each carrier has yet to be given.
CREATE TABLE copies (carrier TEXT, seq INTEGER, line TEXT NOT NULL, PRIMARY KEY (carrier, seq)) WITHOUT ROWID;
CREATE TABLE resealed (seq INTEGER PRIMARY KEY, envelope BLOB NOT NULL);
CREATE TABLE answers (seq INTEGER PRIMARY KEY, ack INTEGER, reply INTEGER, failure INTEGER);

CREATE TABLE cursors (carrier TEXT PRIMARY KEY, seq INTEGER NOT NULL, mark TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE keys (uuaid TEXT PRIMARY KEY, key BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE allowed (uuaid TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE blocked (local_id TEXT PRIMARY KEY, uuaid TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE rosters (id TEXT PRIMARY KEY, name BLOB NOT NULL, members TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
` + blobSchema}}

// fact names one value of type T that a mailbox keeps about itself.
type fact[T any] string

// get returns the zero value for a fact that was never set.
func (f fact[T]) get(tx *sqlitedb.Tx) (value T, err error) {
	err = tx.Query(`SELECT value FROM facts WHERE name = ?`, func(row sqlitedb.Row) error {
		if err := json.Unmarshal(row.Bytes(0), &value); err != nil {
			return ErrDamaged.WithCause(fmt.Errorf("its %s: %w", string(f), err))
		}
		return nil
	}, string(f))
	return value, err
}

func (f fact[T]) set(tx *sqlitedb.Tx, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return tx.Exec(`REPLACE INTO facts VALUES (?, ?)`, string(f), string(text))
}

// collect returns what scan makes of each row of a query.
func collect[T any](tx *sqlitedb.Tx, query string, scan func(sqlitedb.Row) T, args ...any) (all []T, err error) {
	err = tx.Query(query, func(row sqlitedb.Row) error {
		all = append(all, scan(row))
		return nil
	}, args...)
	return all, err
}

// exists reports whether a query that begins with SELECT 1 has a row.
func exists(tx *sqlitedb.Tx, query string, args ...any) (bool, error) {
	one, err := tx.Int(query, args...)
	return one == 1, err
}

// execAll runs statements that take the same arguments.
func execAll(tx *sqlitedb.Tx, statements []string, args ...any) error {
	for _, statement := range statements {
		if err := tx.Exec(statement, args...); err != nil {
			return err
		}
	}
	return nil
}
