package mailbox

import (
	"context"
	"time"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// The quarantine's use is counted by the sender's local id, with "" for all that
// has no proven sender, and once more under accountTotal.
const accountTotal = "*"

// entryOverhead keeps a flood of tiny mail from being free.
const entryOverhead = 512

// factDropped counts the mail for which the quarantine had no room.
const factDropped fact[int64] = "quarantine-dropped"

func (t *intake) quarantine(in *arrival, reason string) error {
	if seq, err := findEntry(t.tx, in.origin, in.id, in.peer.UUAID); seq != 0 || err != nil {
		return err
	}
	account, size := in.peer.UUAID.LocalID(), int64(len(in.envelope)+len(in.payload)+entryOverhead)
	full, err := exists(t.tx, `SELECT 1 FROM quarantine_use WHERE account = ?2 AND size + ?1 > ?3 OR account = ?4 AND size + ?1 > ?5`,
		size, account, t.options.QuarantinePerKey, accountTotal, t.options.QuarantineTotal)
	if err != nil {
		return err
	}
	if full && !in.known {
		t.counts.Dropped++
		dropped, err := factDropped.get(t.tx)
		if err != nil {
			return err
		}
		return factDropped.set(t.tx, dropped+1)
	}

	t.counts.Quarantined++
	if _, err := t.append(&in.record); err != nil {
		return err
	}
	return enterQuarantine(t.tx, in.seq, account, size, reason)
}

func enterQuarantine(tx *sqlitedb.Tx, seq int64, account string, size int64, reason string) error {
	if err := tx.Exec(`INSERT INTO quarantine VALUES (?, ?, ?, ?)`, seq, account, size, reason); err != nil {
		return err
	}
	return tx.Exec(`INSERT INTO quarantine_use VALUES (?1, ?3), (?2, ?3) ON CONFLICT DO UPDATE SET size = size + ?3`, account, accountTotal, size)
}

// leaveQuarantine does nothing to mail that is not in it.
func leaveQuarantine(tx *sqlitedb.Tx, seq int64) error {
	return execAll(tx, []string{
		`UPDATE quarantine_use SET size = quarantine_use.size - q.size FROM quarantine q
			WHERE q.seq = ? + 0 AND quarantine_use.account IN (q.account, '` + accountTotal + `')`,
		`DELETE FROM quarantine_use WHERE size = 0 AND account = (SELECT account FROM quarantine WHERE seq = ? + 0)`,
		`DELETE FROM quarantine WHERE seq = ?`,
	}, seq)
}

// Release admits one piece of quarantined mail as if it had just arrived, whatever
// the policy. It takes mail whose delegation ran out in transit, though only the
// delegate's own date shows that it was sealed in time. Mail that is forged or
// cannot be decrypted is [ErrNotAuthentic].
func (a *Agent) Release(ctx context.Context, seq int64) error {
	stored, err := glance(ctx, a.box, func(tx *sqlitedb.Tx) (*record, error) {
		if err := requireQuarantined(tx, seq); err != nil {
			return nil, err
		}
		return loadRecord(tx, seq)
	})
	if err != nil {
		return err
	}
	env, _, err := openAsOf(stored.envelope, time.UnixMilli(stored.at))
	in := a.identify(carrier.Mail{Envelope: env, Raw: stored.envelope, Err: err})
	if in.fault == nil {
		a.unseal(in)
	}
	if in.fault != nil {
		return ErrNotAuthentic.WithCause(in.fault)
	}

	var store *intake
	err = a.box.write(ctx, func(tx *sqlitedb.Tx) (err error) {
		if store, err = a.newIntake(tx); err != nil {
			return err
		}
		return store.release(seq, in)
	})
	if err == nil {
		a.box.wake(store.topics...)
	}
	return err
}

func (t *intake) release(seq int64, in *arrival) error {
	if err := requireQuarantined(t.tx, seq); err != nil {
		return err
	}
	answer, err := t.matchAnswer(in)
	if err != nil {
		return err
	}
	added, err := t.append(&in.record)
	if err != nil {
		return err
	}
	// Mail that was stored under its hash now has an entry under its sender and id.
	if in.seq != seq {
		if err := dismiss(t.tx, seq); err != nil {
			return err
		}
	}
	held, err := exists(t.tx, `SELECT 1 FROM quarantine WHERE seq = ?`, in.seq)
	if err != nil || !added && !held {
		return err
	}
	if err := leaveQuarantine(t.tx, in.seq); err != nil {
		return err
	}
	return t.admit(in, answer)
}

func requireQuarantined(tx *sqlitedb.Tx, seq int64) error {
	entry, err := readEntry(tx, seq)
	if err == nil && entry.State != Quarantined {
		return wrongState(entry)
	}
	return err
}
