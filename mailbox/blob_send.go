package mailbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// mailLifetime is how long carriers keep mail, and so how long a blob is renewed.
const mailLifetime = 14 * 24 * time.Hour

// notStuckAtBroker holds for the rows of outbox that do not wait for an upload which
// has failed, or which an agent with ?2 brokers cannot make.
const notStuckAtBroker = `seq NOT IN (SELECT seq FROM transfers WHERE outbound = 1 AND (attempts > 0 OR ?2 = 0))`

// SendFile sends all of file, up to [blob.MaxSize] bytes, as mail of [KindFile].
// It needs a broker, heeds [WithKey], and returns as [Agent.Send] does.
//
// The mailbox keeps a copy. Until the recipient acks, for up to 14 days, a running
// agent uploads it again whenever the blob is about to expire.
func (a *Agent) SendFile(ctx context.Context, to keychain.Peer, file io.Reader, options ...SendOption) (id string, err error) {
	o := applyOptions(KindFile, options)
	if o.kind != KindFile {
		return "", fmt.Errorf("mailbox: a file has the kind %q", KindFile)
	}
	d, err := a.compose(to, nil, o)
	if err != nil {
		return "", err
	}
	mail, err := a.newBlobMail(d)
	if err != nil {
		return "", err
	}
	err = a.storeFile(ctx, &mail.record, file, func(tx *sqlitedb.Tx) (added bool, err error) {
		if err := learnKey(tx, to); err != nil {
			return false, err
		}
		return a.enqueue(tx, mail)
	})
	if err != nil {
		return "", err
	}
	a.box.wake(topicOutbox)
	return mail.id, a.awaitAcceptance(ctx, mail)
}

// sealAsBlob is seal for a payload that the carriers will not take; refused says why.
func (a *Agent) sealAsBlob(d draft, refused error) (*outgoing, error) {
	size := d.payload.size()
	if err := checkBlobSize(size); err != nil {
		return nil, err
	}
	mail, err := a.newBlobMail(d)
	if errors.Is(err, blob.ErrNoBroker) {
		return nil, needsBroker(size, refused)
	}
	if err != nil {
		return nil, err
	}
	mail.bulk = d.payload
	return mail, nil
}

// newBlobMail returns outbound mail that still lacks its payload.
func (a *Agent) newBlobMail(d draft) (*outgoing, error) {
	switch err := a.goOnline(); {
	case err != nil:
		return nil, err
	case len(a.brokers) == 0:
		return nil, blob.ErrNoBroker
	case d.delegation != nil:
		return nil, refusal.ErrBlobKeyUnproven.WithCause(errors.New("a delegate cannot sign a blob's reference in its principal's name"))
	}
	// What is wrong with the draft should show now, and not after the upload.
	if _, err := envelope.Seal(a.id, envelope.Draft{To: d.to, Kind: d.kind, ID: d.id}); err != nil {
		return nil, err
	}
	return &outgoing{
		line:   d.line,
		origin: originSent, at: time.Now().UnixMilli(), id: d.id, peer: d.to, kind: d.kind, answers: d.answers, envelope: []byte{},
	}, nil
}

// travelsAsBlob reports whether r is outbound mail without an envelope of its own.
func (r *record) travelsAsBlob() bool { return r.envelope != nil && len(r.envelope) == 0 }

// enqueueUpload is the part of enqueue for mail that travels as a blob.
func enqueueUpload(tx *sqlitedb.Tx, mail *outgoing) error {
	if !mail.travelsAsBlob() {
		return nil
	}
	return tx.Exec(`INSERT INTO transfers (seq, outbound, line, due) VALUES (?, 1, ?, ?)`, mail.seq, mail.line, mail.at)
}

// hasFreshRef reports whether blob mail has an envelope that a carrier may be given.
func hasFreshRef(tx *sqlitedb.Tx, seq int64) (bool, error) {
	return exists(tx, `SELECT 1 FROM transfers WHERE seq = ? AND fresh_until > ?`, seq, time.Now().UnixMilli())
}

// awaitUpload waits until blob mail has had an attempt. It returns nil also if the
// mail has been refused, which the outbox tells.
func (a *Agent) awaitUpload(ctx context.Context, mail *outgoing) error {
	changed, stop := a.box.signals.Watch(topicMail(mail.id))
	defer stop()
	for {
		reasons, err := view(context.WithoutCancel(ctx), a.box, func(tx *sqlitedb.Tx) ([]string, error) {
			return collect(tx, `SELECT t.reason FROM transfers t JOIN outbox o USING (seq) WHERE seq = ? AND fresh_until <= ? AND NOT refused`,
				func(row sqlitedb.Row) string { return row.Text(0) }, mail.seq, time.Now().UnixMilli())
		})
		switch {
		case err != nil:
			return ErrQueued.WithCause(err)
		case len(reasons) == 0:
			return nil
		case reasons[0] != "":
			return ErrQueued.WithCause(errors.New(reasons[0]))
		}
		select {
		case <-changed:
		case <-a.closing.Done():
			return ErrQueued.WithCause(ErrClosed)
		case <-ctx.Done():
			return ErrQueued.WithCause(ctx.Err())
		}
	}
}

