package mailbox

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/refusal"
)

// freshFor leaves an hour of the carriers' 24 for clocks that differ.
const freshFor = 23 * time.Hour

// owedToCarrier holds for the rows of outbox that carrier ?1 may yet accept.
const owedToCarrier = `NOT refused AND ?1 NOT IN (SELECT value FROM json_each(refused_by))`

var errDismissed = &refusal.Error{Code: "dismissed", Fix: "This mail was dismissed before a carrier had it; send it as new mail"}

// sendStatus is how far outbound mail has come. The zero value is "accepted".
type sendStatus struct {
	queued    bool
	refusedBy []string
	// refusal is set once the mail is refused for good.
	refusal error
}

func readSendStatus(tx *sqlitedb.Tx, seq int64) (status sendStatus, err error) {
	err = tx.Query(`SELECT refused, reason, refused_by FROM outbox WHERE seq = ?`, func(row sqlitedb.Row) error {
		if status.queued = !row.Bool(0); !status.queued {
			code, fix, _ := strings.Cut(row.Text(1), ": ")
			status.refusal = &refusal.Error{Code: code, Fix: fix}
		}
		return json.Unmarshal(row.Bytes(2), &status.refusedBy)
	}, seq)
	if err != nil {
		return status, err
	}
	dismissed, err := isDismissed(tx, seq)
	if dismissed {
		status.refusal = errDismissed
	}
	return status, err
}

// obstacles returns the failure of each carrier that might take the mail, or
// nothing if one of them is working.
func (s sendStatus) obstacles(all []courierFailure) (obstacles []courierFailure) {
	for _, failure := range all {
		if slices.Contains(s.refusedBy, failure.courier.url) {
			continue
		}
		if failure.err == nil {
			return nil
		}
		obstacles = append(obstacles, failure)
	}
	return obstacles
}

// adoptOutbox gives a carrier its copies of mail that was replayed, or was queued
// for other carriers.
func (a *Agent) adoptOutbox(ctx context.Context, url string) error {
	const missing = ` FROM outbox o WHERE NOT EXISTS (SELECT 1 FROM copies c WHERE c.carrier = ?1 AND c.seq = o.seq) AND ` + owedToCarrier
	found, err := view(ctx, a.box, func(tx *sqlitedb.Tx) (bool, error) { return exists(tx, `SELECT 1`+missing+` LIMIT 1`, url) })
	if !found {
		return err
	}
	return a.box.write(ctx, func(tx *sqlitedb.Tx) error { return tx.Exec(`INSERT INTO copies SELECT ?1, seq, line`+missing, url) })
}

// parcel is one copy on its way to one carrier.
type parcel struct {
	*record
	status sendStatus
}

// loadParcel returns nil if another process has delivered the copy, or its blob has
// yet to be uploaded.
func loadParcel(tx *sqlitedb.Tx, url string, seq int64) (*parcel, error) {
	if due, err := exists(tx, `SELECT 1 FROM copies WHERE carrier = ? AND seq = ?`, url, seq); !due {
		return nil, err
	}
	r, err := loadRecord(tx, seq)
	if err != nil {
		return nil, err
	}
	if r.travelsAsBlob() {
		if fresh, err := hasFreshRef(tx, seq); !fresh {
			return nil, err
		}
	}
	err = tx.Query(`SELECT envelope FROM resealed WHERE seq = ?`, func(row sqlitedb.Row) error {
		r.envelope = row.Bytes(0)
		return nil
	}, seq)
	if err != nil {
		return nil, err
	}
	status, err := readSendStatus(tx, seq)
	return &parcel{record: r, status: status}, err
}

// errNotWorthSending is the verdict on a spare copy that has grown too old.
var errNotWorthSending = &refusal.Error{Code: "not-worth-sending", Fix: "Another carrier has this mail, or it has been given up"}

// deliver returns nil if the carrier holds the parcel afterwards.
func (a *Agent) deliver(ctx context.Context, url string, p *parcel) error {
	if p.status.refusal != nil || p.envelope == nil {
		return errNotWorthSending
	}
	env, lapsed, err := openAsOf(p.envelope, time.Now())
	if err != nil {
		return &ChainError{p.seq, "had its body altered"}
	}
	if lapsed || time.Since(env.CreatedAt()).Abs() > freshFor {
		if !p.status.queued {
			return errNotWorthSending
		}
		if env, err = a.reseal(ctx, p.record, env); err != nil {
			return err
		}
	}
	err = a.handOver(ctx, url, p.peer, env)
	if errors.Is(err, refusal.ErrEnvelopeIDConflict) {
		return nil // An id is used twice only for the same mail, so that had arrived.
	}
	return err
}

// reseal gives mail a new date under the same id.
func (a *Agent) reseal(ctx context.Context, r *record, old *envelope.Envelope) (*envelope.Envelope, error) {
	plaintext, err := a.vault.read(r)
	if err != nil {
		return nil, err
	}
	fresh := envelope.Draft{To: r.peer, Kind: r.kind, Payload: plaintext, ID: r.id, Delegation: old.Delegation()}
	if fresh.Delegation != nil && a.delegation != nil && a.delegation.Principal().UUAID == old.Sender() {
		fresh.Delegation = a.delegation
	}
	env, err := envelope.Seal(a.id, fresh)
	if err != nil {
		return nil, err
	}
	return env, a.box.write(ctx, func(tx *sqlitedb.Tx) error {
		return tx.Exec(`REPLACE INTO resealed VALUES (?, ?)`, r.seq, env.Bytes())
	})
}

// isFinal reports whether trying the same delivery again is pointless.
func isFinal(err error) bool { return refusal.Code(err) != "" && !refusal.Temporary(err) }

// recordDelivery stores a carrier's last word on a parcel: nil, or a refusal.
func (a *Agent) recordDelivery(ctx context.Context, url string, p *parcel, refused error) error {
	return a.box.note(context.WithoutCancel(ctx), func(tx *sqlitedb.Tx) error {
		if err := tx.Exec(`DELETE FROM copies WHERE carrier = ? AND seq = ?`, url, p.seq); err != nil {
			return err
		}
		if refused == nil {
			return tx.Exec(`DELETE FROM outbox WHERE seq = ?`, p.seq)
		}
		status, err := readSendStatus(tx, p.seq)
		if err != nil || !status.queued {
			return err
		}
		a.log.Warn("a carrier refused mail", "carrier", url, "id", p.id, "error", refused)
		refusedBy := append(status.refusedBy, url)
		hope := slices.ContainsFunc(a.routes(), func(other string) bool { return !slices.Contains(refusedBy, other) })
		list, err := json.Marshal(refusedBy)
		if err != nil {
			return err
		}
		return tx.Exec(`UPDATE outbox SET refused_by = ?, refused = ?, reason = ? WHERE seq = ?`, string(list), !hope, refused.Error(), p.seq)
	}, topicMail(p.id), topicSent)
}
