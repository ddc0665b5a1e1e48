package mailbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/refusal"
)

var errFromMismatch = &refusal.Error{Code: "from-mismatch", Fix: "The payload names another sender than the one who signed the envelope"}

// arrival is inbound mail on its way into the ledger.
type arrival struct {
	record
	// env is nil unless the signature holds and the mail is for this agent.
	env *envelope.Envelope
	// content is nil unless the payload could be read.
	content *payload
	// ref is set if the payload is a sound reference to a blob.
	ref *blob.Ref
	// fault says why the mail is not to be believed, and gate why it is not wanted.
	fault error
	gate  string
	// standing is the sender's, and known whether it is allowed or in the book.
	standing standing
	known    bool
	// ack is to be sent if the mail is admitted.
	ack *outgoing
}

// Receive takes an envelope that came some other way than from a carrier, and
// returns once it is stored. It passes the same checks, dedupe and consent, except
// that bytes which do not verify as mail to this agent are refused, not kept.
func (a *Agent) Receive(ctx context.Context, raw []byte) error {
	if len(raw) > carrier.MaxEnvelopeBytes {
		return refusal.ErrBodyTooLarge
	}
	env, err := envelope.Open(raw, time.Now())
	if err != nil {
		return err
	}
	if env.Recipient() != a.id.UUAID() {
		return refusal.ErrWrongRecipient
	}
	_, err = a.ingest(ctx, []carrier.Mail{{Envelope: env, Raw: raw}}, nil)
	return err
}

// ingest is the one way into the ledger for inbound mail. also, if set, is part
// of the same commit.
func (a *Agent) ingest(ctx context.Context, mail []carrier.Mail, also func(*sqlitedb.Tx) error) (Fetched, error) {
	arrivals := make([]*arrival, len(mail))
	for i := range mail {
		arrivals[i] = a.identify(mail[i])
	}
	arrivals, err := a.screen(ctx, arrivals)
	if err != nil {
		return Fetched{}, err
	}
	handlers := a.runningHandlers()
	for _, in := range arrivals {
		if in.env != nil {
			a.unseal(in)
		}
		if in.fault == nil && in.gate != "" && !in.standing.blocked && a.admitsAnyway(ctx, in) {
			in.gate = ""
		}
		if in.fault == nil && in.gate == "" {
			in.ack = a.sealAck(&in.record, handlers)
		}
	}

	commit := a.box.write
	if len(arrivals) == 0 {
		commit = a.box.note // Only a cursor moves, as for each further carrier's copies.
	}
	var store *intake
	err = commit(ctx, func(tx *sqlitedb.Tx) (err error) {
		if store, err = a.newIntake(tx); err != nil {
			return err
		}
		for _, in := range arrivals {
			if err := store.add(in); err != nil {
				return err
			}
		}
		if err := a.enqueueAll(tx, store.acks); err != nil || also == nil {
			return err
		}
		return also(tx)
	})
	if err != nil {
		return Fetched{}, err
	}
	if a.box.wake(store.topics...); len(store.acks) > 0 {
		a.box.wake(topicOutbox)
	}
	if store.counts.New < len(mail) {
		a.box.noticeOthers(ctx) // Another process may have stored what we wait for.
	}
	if store.counts.Dropped > 0 && a.isNews("full quarantine") {
		a.log.Warn("the quarantine is full; mail from strangers was only counted", "dropped", store.counts.Dropped)
	}
	return store.counts, nil
}

// identify decides under which key mail is stored, without decrypting it.
func (a *Agent) identify(mail carrier.Mail) *arrival {
	in := &arrival{at: time.Now().UnixMilli(), envelope: mail.Raw, env: mail.Envelope, fault: mail.Err}
	if isLapse(mail.Err) {
		in.env, _, _ = openAsOf(mail.Raw, time.Now()) // Without it, the first fault stands.
	}
	if in.env != nil && in.env.Recipient() != a.id.UUAID() {
		in.env, in.fault = nil, refusal.ErrWrongRecipient
	}
	if in.env != nil {
		in.id, in.peer, in.kind = in.env.ID(), in.env.SenderPeer(), in.env.Kind()
	}
	if in.kind == blob.Kind {
		in.origin = originRef
	}
	if in.fault != nil {
		in.origin, in.id = originUnverified, fmt.Sprintf("sha256:%x", sha256.Sum256(mail.Raw))
	}
	return in
}