// upload leaves the mail with a broker and its reference in the outbox.
func (a *Agent) upload(ctx context.Context, t transfer) error {
	again := t.renewAt != 0
	if again {
		if needed, err := a.needsRenewal(ctx, t); !needed {
			return err
		}
	}
	r, err := view(ctx, a.box, func(tx *sqlitedb.Tx) (*record, error) { return loadRecord(tx, t.seq) })
	if err != nil {
		return err
	}
	draft := blob.Draft{To: r.peer.UUAID, EnvelopeID: r.id, TTL: a.options.Blobs.TTL, Mail: blob.Mail{InReplyTo: r.answers}}
	if again {
		// A carrier that holds the first envelope would take no other under its id.
		draft.EnvelopeID, draft.Mail.Resends = envelope.NewID(), r.id
	}
	if r.kind != KindFile {
		draft.Mail.Wraps = r.kind
	}
	data, err := a.openParts(ctx, r)
	if err != nil {
		return err
	}
	ref, err := a.blobs.Upload(ctx, draft, data, blob.UploadOptions{Size: data.left, Progress: a.options.Blobs.progressOf(r.id)})
	if err != nil {
		return err
	}
	env, err := ref.Seal(a.id, r.peer)
	if err != nil {
		return err
	}

	renewAt := ref.Expiry().Add(-draft.TTL / 12).UnixMilli()
	freshUntil := min(renewAt, env.CreatedAt().Add(freshFor-time.Hour).UnixMilli())
	return a.box.write(context.WithoutCancel(ctx), func(tx *sqlitedb.Tx) error {
		err := tx.Exec(`UPDATE transfers SET line = '', attempts = 0, reason = '', due = ?1, fresh_until = ?1, renew_at = ?2 WHERE seq = ?3`,
			freshUntil, renewAt, t.seq)
		if err != nil || tx.Changes() == 0 { // Then the ack has come meanwhile.
			return err
		}
		return a.queueRef(tx, t.seq, env)
	}, topicOutbox, topicRequeued, topicMail(r.id))
}

func (a *Agent) queueRef(tx *sqlitedb.Tx, seq int64, env *envelope.Envelope) error {
	if err := tx.Exec(`REPLACE INTO resealed VALUES (?, ?)`, seq, env.Bytes()); err != nil {
		return err
	}
	for _, url := range a.routes() {
		if err := tx.Exec(`INSERT OR IGNORE INTO copies VALUES (?, ?, ?)`, url, seq, env.ID()); err != nil {
			return err
		}
	}
	return tx.Exec(`INSERT OR IGNORE INTO outbox (seq, line) VALUES (?, ?)`, seq, env.ID())
}

// needsRenewal reports whether mail that has been uploaded has to be again. If not,
// it postpones the transfer or ends it.
func (a *Agent) needsRenewal(ctx context.Context, t transfer) (needed bool, err error) {
	// An agent that only sends has not seen the ack.
	if _, err := a.drain(ctx); unlessEnded(ctx, err) != nil {
		a.log.Warn("cannot look for the ack of a blob", "error", err)
	}
	var abandoned Entry
	err = a.box.write(ctx, func(tx *sqlitedb.Tx) error {
		unacked, err := exists(tx, `SELECT 1 FROM transfers WHERE seq = ?`, t.seq)
		if !unacked {
			return err
		}
		entry, err := readEntry(tx, t.seq)
		switch {
		case err != nil:
			return err
		case entry.State == Sent && time.Now().UnixMilli() < t.renewAt:
			return tx.Exec(`UPDATE transfers SET due = renew_at WHERE seq = ?`, t.seq)
		case entry.State == Sent && time.Since(entry.Time) > mailLifetime:
			abandoned = entry
			return tx.Exec(`DELETE FROM transfers WHERE seq = ?`, t.seq)
		}
		needed = true
		return nil
	}, topicOutbox)
	if abandoned.Seq != 0 {
		a.log.Warn("a blob was never acked, and is not uploaded again", "id", abandoned.ID, "to", abandoned.Peer)
	}
	return needed && err == nil, err
}

// refuseUpload leaves the mail to [Mailbox.Replay] or [Mailbox.Dismiss].
func refuseUpload(tx *sqlitedb.Tx, seq int64, failure error) error {
	if err := tx.Exec(`REPLACE INTO outbox (seq, line, refused, reason) VALUES (?1, ?1, 1, ?2)`, seq, failure.Error()); err != nil {
		return err
	}
	return execAll(tx, []string{
		`DELETE FROM copies WHERE seq = ?`,
		`UPDATE transfers SET due = 0, attempts = 0, reason = '' WHERE seq = ?`,
	}, seq)
}
