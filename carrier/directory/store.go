package directory

import (
	"cmp"
	"context"
	"time"

	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/tier"
)

// A record belongs to a key, not to a URL: whoever comes to serve a URL gets a
// record of their own. Times are Unix milliseconds, and 0 for never.
var schema = sqlitedb.Schema{Name: "directory", Migrations: []string{`
CREATE TABLE seeds (
	local_id     TEXT PRIMARY KEY,
	uuaid        TEXT NOT NULL,
	public_key   TEXT NOT NULL,
	url          TEXT NOT NULL,
	operator     TEXT NOT NULL,
	region       TEXT NOT NULL,
	enrolled_at  INTEGER NOT NULL,
	signed_at    INTEGER NOT NULL, -- of the last announcement that the seed signed
	probed_at    INTEGER NOT NULL,
	passed_at    INTEGER NOT NULL,
	probes       INTEGER NOT NULL,
	passed       INTEGER NOT NULL,
	failures     INTEGER NOT NULL, -- in a row
	last_failure TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX seeds_by_url ON seeds (url);
`}}

const columns = `uuaid, public_key, url, operator, region, enrolled_at, signed_at, probed_at, passed_at,
	probes, passed, failures, last_failure`

const day = 24 * time.Hour

// record is what the directory knows of one seed.
type record struct {
	peer                  keychain.Peer
	url, operator, region string

	enrolledAt, signedAt, probedAt, passedAt time.Time
	probes, passed, failures                 int
	lastFailure                              string
}

func (r *record) standing(now time.Time) tier.Standing {
	return tier.SeedRecord{
		EnrolledAt:          r.enrolledAt,
		Probes:              r.probes,
		ProbesPassed:        r.passed,
		RoundTrips:          r.passed, // No probe passes without one.
		ConsecutiveFailures: r.failures,
	}.Standing(now)
}

// seenAt is when the seed last proved that it serves its URL.
func (r *record) seenAt() time.Time { return cmp.Or(r.passedAt, r.enrolledAt) }

// abandoned reports whether the seed has been dark for as long as it had served,
// from one day to thirty. A short-lived seed thus holds no place for long.
func (r *record) abandoned(now time.Time) bool {
	patience := min(max(r.seenAt().Sub(r.enrolledAt), day), 30*day)
	return r.standing(now).Demoted && now.Sub(r.seenAt()) > patience
}

func queryRecords(tx *sqlitedb.Tx, where string, args ...any) (records []*record, err error) {
	err = tx.Query("SELECT "+columns+" FROM seeds "+where, func(row sqlitedb.Row) error {
		r := &record{
			peer: keychain.Peer{UUAID: keychain.UUAID(row.Text(0))},
			url:  row.Text(2), operator: row.Text(3), region: row.Text(4),
			enrolledAt: row.Time(5), signedAt: row.Time(6), probedAt: row.Time(7), passedAt: row.Time(8),
			probes: int(row.Int(9)), passed: int(row.Int(10)), failures: int(row.Int(11)), lastFailure: row.Text(12),
		}
		records = append(records, r)
		return r.peer.PublicKey.UnmarshalText([]byte(row.Text(1)))
	}, args...)
	return records, err
}

// findRecord returns nil for a key that is not enrolled.
func findRecord(tx *sqlitedb.Tx, localID string) (*record, error) {
	records, err := queryRecords(tx, "WHERE local_id = ?", localID)
	if err != nil || len(records) == 0 {
		return nil, err
	}
	return records[0], nil
}

func (r *record) save(tx *sqlitedb.Tx) error {
	return tx.Exec("REPLACE INTO seeds (local_id, "+columns+") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		r.peer.UUAID.LocalID(), r.peer.UUAID.String(), r.peer.PublicKey.String(), r.url, r.operator, r.region,
		sqlitedb.Millis(r.enrolledAt), sqlitedb.Millis(r.signedAt), sqlitedb.Millis(r.probedAt), sqlitedb.Millis(r.passedAt),
		r.probes, r.passed, r.failures, r.lastFailure)
}

// change writes, and makes the ranking stale.
func (s *Server) change(ctx context.Context, apply func(*sqlitedb.Tx) error) error {
	defer s.changes.Add(1)
	return s.service.DB.Write(ctx, apply)
}

func (s *Server) record(ctx context.Context, localID string) (found *record, err error) {
	err = s.service.DB.Read(ctx, func(tx *sqlitedb.Tx) error {
		found, err = findRecord(tx, localID)
		return err
	})
	return found, err
}

func (s *Server) records(ctx context.Context, where string, args ...any) (records []*record, err error) {
	err = s.service.DB.Read(ctx, func(tx *sqlitedb.Tx) error {
		records, err = queryRecords(tx, where, args...)
		return err
	})
	return records, err
}
