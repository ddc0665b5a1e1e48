package mailbox

import (
	"cmp"
	"fmt"
)

// maxOwedRefs is how many references to its reply one request lets past the policy.
// It leaves room for a blob that is uploaded again each day of its fourteen.
const maxOwedRefs = 32

// isOwed reports whether an answer passes whatever the policy says of its sender.
// A request is owed one ack, one reply and one failure, and a blob one ack. More
// would let anyone whom we once wrote to go on writing as "reply".
func (t *intake) isOwed(w *answer, in *arrival) (bool, error) {
	asked, err := loadRecord(t.tx, w.request)
	switch {
	case err != nil:
		return false, err
	case in.ref == nil:
		return w.isFirst() && (isRequest(asked.kind) || asked.travelsAsBlob() && in.kind == KindAck), nil
	case !isRequest(asked.kind) || in.innerKind() != KindReply:
		return false, nil
	}
	return t.isOwedRef(w, in)
}

// isOwedRef counts references, because each is only a claim until it is downloaded.
func (t *intake) isOwedRef(w *answer, in *arrival) (bool, error) {
	if repeat, err := findEntry(t.tx, originRef, in.id, in.peer.UUAID); repeat != 0 || err != nil {
		return false, err
	}
	// Our ack of the reply may be lost, and only another reference gets it sent again.
	have, err := findEntry(t.tx, originReceived, cmp.Or(in.ref.Mail().Resends, in.id), in.peer.UUAID)
	if err != nil || !w.isFirst() && have != w.got.reply {
		return false, err
	}
	passed := fact[int](fmt.Sprint("owed-refs ", w.request))
	count, err := passed.get(t.tx)
	if err != nil || count >= maxOwedRefs {
		return false, err
	}
	return true, passed.set(t.tx, count+1)
}
