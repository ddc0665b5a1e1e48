package broker

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/internal/service"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// A row outlives its file by a day, to count towards the quotas and to say what
// became of the object. A file is written before its row says so and removed
// after, so a crash can leave only files too many, which the next start removes.
var schema = sqlitedb.Schema{Name: "broker", Migrations: []string{`
CREATE TABLE objects (
	id             TEXT PRIMARY KEY,
	sender         TEXT NOT NULL,
	recipient      TEXT NOT NULL,
	sha256         TEXT NOT NULL,
	bytes          INTEGER NOT NULL,
	expires_at     TEXT NOT NULL,
	self_certified INTEGER NOT NULL,
	account        TEXT NOT NULL,
	network        INTEGER NOT NULL,
	created        INTEGER NOT NULL,
	state          TEXT NOT NULL,
	deadline       INTEGER NOT NULL,
	on_disk        INTEGER NOT NULL DEFAULT 0,
	redeems        INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX objects_account ON objects (account, created);
CREATE INDEX objects_network ON objects (network, created) WHERE self_certified;
CREATE INDEX objects_deadline ON objects (on_disk, deadline);

CREATE TABLE secret (key BLOB NOT NULL);
INSERT INTO secret VALUES (randomblob(32));
`}}

type state string

const (
	reserved    state = "reserved"
	finalized   state = "finalized"
	quarantined state = "quarantined"
)

type object struct {
	protocol.Object
	selfCertified bool
	state         state
	// deadline ends the reservation or, once that is finalized, the blob.
	deadline time.Time
	onDisk   bool
	redeems  int64
}

func (o *object) lapsed() bool { return now().After(o.deadline) }

// checkAvailable says why an object, which may be nil, cannot be downloaded.
func (o *object) checkAvailable() error {
	switch {
	case o == nil:
		return protocol.ErrNotFound
	case o.state != finalized:
		return protocol.ErrUnavailable
	case o.lapsed():
		return protocol.ErrExpired
	}
	return nil
}

// store keeps the rows and the files in step.
type store struct {
	db     *sqlitedb.DB
	dir    string
	logger *slog.Logger
	// secret signs tickets and hides networks.
	secret  []byte
	room    room
	expired atomic.Int64

	accountQuota quota[string]
	networkQuota quota[int64]
}

func openStore(frame *service.Service, config ServerConfig) (*store, error) {
	dir, err := filepath.Abs(config.Path + ".objects")
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	limits := config.Limits
	s := &store{
		db: frame.DB, dir: dir, logger: frame.Logger, room: room{limits: limits},
		accountQuota: newQuota[string](`account = ?`, limits.DailyObjects, limits.DailyBytes, protocol.ErrDailyQuota),
		networkQuota: newQuota[int64](`self_certified AND network = ?`, limits.NetworkObjects, limits.NetworkBytes, protocol.ErrNetworkQuota),
	}
	return s, s.db.Read(context.Background(), func(tx *sqlitedb.Tx) error {
		err := tx.Query(`SELECT key, count(id), total(bytes), total(bytes * self_certified)
			FROM secret LEFT JOIN objects ON on_disk = 1`, func(row sqlitedb.Row) error {
			s.secret, s.room.used = row.Bytes(0), usage{row.Int(1), row.Int(2), row.Int(3)}
			return nil
		})
		if err != nil {
			return err
		}
		return s.removeOrphans(tx)
	})
}

const objectColumns = `id, sender, recipient, sha256, bytes, expires_at, self_certified, state, deadline, on_disk, redeems`

func scanObject(row sqlitedb.Row) *object {
	terms := protocol.Terms{Recipient: keychain.UUAID(row.Text(2)), SHA256: row.Text(3), Bytes: row.Int(4), ExpiresAt: row.Text(5)}
	return &object{
		ID: row.Text(0), Sender: keychain.UUAID(row.Text(1)), Terms: terms,
		selfCertified: row.Bool(6), state: state(row.Text(7)), deadline: row.Time(8), onDisk: row.Bool(9), redeems: row.Int(10),
	}
}