// screen drops the mail that the ledger has, and applies the policy to the rest.
func (a *Agent) screen(ctx context.Context, arrivals []*arrival) (fresh []*arrival, err error) {
	book, bookErr := a.book.current()
	if bookErr != nil && a.isNews("address book") {
		a.log.Error("going by the last address book that could be read", "error", bookErr)
	}
	return glance(ctx, a.box, func(tx *sqlitedb.Tx) ([]*arrival, error) {
		policy, err := factPolicy.get(tx)
		if err != nil {
			return nil, err
		}
		standings := map[author]standing{}
		for _, in := range arrivals {
			if in.env == nil {
				fresh = append(fresh, in)
				continue
			}
			seq, err := findEntry(tx, originReceived, in.env.ID(), in.env.Sender())
			if err != nil {
				return nil, err
			}
			if seq != 0 {
				continue
			}
			who := authorOf(in.env)
			if _, seen := standings[who]; !seen {
				if standings[who], err = readStanding(tx, who); err != nil {
					return nil, err
				}
			}
			inBook := book.contains(who.sender)
			in.standing = standings[who]
			in.gate, in.known = policy.gate(in.standing, inBook), !in.standing.blocked && (in.standing.allowed || inBook)
			fresh = append(fresh, in)
		}
		return fresh, nil
	})
}

func authorOf(env *envelope.Envelope) author {
	if d := env.Delegation(); d != nil {
		return author{sender: env.Sender(), signer: d.Delegate().UUAID}
	}
	return author{sender: env.Sender(), signer: env.Sender()}
}

// unseal is the one place where an envelope gives up its payload.
func (a *Agent) unseal(in *arrival) {
	plaintext, err := in.env.Decrypt(a.id)
	var content *payload
	if err == nil {
		content, err = parsePayload(plaintext)
	}
	if err == nil && a.namesAnother(in, content) {
		err = errFromMismatch
	}
	if err == nil && in.origin == originRef {
		in.ref, err = a.openRef(&in.record, plaintext)
	}
	if in.fault = cmp.Or(err, in.fault); err == nil {
		in.content = content
		a.vault.keep(&in.record, plaintext)
	}
}

// namesAnother reports whether a "_from" gives away a ciphertext which someone has
// signed anew. A peer that does not know the member may echo ours.
func (a *Agent) namesAnother(in *arrival, content *payload) bool {
	for m := range content.members {
		if !m.is(memberFrom) {
			continue
		}
		if named := unquote(m.value); named != in.peer.String() && (in.kind != KindReply || named != a.id.String()) {
			return true
		}
	}
	return false
}

// Admit lets mail that the policy would quarantine pass if admit says so, as for
// a stranger with whom a trade is open. Blocked senders stay blocked.
//
// admit has to be quick. It may be called concurrently and again for the same
// mail, which is not stored yet and cannot be replied to. Mail that another
// process stores is not shown to it.
func (a *Agent) Admit(admit func(*Message) bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.admitters = append(a.admitters, admit)
}

func (a *Agent) admitsAnyway(ctx context.Context, in *arrival) bool {
	a.mu.Lock()
	admitters := a.admitters
	a.mu.Unlock()
	return slices.ContainsFunc(admitters, func(admit func(*Message) bool) bool {
		unstored := in.record
		m, err := a.openRecord(ctx, &unstored)
		return err == nil && admit(m)
	})
}

// isLapse reports whether an envelope was refused for its delegation's window.
func isLapse(err error) bool {
	return errors.Is(err, errDelegationExpired) || errors.Is(err, errDelegationNotYetValid)
}

var (
	errDelegationExpired     = refusal.ErrDelegationInvalid.WithDetail(delegation.ErrExpired.Code)
	errDelegationNotYetValid = refusal.ErrDelegationInvalid.WithDetail(delegation.ErrNotYetValid.Code)
)

// openAsOf verifies an envelope at the given time or, if its delegation had lapsed
// by then, at the time when it says that it was sealed.
func openAsOf(raw []byte, at time.Time) (env *envelope.Envelope, lapsed bool, err error) {
	if env, err = envelope.Open(raw, at); !isLapse(err) {
		return env, false, err
	}
	doc, err := signed.Parse(raw)
	if err != nil {
		return nil, false, err
	}
	sealedAt, _ := doc.Get("createdAt").Time() // Open refuses one that is no time.
	env, err = envelope.Open(raw, sealedAt)
	return env, true, err
}
