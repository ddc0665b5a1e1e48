package mailbox

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// holdBack is the longest that a sender's mail waits for a blob that came before it.
const holdBack = 10 * time.Minute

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
	have, err := findEntry(t.tx, originReceived, id, in.peer.UUAID)
	if err != nil {
		return err
	}
	var line, reason string
	entry := Entry{Seq: in.seq, Peer: in.peer.UUAID}
	broker, err := blob.ParseBroker(in.ref.Broker())
	switch {
	case in.standing.blocked:
		// It passed as an answer, which only the download could prove, however often it comes.
		return quarantineRef(t.tx, entry, reasonBlocked)
	case have != 0 && len(t.brokers) == 0:
		return nil
	case have != 0:
		broker = "" // It needs only another ack.
	case err != nil && in.ref.Broker() != "":
		return quarantineRef(t.tx, entry, blob.ErrRefInvalid.Code)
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

// quarantineRef keeps a lost reference where an operator sees it. [Agent.Release]
// has it tried again.
func quarantineRef(tx *sqlitedb.Tx, entry Entry, reason string) error {
	size, err := tx.Int(`SELECT length(envelope) + length(payload) + ? FROM bodies WHERE seq = ?`, entryOverhead, entry.Seq)
	if err != nil {
		return err
	}
	if err := tx.Exec(`UPDATE transfers SET due = NULL WHERE seq = ?`, entry.Seq); err != nil {
		return err
	}
	return enterQuarantine(tx, entry.Seq, entry.Peer.LocalID(), size, reason)
}
