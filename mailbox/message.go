package mailbox

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"log/slog"
	"time"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
)

// Message is verified, decrypted mail. What it says is still its sender's word.
type Message struct {
	// Seq is its place in the ledger.
	Seq  int64  `json:"seq"`
	ID   string `json:"id"`
	Kind string `json:"kind"`
	// From is the sender: the principal, if a delegate signed. Of outbound mail it
	// is always this agent.
	From keychain.Peer `json:"from"`
	To   keychain.Peer `json:"to"`
	// Time is when the mail was stored here.
	Time time.Time `json:"time"`
	// Payload is the sender's JSON, without the members that Pillar adds.
	Payload json.RawMessage `json:"payload"`

	// InReplyTo is the id of the mail that this acks or replies to.
	InReplyTo string `json:"inReplyTo,omitempty"`
	// Failure is set in a reply that says that its request has failed.
	Failure *ReplyError `json:"failure,omitempty"`
	// Deadline is when a request stops being worth running, if it says so.
	Deadline time.Time `json:"deadline,omitzero"`
	// Group is set in mail from a member of a group to that group.
	Group *GroupTag `json:"group,omitempty"`

	// Attempt counts, for a handler, its runs on this message from 1.
	Attempt int `json:"-"`

	agent  *Agent
	record *record
}

// Decode unmarshals the payload into v with encoding/json.
func (m *Message) Decode(v any) error {
	if err := json.Unmarshal(m.Payload, v); err != nil {
		return fmt.Errorf("decode %.80q from %s: %w", m.Kind, m.From, err)
	}
	return nil
}

// Text returns the payload's member "text" if that is a string, and otherwise the
// whole payload as JSON. It may hold control characters.
func (m *Message) Text() string {
	if p, err := parsePayload(m.Payload); err == nil {
		if text := p.get("text"); len(text) > 0 && text[0] == '"' {
			return unquote(text)
		}
	}
	return string(m.Payload)
}

// IsRequest reports whether the kind is "request" or "request:<method>".
func (m *Message) IsRequest() bool { return isRequest(m.Kind) }

// Envelope returns the signed envelope that brought the message. It is verified
// as of its arrival, so it outlives a delegation.
func (m *Message) Envelope() (*envelope.Envelope, error) {
	if m.record == nil {
		return nil, errNotFromAgent
	}
	env, _, err := openAsOf(m.record.envelope, m.Time)
	return env, err
}

// LogValue logs the message's addressing, without its payload.
func (m *Message) LogValue() slog.Value {
	return slog.GroupValue(slog.String("id", m.ID), slog.String("kind", m.Kind), slog.String("from", m.From.String()))
}

// Message returns the mail at seq, inbound or outbound. It marks nothing read.
func (a *Agent) Message(ctx context.Context, seq int64) (*Message, error) {
	r, err := glance(ctx, a.box, func(tx *sqlitedb.Tx) (*record, error) { return loadRecord(tx, seq) })
	if err != nil {
		return nil, err
	}
	return a.openRecord(ctx, r)
}

// Messages is [Mailbox.Entries] with the payloads. For mail that cannot be read,
// because it is pruned, damaged or not authentic, it yields the error and goes on.
func (a *Agent) Messages(ctx context.Context, q Query) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		for entry, err := range a.box.Entries(ctx, q) {
			var m *Message
			if err == nil {
				m, err = a.Message(ctx, entry.Seq)
			}
			if !yield(m, err) {
				return
			}
		}
	}
}

func (a *Agent) openRecord(ctx context.Context, r *record) (*Message, error) {
	if r.envelope == nil {
		return nil, ErrPruned.WithCause(fmt.Errorf("entry %d", r.seq))
	}
	if len(r.payload) == 0 {
		return nil, ErrNotAuthentic.WithCause(fmt.Errorf("entry %d", r.seq))
	}
	plaintext, err := a.readPayload(ctx, r)
	if err != nil {
		return nil, err
	}
	p, err := parsePayload(plaintext)
	if err != nil {
		return nil, err
	}
	return a.newMessage(r, p), nil
}

// newMessage moves Pillar's members out of p and into a message's fields, and
// uses p up.
func (a *Agent) newMessage(r *record, p *payload) *Message {
	m := &Message{
		Seq: r.seq, ID: r.id, Kind: r.kind, From: r.peer, To: a.Peer(), Time: time.UnixMilli(r.at).UTC(),
		InReplyTo: r.answers, agent: a, record: r,
	}
	if r.origin == originSent {
		m.From, m.To = m.To, m.From
	}
	p.take(memberFrom)
	if deadline, ok := wiretime.Parse(unquote(p.take(memberDeadline))); ok && isRequest(r.kind) {
		m.Deadline = deadline
	}
	if header := parseGroupHeader(p); header != nil {
		if p.take(memberGroup); r.inGroup {
			m.Group = header.tag()
		}
	}
	for _, name := range []string{defaultReplyMember, a.options.ReplyMember} {
		if r.answers != "" && unquote(p.get(name)) == r.answers {
			p.take(name)
		}
	}
	if r.kind == KindReply {
		if m.Failure = parseFailure(p); m.Failure != nil {
			p.take(memberError)
		}
		m.Payload = p.get(memberValue)
	}
	if m.Payload == nil {
		m.Payload = p.consume()
	}
	return m
}

// parseFailure takes any "_error" but null for a failure, whatever its shape.
func parseFailure(p *payload) *ReplyError {
	value := p.get(memberError)
	if value == nil || string(value) == "null" {
		return nil
	}
	var failure ReplyError
	if json.Unmarshal(value, &failure) != nil || failure.Code == "" {
		return &ReplyError{Code: CodeHandlerFailed, Message: string(value)}
	}
	return &failure
}