// readObject returns nil if there is no such object.
func readObject(tx *sqlitedb.Tx, id string) (o *object, err error) {
	err = tx.Query(`SELECT `+objectColumns+` FROM objects WHERE id = ?`, func(row sqlitedb.Row) error {
		o = scanObject(row)
		return nil
	}, id)
	return o, err
}

func (s *store) get(ctx context.Context, id string) (o *object, err error) {
	err = s.db.Read(ctx, func(tx *sqlitedb.Tx) error {
		o, err = readObject(tx, id)
		return err
	})
	return o, err
}

// insert adds a reservation if the daily quotas allow it.
func (s *store) insert(ctx context.Context, o *object, network int64) error {
	account := o.Sender.LocalID()
	return s.db.Write(ctx, func(tx *sqlitedb.Tx) error {
		if err := s.accountQuota.take(tx, account, o); err != nil {
			return err
		}
		if o.selfCertified {
			if err := s.networkQuota.take(tx, network, o); err != nil {
				return err
			}
		}
		return tx.Exec(`INSERT INTO objects (`+objectColumns+`, account, network, created) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0, ?, ?, ?)`,
			o.ID, o.Sender.String(), o.Recipient.String(), o.SHA256, o.Bytes, o.ExpiresAt, o.selfCertified,
			string(o.state), o.deadline.UnixMilli(), account, network, now().UnixMilli())
	})
}

// faultError, returned by the change of an update, quarantines the object.
type faultError struct{ refused *refusal.Error }

func (e faultError) Error() string { return e.refused.Error() }
func (e faultError) Unwrap() error { return e.refused }

// update commits what change does to an object, which is nil if there is none.
func (s *store) update(ctx context.Context, id string, change func(*object) error) (o *object, err error) {
	var verdict error
	var hadFile bool
	err = s.db.Write(ctx, func(tx *sqlitedb.Tx) (err error) {
		if o, err = readObject(tx, id); err != nil {
			return err
		}
		hadFile = o != nil && o.onDisk
		verdict = change(o)
		if _, faulty := errors.AsType[faultError](verdict); faulty {
			o.state, o.onDisk = quarantined, false
		} else if verdict != nil {
			return verdict
		}
		return tx.Exec(`UPDATE objects SET state = ?, deadline = ?, on_disk = ?, redeems = ? WHERE id = ?`,
			string(o.state), o.deadline.UnixMilli(), o.onDisk, o.redeems, id)
	})
	if err != nil {
		return nil, err
	}
	if hadFile && !o.onDisk {
		s.removeFile(o)
	}
	return o, verdict
}

// sweep removes the files of lapsed objects, and a day later their rows.
func (s *store) sweep(ctx context.Context) error {
	const page = 256
	for more := true; more; {
		var lapsed []*object
		err := s.db.Write(ctx, func(tx *sqlitedb.Tx) error {
			err := tx.Exec(`DELETE FROM objects WHERE id IN (SELECT id FROM objects WHERE on_disk = 0 AND deadline < ? LIMIT ?)`,
				now().Add(-day).UnixMilli(), page)
			if more = tx.Changes() == page; err != nil {
				return err
			}
			return tx.Query(`UPDATE objects SET on_disk = 0
				WHERE id IN (SELECT id FROM objects WHERE on_disk = 1 AND deadline < ? LIMIT ?) RETURNING `+objectColumns,
				func(row sqlitedb.Row) error {
					lapsed = append(lapsed, scanObject(row))
					return nil
				}, now().UnixMilli(), page)
		})
		if err != nil {
			return err
		}
		for _, o := range lapsed {
			s.removeFile(o)
		}
		s.expired.Add(int64(len(lapsed)))
		more = more || len(lapsed) == page
	}
	return nil
}
