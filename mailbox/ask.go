package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
)

// Ask sends a request and waits for its reply, with or without [Agent.Run]. It
// waits through carrier outages, so give ctx a timeout.
//
// A request that failed is a [*ReplyError]. If ctx ends first the error is a
// [*NoReplyError], which says whether the request was acked.
//
// A handler that passes its own ctx gives up its place for as long as it waits.
func (a *Agent) Ask(ctx context.Context, to keychain.Peer, payload any, options ...SendOption) (*Message, error) {
	o := applyOptions(KindRequest, options)
	if err := a.checkRequest(o); err != nil {
		return nil, err
	}
	d, err := a.compose(to, payload, o)
	if err != nil {
		return nil, err
	}
	d.line = d.id // Its caller sends nothing before the reply, so it needs no order.
	request, err := a.post(ctx, d)
	if err != nil {
		return nil, err
	}
	return a.Await(ctx, request.id, options...)
}

// Request is the first half of [Agent.Ask]. It returns as [Agent.Send] does, with
// the id that [Agent.Await] takes.
func (a *Agent) Request(ctx context.Context, to keychain.Peer, payload any, options ...SendOption) (id string, err error) {
	o := applyOptions(KindRequest, options)
	if err := a.checkRequest(o); err != nil {
		return "", err
	}
	return a.send(ctx, to, payload, o)
}

func (a *Agent) checkRequest(o sendOptions) error {
	if a.delegation != nil {
		return ErrDelegateCannotAsk
	}
	if !isRequest(o.kind) {
		return fmt.Errorf(`mailbox: the kind of a request is "request" or "request:<method>", not %q`, o.kind)
	}
	return nil
}

func (a *Agent) courierFailuresIfAllDown() []courierFailure {
	return sendStatus{}.obstacles(a.courierFailures())
}

// Await is the second half of [Agent.Ask]. It can be called any number of times,
// by any process and after a restart. Of the options it heeds [OnAck].
func (a *Agent) Await(ctx context.Context, id string, options ...SendOption) (*Message, error) {
	onAck := applyOptions("", options).onAck
	changed, stop := a.box.signals.Watch(topicMail(id))
	defer stop()
	defer yieldPlace(ctx)()
	stopListening, err := a.listen()
	if err != nil {
		return nil, err
	}
	defer stopListening()

	for first := true; ; first = false {
		p, err := a.Progress(context.WithoutCancel(ctx), id)
		if err != nil {
			return nil, err
		}
		if first && p.Reply != nil && p.Reply.Failure != nil {
			// The request may have been replayed and answered since.
			_, _ = a.Fetch(ctx) // If no carrier answers, the failure stands.
			continue
		}
		if p.Ack != nil && onAck != nil {
			onAck(p.Ack)
			onAck = nil
		}
		if p.Reply != nil {
			return a.takeReply(ctx, p.Reply)
		}
		if p.Refusal != nil {
			return nil, p.Refusal
		}
		select {
		case <-changed:
		case <-a.closing.Done():
			return nil, a.noReply(id, p, ErrClosed)
		case <-ctx.Done():
			return nil, a.noReply(id, p, ctx.Err())
		}
	}
}

func (a *Agent) takeReply(ctx context.Context, reply *Message) (*Message, error) {
	if err := a.box.MarkRead(context.WithoutCancel(ctx), reply.Seq); err != nil {
		a.log.Warn("a reply stays unread", "id", reply.ID, "error", err)
	}
	if reply.Failure != nil {
		return nil, reply.Failure
	}
	return reply, nil
}

func (a *Agent) noReply(id string, p Progress, cause error) error {
	trouble := cmp.Or(a.readTrouble(), a.direct.trouble(id))
	if failures := a.courierFailuresIfAllDown(); !p.Sent && len(failures) > 0 {
		trouble = mostTelling(failures)
	}
	if trouble != nil {
		cause = fmt.Errorf("%w; %w", cause, trouble)
	}
	return &NoReplyError{ID: id, Sent: p.Sent, Acked: p.Ack != nil, Cause: cause}
}

// Progress is how far outbound mail has come.
type Progress struct {
	// Seq is the mail's place in the ledger.
	Seq int64
	// Sent reports whether it has left the outbox for a carrier.
	Sent bool
	// Refusal is set if every carrier has refused it for good.
	Refusal error
	// Ack and Reply are the recipient's, once they have been received.
	Ack, Reply *Message
}

// Progress looks outbound mail up by its id, in the mailbox alone.
func (a *Agent) Progress(ctx context.Context, id string) (Progress, error) {
	var got answers
	p, err := glance(ctx, a.box, func(tx *sqlitedb.Tx) (p Progress, err error) {
		if p.Seq, err = tx.Int(`SELECT seq FROM entries WHERE id = ? AND origin = ?`, id, int64(originSent)); p.Seq == 0 {
			return p, cmp.Or(err, error(ErrNoSuchMail.WithCause(fmt.Errorf("nothing was sent with the id %.80q", id))))
		}
		status, err := readSendStatus(tx, p.Seq)
		if err != nil {
			return p, err
		}
		got, err = readAnswers(tx, p.Seq)
		p.Sent, p.Refusal = got != answers{} || !status.queued && status.refusal == nil, status.refusal
		return p, err
	})
	if got.ack != 0 && err == nil {
		if p.Ack, err = a.Message(ctx, got.ack); errors.Is(err, ErrPruned) {
			err = nil // That must not keep anyone from a reply that came later.
		}
	}
	// A request that failed can be replayed, and then answered after all.
	if reply := cmp.Or(got.reply, got.failure); reply != 0 && err == nil {
		p.Reply, err = a.Message(ctx, reply)
	}
	return p, err
}

// answers holds the entries of what came back for outbound mail.
type answers struct{ ack, reply, failure int64 }

func readAnswers(tx *sqlitedb.Tx, seq int64) (got answers, err error) {
	err = tx.Query(`SELECT ack, reply, failure FROM answers WHERE seq = ?`, func(row sqlitedb.Row) error {
		got = answers{row.Int(0), row.Int(1), row.Int(2)}
		return nil
	}, seq)
	return got, err
}
