package mailbox

import (
	"cmp"
	"strings"

	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// intake stores arrivals within one transaction.
type intake struct {
	*chain
	options Options
	vault   *vault
	handled patterns
	learned map[keychain.UUAID]bool
	brokers []string
	// holding is set if some mail may have to wait for a blob.
	holding bool

	counts Fetched
	// acks are to be enqueued after the last arrival, since that appends to the chain.
	acks []*outgoing
	// topics are to be woken after the commit.
	topics []topic
}

func (a *Agent) newIntake(tx *sqlitedb.Tx) (*intake, error) {
	ledger, err := openChain(tx)
	if err != nil {
		return nil, err
	}
	t := &intake{chain: ledger, options: a.options, vault: &a.vault, brokers: a.brokers, learned: map[keychain.UUAID]bool{}, topics: []topic{topicQueue}}
	if t.holding, err = isHolding(tx); err != nil {
		return nil, err
	}
	t.handled, err = factHandledKinds.get(tx)
	return t, err
}

func (t *intake) add(in *arrival) error {
	answer, err := t.matchAnswer(in)
	if err != nil {
		return err
	}
	if answer != nil && in.gate != "" {
		if owed, err := t.isOwed(answer, in); err != nil {
			return err
		} else if owed {
			in.gate = ""
		}
	}
	if reason := cmp.Or(refusal.Code(in.fault), in.gate); reason != "" {
		return t.quarantine(in, reason)
	}
	if added, err := t.append(&in.record); !added || err != nil {
		return err
	}
	return t.admit(in, answer)
}

// admit makes stored mail take effect.
func (t *intake) admit(in *arrival, answer *answer) error {
	if in.ref != nil {
		return t.admitRef(in)
	}
	t.counts.New++
	if !t.learned[in.peer.UUAID] {
		t.learned[in.peer.UUAID] = true
		if err := learnKey(t.tx, in.peer); err != nil {
			return err
		}
	}
	if err := applyGroupMail(t.tx, t.vault, in); err != nil {
		return err
	}
	unread := true
	if answer != nil {
		if err := answer.store(t.tx, in.seq); err != nil {
			return err
		}
		t.topics = append(t.topics, topicMail(in.answers))
		// An ack has nothing to be read, and waits only if there is a handler for it.
		if unread = in.kind != KindAck; !unread {
			t.counts.New--
			if !t.handled.cover(KindAck) {
				return nil
			}
		}
	}
	due, err := t.dueAfterBlobs(in)
	if err != nil {
		return err
	}
	if in.ack != nil {
		t.acks = append(t.acks, in.ack)
	}
	return t.tx.Exec(`INSERT INTO queue (seq, sender, kind, unread, unacked, due) VALUES (?, ?, ?, ?, ?, ?)`,
		in.seq, in.peer.String(), in.kind, unread, isRequest(in.kind) && in.ack == nil, due)
}

// answer ties an ack or a reply to the outbound mail that it is for.
type answer struct {
	request int64
	got     answers
	// slot points to the field of got that this answer would fill.
	slot *int64
}

// matchAnswer returns nil unless in is an ack or a reply that names, in any
// top-level string, mail that we sent to its sender.
func (t *intake) matchAnswer(in *arrival) (*answer, error) {
	if in.fault != nil || !isAnswer(in.innerKind()) {
		return nil, nil
	}
	// The agreed member goes first, in case the answer mentions other mail too.
	for _, name := range []string{t.options.ReplyMember, defaultReplyMember} {
		if found, err := t.answerNaming(in.content.get(name), in); found != nil || err != nil {
			return found, err
		}
	}
	for m := range in.content.members {
		if found, err := t.answerNaming(m.value, in); found != nil || err != nil {
			return found, err
		}
	}
	return nil, nil
}

// answerNaming returns nil unless value is the id of mail that we sent to in's sender.
func (t *intake) answerNaming(value []byte, in *arrival) (*answer, error) {
	const tooLongForAnID = 1024
	if len(value) > tooLongForAnID {
		return nil, nil
	}
	id := unquote(value)
	if !strings.HasPrefix(id, "env-") {
		return nil, nil
	}
	request, err := findEntry(t.tx, originSent, id, in.peer.UUAID)
	if request == 0 || err != nil {
		return nil, err
	}
	in.answers = id
	return newAnswer(t.tx, request, in)
}

func newAnswer(tx *sqlitedb.Tx, request int64, in *arrival) (*answer, error) {
	got, err := readAnswers(tx, request)
	found := &answer{request: request, got: got}
	switch {
	case in.kind == KindAck:
		found.slot = &found.got.ack
	case parseFailure(in.content) != nil:
		found.slot = &found.got.failure
	default:
		found.slot = &found.got.reply
	}
	return found, err
}

func (w *answer) isFirst() bool { return *w.slot == 0 }

func (w *answer) store(tx *sqlitedb.Tx, seq int64) error {
	*w.slot = cmp.Or(*w.slot, seq)
	return tx.Exec(`REPLACE INTO answers VALUES (?, ?, ?, ?)`, w.request, w.got.ack, w.got.reply, w.got.failure)
}
