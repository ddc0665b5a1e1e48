package mailbox

import (
	"context"
	"errors"

	"github.com/pillar-go/pillar/internal/sqlitedb"
)

var errNotFromAgent = errors.New("mailbox: this Message did not come from an Agent; in a test, use package mailboxtest")

// Reply answers the message, and by the same commit marks it handled: its handler
// will not run again. It returns once the reply is in the outbox, and records it
// even if ctx has ended, so that finished work is not lost.
//
// It may also be called after the handler has returned, or without one. Errors
// that lie in the answer itself are [Permanent].
func (m *Message) Reply(ctx context.Context, answer any) error {
	_, err := m.reply(ctx, answer)
	return err
}

// SendReply is [Message.Reply] outside a handler, for a program that wants to know
// what became of the reply: it goes on to wait, and returns as [Agent.Send] does.
func (m *Message) SendReply(ctx context.Context, answer any) (id string, err error) {
	reply, err := m.reply(ctx, answer)
	if err != nil {
		return "", err
	}
	return reply.id, m.agent.awaitAcceptance(ctx, reply)
}

func (m *Message) reply(ctx context.Context, answer any) (*outgoing, error) {
	if m.record == nil {
		return nil, errNotFromAgent
	}
	if m.record.origin != originReceived || m.Seq == 0 || isAnswer(m.Kind) {
		return nil, Permanent(errors.New("mailbox: only received mail that is no ack or reply can be answered"))
	}
	a := m.agent
	p, err := userPayload(answer)
	if err != nil {
		return nil, Permanent(err)
	}
	if !p.isObject || p.get(a.options.ReplyMember) != nil || p.get(defaultReplyMember) != nil {
		p = emptyObject().with(memberValue, p.bytes())
	}
	reply, err := a.sealAnswer(m.record, KindReply, KindReply, p)
	if err != nil {
		return nil, Permanent(err)
	}
	var first bool
	err = a.box.write(context.WithoutCancel(ctx), func(tx *sqlitedb.Tx) (err error) {
		if first, err = a.enqueue(tx, reply); err != nil {
			return err
		}
		return markHandled(tx, m.Seq)
	}, topicOutbox)
	if err == nil && !first {
		return nil, ErrAlreadyReplied
	}
	return reply, err
}

func markHandled(tx *sqlitedb.Tx, seq int64) error {
	return tx.Exec(`DELETE FROM queue WHERE seq = ?`, seq)
}

// sealAnswer derives the id from the request, so that the ledger takes only one
// answer for each purpose. A request's answers share a line: the ack comes first.
func (a *Agent) sealAnswer(request *record, kind, purpose string, p *payload) (*outgoing, error) {
	return a.seal(draft{
		to:      request.peer,
		id:      a.vault.deriveID(purpose, request.peer.UUAID, request.id),
		kind:    kind,
		payload: p.with(a.options.ReplyMember, quote(request.id)),
		line:    request.id,
		answers: request.id,
	})
}

// sealFailure returns nil for mail that is owed no answer.
func (a *Agent) sealFailure(request *record, failure ReplyError) (*outgoing, error) {
	if !isRequest(request.kind) {
		return nil, nil
	}
	value, err := marshal(failure)
	if err != nil {
		return nil, err
	}
	return a.sealAnswer(request, KindReply, "failure", emptyObject().with(memberError, value))
}
