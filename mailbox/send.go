package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// SendOption changes how one piece of mail is sent or awaited.
type SendOption func(*sendOptions)

type sendOptions struct {
	kind, key   string
	deadline    time.Time
	withoutFrom bool
	onAck       func(*Message)
}

func applyOptions(kind string, options []SendOption) sendOptions {
	var o sendOptions
	for _, option := range options {
		option(&o)
	}
	o.kind = cmp.Or(o.kind, kind)
	return o
}

// WithKind labels the mail, and so chooses its handler. Carriers can read it.
func WithKind(kind string) SendOption { return func(o *sendOptions) { o.kind = kind } }

// WithKey makes a send idempotent: of all sends with one key to one recipient
// only the first goes out, and the others return its id and its outcome. Use it
// for whatever a handler sends, because a handler may run again.
func WithKey(key string) SendOption { return func(o *sendOptions) { o.key = key } }

// WithDeadline tells the recipient of a request, whose payload has to be an
// object, when it is no longer worth running.
func WithDeadline(deadline time.Time) SendOption {
	return func(o *sendOptions) { o.deadline = deadline }
}

// WithoutFrom leaves out the member "_from", for a payload that is itself a signed
// document. Otherwise that member keeps a carrier from passing the mail off as its
// own.
func WithoutFrom() SendOption { return func(o *sendOptions) { o.withoutFrom = true } }

// OnAck has [Agent.Ask] or [Agent.Await] call f, on the caller's goroutine, when
// the recipient has acked the request.
func OnAck(f func(ack *Message)) SendOption { return func(o *sendOptions) { o.onAck = f } }

// Send stores mail in the outbox and returns its id once a carrier has accepted
// it. The other carriers get their copies in the background. payload is anything
// that encoding/json marshals; a json.RawMessage is taken as it is. One that is
// too large for the carriers travels as a blob, if the agent has a broker.
//
// If no carrier takes it now, or ctx ends, the error matches [ErrQueued] and the
// agent goes on trying, also after a restart. Any other error is final.
func (a *Agent) Send(ctx context.Context, to keychain.Peer, payload any, options ...SendOption) (id string, err error) {
	o := applyOptions(KindMessage, options)
	if o.kind == KindFile {
		return "", fmt.Errorf("mailbox: the kind %q is for files, and the recipient would quarantine other mail; choose another", KindFile)
	}
	return a.send(ctx, to, payload, o)
}

func (a *Agent) send(ctx context.Context, to keychain.Peer, value any, o sendOptions) (id string, err error) {
	d, err := a.compose(to, value, o)
	if err != nil {
		return "", err
	}
	mail, err := a.post(ctx, d)
	if err != nil {
		return "", err
	}
	return mail.id, a.awaitAcceptance(ctx, mail)
}

// draft is mail that has yet to be sealed.
type draft struct {
	to       keychain.Peer
	id, kind string
	payload  *payload
	// line names the mail that has to reach each carrier in order with this.
	line        string
	answers     string
	withoutFrom bool
	delegation  *delegation.Delegation
}

func (a *Agent) compose(to keychain.Peer, value any, o sendOptions) (draft, error) {
	d := draft{to: to, id: envelope.NewID(), kind: o.kind, line: to.String(), withoutFrom: o.withoutFrom, delegation: a.delegation}
	if to.UUAID.Valid() && to.PublicKey == (keychain.PublicKey{}) {
		return d, ErrUnknownPeer.WithCause(errors.New(to.String()))
	}
	if o.key != "" {
		d.id = a.vault.deriveID("key", to.UUAID, o.key)
	}
	var err error
	if d.payload, err = userPayload(value); err != nil || o.deadline.IsZero() {
		return d, err
	}
	if !isRequest(d.kind) {
		return d, fmt.Errorf("mailbox: only a request has a deadline, and %q is no request", d.kind)
	}
	if err := d.payload.requireObject("a deadline"); err != nil {
		return d, err
	}
	d.payload = d.payload.with(memberDeadline, quote(wiretime.Format(o.deadline)))
	return d, nil
}

// outgoing is sealed mail.
type outgoing struct {
	record
	line string
	// bulk is a payload that travels as a blob, until enqueue has stored it.
	bulk *payload
}

