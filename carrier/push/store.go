package push

import (
	"context"
	"fmt"
	"time"

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/internal/sqlitedb"
)

const (
	// rememberMail is how long an envelope is known again. It outlasts a carrier's
	// usual 14 days, so one that comes back after an outage brings nothing twice.
	rememberMail = 15 * day
	// maxRemembered bounds that for one identity, since a carrier can invent mail. The
	// surplus is dropped once in trimEvery envelopes.
	maxRemembered = 10_000
	trimEvery     = 1000
	// keepIdle is how long an identity is kept once it has no current poll token
	// and has stopped registering.
	keepIdle = 30 * day
)

// Times are Unix milliseconds, and 0 for never. No id is ever used twice, so work
// that outlives its row finds nothing.
var schema = sqlitedb.Schema{Name: "push relay", Migrations: []string{`
CREATE TABLE identities (
	id            INTEGER PRIMARY KEY AUTOINCREMENT,
	uuaid         TEXT NOT NULL UNIQUE,
	registered_at INTEGER NOT NULL,
	poll_token    BLOB,
	token_ends    INTEGER NOT NULL DEFAULT 0,
	watched_since INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX identities_by_token_end ON identities (token_ends);

CREATE TABLE devices (
	id            INTEGER PRIMARY KEY AUTOINCREMENT,
	identity      INTEGER NOT NULL REFERENCES identities ON DELETE CASCADE,
	platform      TEXT NOT NULL,
	token         TEXT NOT NULL,
	registered_at INTEGER NOT NULL,
	pending       INTEGER NOT NULL DEFAULT 0, -- envelopes that no push has told of
	pushed_at     INTEGER NOT NULL DEFAULT 0,
	UNIQUE (token, platform, identity)
) STRICT;
CREATE INDEX devices_by_identity ON devices (identity);

CREATE TABLE cursors (
	identity  INTEGER NOT NULL REFERENCES identities ON DELETE CASCADE,
	carrier   TEXT NOT NULL,
	seq       INTEGER NOT NULL,
	mark      TEXT NOT NULL,
	caught_up INTEGER NOT NULL, -- whether the mail from before watched_since has been read
	PRIMARY KEY (identity, carrier)
) STRICT, WITHOUT ROWID;

CREATE TABLE seen (
	identity INTEGER NOT NULL REFERENCES identities ON DELETE CASCADE,
	digest   INTEGER NOT NULL, -- of an envelope's sender and id
	at       INTEGER NOT NULL,
	PRIMARY KEY (identity, digest)
) STRICT, WITHOUT ROWID;
`}}

func queryIDs(tx *sqlitedb.Tx, query string, args ...any) (ids []int64, err error) {
	err = tx.Query(query, func(row sqlitedb.Row) error {
		ids = append(ids, row.Int(0))
		return nil
	}, args...)
	return ids, err
}

func watchedIdentities(tx *sqlitedb.Tx) ([]int64, error) {
	return queryIDs(tx, "SELECT id FROM identities WHERE token_ends >= ?", time.Now().UnixMilli())
}

// removeDevices deletes registrations, and the identities that have none left,
// whose ids it returns.
func removeDevices(tx *sqlitedb.Tx, where string, args ...any) (forgotten []int64, err error) {
	identities, err := queryIDs(tx, "DELETE FROM devices WHERE "+where+" RETURNING identity", args...)
	if err != nil {
		return nil, err
	}
	for _, id := range identities {
		err := tx.Exec("DELETE FROM identities WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM devices WHERE identity = ?1)", id)
		if err != nil {
			return nil, err
		}
		if tx.Changes() > 0 {
			forgotten = append(forgotten, id)
		}
	}
	return forgotten, nil
}

func forgetOld(tx *sqlitedb.Tx) error {
	now := time.Now()
	if err := tx.Exec("DELETE FROM identities WHERE max(token_ends, registered_at) < ?", now.Add(-keepIdle).UnixMilli()); err != nil {
		return err
	}
	return tx.Exec("DELETE FROM seen WHERE at < ?", now.Add(-rememberMail).UnixMilli())
}

func forgetSurplus(tx *sqlitedb.Tx, identity int64) error {
	return tx.Exec(`DELETE FROM seen WHERE identity = ?1 AND digest IN
		(SELECT digest FROM seen WHERE identity = ?1 ORDER BY at DESC LIMIT -1 OFFSET ?2)`, identity, maxRemembered)
}

// checkKey refuses a file whose poll tokens name another key: the relay would look
// well, and every carrier would refuse it.
func (s *Server) checkKey(tx *sqlitedb.Tx) error {
	return tx.Query("SELECT poll_token FROM identities WHERE token_ends >= ? LIMIT 1", func(row sqlitedb.Row) error {
		token, err := delegation.Parse(row.Bytes(0))
		if err == nil && token.Delegate().PublicKey != s.config.Identity.PublicKey() {
			err = fmt.Errorf("the poll tokens in %s are for the relay key %s; start with that key, or with a new file if it is lost",
				s.config.Path, token.Delegate().PublicKey)
		}
		return err
	}, time.Now().UnixMilli())
}

func (s *Server) totals(ctx context.Context) (registrations, pollTokens int64, err error) {
	err = s.service.DB.Read(ctx, func(tx *sqlitedb.Tx) error {
		const query = "SELECT (SELECT count(*) FROM devices), count(*) FROM identities WHERE token_ends >= ?"
		return tx.Query(query, func(row sqlitedb.Row) error {
			registrations, pollTokens = row.Int(0), row.Int(1)
			return nil
		}, time.Now().UnixMilli())
	})
	return registrations, pollTokens, err
}
