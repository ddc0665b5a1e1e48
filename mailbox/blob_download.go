package mailbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/refusal"
)

var errOverBudget = &refusal.Error{
	Code: "blob-over-budget", Status: http.StatusTooManyRequests,
	Fix: "This sender has had its bytes for 24 hours; wait, fetch the blob explicitly, or raise Options.Blobs.BytesPerSender",
}

// FetchBlob downloads the [Unfetched] mail at seq now, and returns it as its handler
// will get it. It goes beyond what the agent does by itself: past the sender's
// budget, and to any broker at a public HTTPS address, whose operator then learns
// this agent's address.
func (a *Agent) FetchBlob(ctx context.Context, seq int64) (*Message, error) {
	found, err := view(ctx, a.box, func(tx *sqlitedb.Tx) ([]transfer, error) {
		entry, err := readEntry(tx, seq)
		if err != nil {
			return nil, err
		}
		if entry.State != Unfetched {
			return nil, wrongState(entry)
		}
		return collect(tx, `SELECT `+transferColumns+` FROM transfers WHERE seq = ?`, scanTransfer, seq)
	})
	if err != nil {
		return nil, err
	}
	t := found[0]
	if _, err := a.extendLease(ctx, &t); err != nil {
		return nil, err
	}
	defer a.holdLease(ctx, t)()
	stored, _, err := a.download(ctx, t, true)
	if err != nil {
		porter{a, false}.recordFailure(ctx, t, err)
		return nil, err
	}
	return a.Message(ctx, stored)
}

// downloadDue gives each download that is due one attempt, and counts the new mail.
func (a *Agent) downloadDue(ctx context.Context) (unread int, err error) {
	p := porter{a, false}
	for tried := map[int64]bool{}; len(a.brokers) > 0; {
		t, _, err := p.claimNext(ctx)
		if t == nil {
			return unread, err
		}
		unread += p.attempt(ctx, *t)
		if tried[t.seq] {
			break // The broker fails so slowly that there would be no end.
		}
		tried[t.seq] = true
	}
	return unread, nil
}

// download fetches the mail that a reference stands for, stores it and acks it.
func (a *Agent) download(ctx context.Context, t transfer, explicit bool) (seq int64, unread int, err error) {
	r, err := view(ctx, a.box, func(tx *sqlitedb.Tx) (*record, error) { return loadRecord(tx, t.seq) })
	if err != nil {
		return 0, 0, err
	}
	document, err := a.vault.read(r)
	if err != nil {
		return 0, 0, err
	}
	ref, err := a.openRef(r, document)
	if err != nil {
		return 0, 0, err
	}
	in := &arrival{
		id: cmp.Or(ref.Mail().Resends, r.id), peer: r.peer, kind: cmp.Or(ref.Mail().Wraps, KindFile), envelope: r.envelope,
	}
	have, err := view(ctx, a.box, func(tx *sqlitedb.Tx) (int64, error) { return findEntry(tx, originReceived, in.id, in.peer.UUAID) })
	if err != nil {
		return 0, 0, err
	}
	if have != 0 {
		return have, 0, a.ackAgain(ctx, r, in)
	}

	if !explicit && time.Until(ref.Expiry()) >= 0 {
		if err := a.box.write(ctx, func(tx *sqlitedb.Tx) error { return a.charge(tx, r, ref) }); err != nil {
			return 0, 0, err
		}
	}
	data, err := a.blobs.Download(ctx, ref, blob.DownloadOptions{AnyBroker: explicit, Progress: a.options.Blobs.progressOf(in.id)})
	if err != nil {
		return 0, 0, err
	}
	in.at = time.Now().UnixMilli()
	unread, err = a.storeFetched(context.WithoutCancel(ctx), r, in, data)
	return in.seq, unread, err
}

// ackAgain answers a reference to mail that is here already. The first ack may be
// lost, and its sender would go on uploading.
func (a *Agent) ackAgain(ctx context.Context, ref *record, in *arrival) error {
	ack, err := a.sealAnswer(&in.record, KindAck, KindAck+" "+ref.id, emptyObject())
	if err != nil {
		return err
	}
	return a.box.write(ctx, func(tx *sqlitedb.Tx) error {
		if _, err := a.enqueue(tx, ack); err != nil {
			return err
		}
		return endDownload(tx, ref.seq)
	}, topicOutbox, topicQueue, topicBlobs)
}

func endDownload(tx *sqlitedb.Tx, seq int64) error {
	return cmp.Or(endLine(tx, seq), leaveQuarantine(tx, seq), tx.Exec(`DELETE FROM transfers WHERE seq = ?`, seq))
}

