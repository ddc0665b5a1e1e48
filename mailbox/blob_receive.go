package mailbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/refusal"
)

// holdBack is the longest that a sender's mail waits for a blob that came before it.
const holdBack = 10 * time.Minute

var errOverBudget = &refusal.Error{
	Code: "blob-over-budget", Status: http.StatusTooManyRequests,
	Fix: "This sender has had its bytes for 24 hours; wait, fetch the blob explicitly, or raise Options.Blobs.BytesPerSender",
}

// openRef leaves the expiry to the download, so that a late reference is still
// known for the mail that it stands for.
func (a *Agent) openRef(r *record, plaintext []byte) (*blob.Ref, error) {
	return blob.OpenRef(plaintext, blob.Address{EnvelopeID: r.id, Sender: r.peer.UUAID, Recipient: a.id.UUAID()}, time.Time{})
}

// innerKind is the kind of the mail itself, also if only its reference is here.
func (in *arrival) innerKind() string {
	if in.ref == nil {
		return in.kind
	}
	return cmp.Or(in.ref.Mail().Wraps, KindFile)
}

// keepsOrder reports whether mail of this kind is handled in order by default.
func keepsOrder(kind string) bool { return !isRequest(kind) && !isAnswer(kind) }

// admitRef schedules the download of a reference that consent has let pass.
func (t *intake) admitRef(in *arrival) error {
	id := cmp.Or(in.ref.Mail().Resends, in.id)
	if have, err := findEntry(t.tx, originReceived, id, in.peer.UUAID); have != 0 || err != nil {
		return err
	}
	var line, reason string
	broker, err := blob.ParseBroker(in.ref.Broker())
	switch {
	case err != nil && in.ref.Broker() != "":
		return quarantineRef(t.tx, Entry{Seq: in.seq, Peer: in.peer.UUAID}, blob.ErrRefInvalid)
	case broker == "" && len(t.brokers) == 0:
		reason = blob.ErrNoBroker.Error()
	case broker != "" && !slices.Contains(t.brokers, broker):
		reason = blob.ErrForeignBroker.WithCause(fmt.Errorf("it is at %.200q", broker)).Error()
	case keepsOrder(in.innerKind()):
		line, t.holding = in.peer.String(), true
	}
	t.topics = append(t.topics, topicBlobs)
	return t.tx.Exec(`REPLACE INTO transfers (seq, outbound, line, due, reason, broker, mail) VALUES (?, 0, ?, ?, ?, ?, ?)`,
		in.seq, line, time.Now().UnixMilli(), reason, broker, in.peer.String()+" "+id)
}

func isHolding(tx *sqlitedb.Tx) (bool, error) {
	return exists(tx, `SELECT 1 FROM transfers WHERE outbound = 0 AND line != '' LIMIT 1`)
}

// dueAfterBlobs returns when mail may be handled: at once, which is 0, unless it
// would overtake a blob from its sender. endLine ends the wait early.
func (t *intake) dueAfterBlobs(in *arrival) (int64, error) {
	if !t.holding || !keepsOrder(in.kind) {
		return 0, nil
	}
	return t.tx.Int(`SELECT ? FROM transfers WHERE outbound = 0 AND line != '' AND line = ? LIMIT 1`,
		time.Now().Add(holdBack).UnixMilli(), in.peer.String())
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
	if !explicit && time.Until(ref.Expiry()) >= 0 {
		if err := a.box.write(ctx, func(tx *sqlitedb.Tx) error { return a.charge(tx, r, ref) }); err != nil {
			return 0, 0, err
		}
	}

	in := &arrival{record: record{
		id: cmp.Or(ref.Mail().Resends, r.id), peer: r.peer, kind: cmp.Or(ref.Mail().Wraps, KindFile), envelope: r.envelope,
	}}
	data, err := a.blobs.Download(ctx, ref, blob.DownloadOptions{AnyBroker: explicit, Progress: a.options.Blobs.progressOf(in.id)})
	if err != nil {
		return 0, 0, err
	}
	in.at = time.Now().UnixMilli()
	unread, err = a.storeFetched(context.WithoutCancel(ctx), r, in, data)
	return in.seq, unread, err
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
		if added, err = store.addFetched(ref, in); err == nil && ack != nil {
			_, err = a.enqueue(tx, ack)
		}
		return added, err
	}

	if in.kind == KindFile {
		in.content = emptyObject()
		err = a.storeFile(ctx, &in.record, bytes.NewReader(data), commit)
	} else if err = a.takePayload(in, data); err == nil {
		err = a.box.write(ctx, func(tx *sqlitedb.Tx) error {
			_, err := commit(tx)
			return err
		})
	}
	if err != nil {
		return 0, err
	}
	a.box.wake(append(store.topics, topicOutbox, topicBlobs)...)
	return store.counts.New, nil
}

// takePayload is unseal for a payload that came as a blob.
func (a *Agent) takePayload(in *arrival, plaintext []byte) (err error) {
	if in.content, err = parsePayload(plaintext); err != nil {
		return err
	}
	if slices.ContainsFunc(in.content.members, func(m member) bool { return a.namesAnother(in, m) }) {
		return errFromMismatch
	}
	a.vault.keep(&in.record, plaintext)
	return nil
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
		err = cmp.Or(err, endLine(t.tx, seq), leaveQuarantine(t.tx, seq), t.tx.Exec(`DELETE FROM transfers WHERE seq = ?`, seq))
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

// quarantineRef keeps a lost reference where an operator sees it. [Agent.Release]
// has it tried again.
func quarantineRef(tx *sqlitedb.Tx, entry Entry, failure error) error {
	size, err := tx.Int(`SELECT length(envelope) + length(payload) + ? FROM bodies WHERE seq = ?`, entryOverhead, entry.Seq)
	if err != nil {
		return err
	}
	if err := tx.Exec(`UPDATE transfers SET due = NULL WHERE seq = ?`, entry.Seq); err != nil {
		return err
	}
	return enterQuarantine(tx, entry.Seq, entry.Peer.LocalID(), size, refusal.Code(failure))
}