// seal is the one place where a payload becomes an envelope.
func (a *Agent) seal(d draft) (*outgoing, error) {
	if err := a.goOnline(); err != nil {
		return nil, err
	}
	if d.payload.isObject && !d.withoutFrom {
		d.payload = d.payload.with(memberFrom, quote(a.senderUnder(d.delegation).String()))
	}
	if fitsNoEnvelope(d.payload.size()) {
		return a.sealAsBlob(d, refusal.ErrBlobTooLarge)
	}
	plaintext := d.payload.bytes()
	env, err := envelope.Seal(a.id, envelope.Draft{To: d.to, Kind: d.kind, Payload: plaintext, ID: d.id, Delegation: d.delegation})
	if err != nil {
		return nil, err
	}
	if err := a.checkSize(env); err != nil {
		return a.sealAsBlob(d, err)
	}
	mail := &outgoing{
		line:   d.line,
		origin: originSent, at: env.CreatedAt().UnixMilli(), id: d.id, peer: d.to, kind: d.kind,
		envelope: env.Bytes(), answers: d.answers,
	}
	a.vault.keep(&mail.record, plaintext)
	return mail, nil
}

func (a *Agent) senderUnder(d *delegation.Delegation) keychain.Peer {
	if d != nil {
		return d.Principal()
	}
	return a.Peer()
}

// post seals a draft and commits it to the outbox.
func (a *Agent) post(ctx context.Context, d draft) (*outgoing, error) {
	mail, err := a.seal(d)
	if err != nil {
		return nil, err
	}
	return mail, a.box.write(ctx, func(tx *sqlitedb.Tx) error {
		if err := learnKey(tx, mail.peer); err != nil {
			return err
		}
		_, err := a.enqueue(tx, mail)
		return err
	}, topicOutbox)
}

// enqueue adds mail to the ledger and the outbox, unless its id is taken.
func (a *Agent) enqueue(tx *sqlitedb.Tx, mail *outgoing) (added bool, err error) {
	if mail.bulk != nil {
		return a.enqueueBulk(tx, mail)
	}
	ledger, err := openChain(tx)
	if err != nil {
		return false, err
	}
	if added, err := ledger.append(&mail.record); !added || err != nil {
		return false, err
	}
	for _, url := range a.routes() {
		if err := tx.Exec(`INSERT INTO copies VALUES (?, ?, ?)`, url, mail.seq, mail.line); err != nil {
			return false, err
		}
	}
	if err := enqueueUpload(tx, mail); err != nil {
		return false, err
	}
	return true, tx.Exec(`INSERT INTO outbox (seq, line) VALUES (?, ?)`, mail.seq, mail.line)
}

// awaitAcceptance waits until a carrier has the mail, or each has failed.
func (a *Agent) awaitAcceptance(ctx context.Context, mail *outgoing) error {
	if mail.travelsAsBlob() {
		if err := a.awaitUpload(ctx, mail); err != nil {
			return err
		}
	}
	changed, stop := a.box.signals.Watch(topicMail(mail.id))
	defer stop()
	failed, stop := a.box.signals.Watch(topicCarriers)
	defer stop()
	a.direct.kick(mail.line)
	for mayKick := true; ; {
		// The couriers are asked first: one that had failed by then has not sent it since.
		failures := a.failuresOn(mail.line)
		status, err := glance(context.WithoutCancel(ctx), a.box, func(tx *sqlitedb.Tx) (sendStatus, error) {
			return readSendStatus(tx, mail.seq)
		})
		if err != nil {
			return ErrQueued.WithCause(err)
		}
		if !status.queued {
			return status.refusal
		}
		if obstacles := status.obstacles(failures); len(obstacles) > 0 {
			if !mayKick || !kickAll(obstacles, mail.seq) {
				return ErrQueued.WithCause(mostTelling(obstacles))
			}
			mayKick = false
		}
		select {
		case <-changed:
		case <-failed:
		case <-a.closed.Done():
			return ErrQueued.WithCause(ErrClosed)
		case <-ctx.Done():
			return ErrQueued.WithCause(ctx.Err())
		}
	}
}