// charge counts a blob against its sender's budget, once however often it is tried.
func (a *Agent) charge(tx *sqlitedb.Tx, r *record, ref *blob.Ref) error {
	const day = 24 * time.Hour
	budget, account, now := a.options.Blobs.BytesPerSender, r.peer.UUAID.LocalID(), time.Now()
	if budget < 0 {
		return nil
	}
	if err := tx.Exec(`DELETE FROM fetched WHERE at <= ?`, now.Add(-day).UnixMilli()); err != nil {
		return err
	}
	overBudget := func(until time.Time) error {
		return errOverBudget.WithRetryAfter(min(until.Sub(now), ref.Expiry().Sub(now)+time.Second))
	}
	used := ref.Size()
	if used > budget {
		return overBudget(now.Add(day))
	}
	// Going back in time, the first blob that does not fit is the one to wait for.
	err := tx.Query(`SELECT size, at FROM fetched WHERE account = ? AND seq != ? ORDER BY at DESC`, func(row sqlitedb.Row) error {
		if used += row.Int(0); used > budget {
			return overBudget(row.Time(1).Add(day))
		}
		return nil
	}, account, r.seq)
	if err != nil {
		return err
	}
	return tx.Exec(`INSERT OR IGNORE INTO fetched VALUES (?, ?, ?, ?)`, r.seq, account, now.UnixMilli(), ref.Size())
}

// storeFetched commits the mail together with its ack and the end of its transfers.
func (a *Agent) storeFetched(ctx context.Context, ref *record, in *arrival, data []byte) (unread int, err error) {
	ack, err := a.sealAnswer(&in.record, KindAck, KindAck, emptyObject())
	if err != nil && !errors.Is(err, ErrNoCarriers) {
		return 0, err
	}
	var store *intake
	commit := func(tx *sqlitedb.Tx) (added bool, err error) {
		if store, err = a.newIntake(tx); err != nil {
			return false, err
		}
		if dismissed, err := isDismissed(tx, ref.seq); dismissed || err != nil {
			return false, cmp.Or(err, wrongState(Entry{Seq: ref.seq, State: Dismissed}))
		}
		if added, err = store.addFetched(ref, in); err == nil && ack != nil {
			_, err = a.enqueue(tx, ack)
		}
		return added, err
	}

	if in.content, err = a.contentOf(in, data); err != nil {
		return 0, err
	}
	if err := a.storeFile(ctx, &in.record, bytes.NewReader(data), commit); err != nil {
		return 0, err
	}
	a.box.wake(append(store.topics, topicOutbox, topicBlobs)...)
	return store.counts.New, nil
}

// contentOf makes unseal's checks on what came as a blob.
func (a *Agent) contentOf(in *arrival, data []byte) (*payload, error) {
	if in.kind == KindFile {
		return emptyObject(), nil
	}
	content, err := parsePayload(data)
	if err == nil && a.namesAnother(in, content) {
		return nil, errFromMismatch
	}
	return content, err
}

func (t *intake) addFetched(ref *record, in *arrival) (added bool, err error) {
	answer, err := t.matchAnswer(in)
	if err != nil {
		return false, err
	}
	if ref.answers != "" && answer == nil {
		// The claim to be an answer may be all that got it past consent.
		return false, blob.ErrRefInvalid.WithCause(errors.New("it claims to be an answer, and the payload is none"))
	}
	if added, err = t.append(&in.record); added && err == nil {
		t.holding = false // It is the one that others wait for.
		err = t.admit(in, answer)
	}
	if err != nil {
		return false, err
	}

	// Other references to the same mail, such as expired ones, no longer matter.
	refs, err := collect(t.tx, `SELECT seq FROM transfers WHERE mail != '' AND mail = ?`,
		func(row sqlitedb.Row) int64 { return row.Int(0) }, in.peer.String()+" "+in.id)
	for _, seq := range refs {
		err = cmp.Or(err, endDownload(t.tx, seq))
	}
	return added, err
}

// isLost reports whether a reference is of no more use. Its sender may send another.
func isLost(err error) bool {
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok || blob.Temporary(err) {
		return false
	}
	faults := []error{
		blob.ErrRefInvalid, blob.ErrExpired, blob.ErrNotFound, blob.ErrIntegrity,
		refusal.ErrSenderKeyNotActive, refusal.ErrBadPayload, errFromMismatch,
	}
	// With these statuses a broker speaks of the blob. Others may be about its set-up.
	verdicts := []int{http.StatusForbidden, http.StatusConflict, http.StatusGone}
	return slices.ContainsFunc(faults, refused.Is) || slices.Contains(verdicts, refused.Status)
}
