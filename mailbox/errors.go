package mailbox

import (
	"errors"
	"fmt"

	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/refusal"
)

// Outcomes of sending. Match them with [errors.Is].
var (
	// ErrQueued means that the mail is safe in the outbox and will be retried.
	// After any other error from a send, nothing is retried.
	ErrQueued            = &refusal.Error{Code: "queued", Fix: "No carrier has the mail yet; it stays in the outbox and will be retried, so do not send it again"}
	ErrNoCarriers        = &refusal.Error{Code: "no-carriers", Fix: "Name at least one carrier, with pillar init --carrier URL or HomeConfig.Carriers"}
	ErrUnknownPeer       = &refusal.Error{Code: "unknown-peer", Fix: "No key is known for this peer; give its public key, or add it to the address book"}
	ErrUnknownGroup      = &refusal.Error{Code: "unknown-group", Fix: "This agent is in no group with that id; create one, or have a member add it"}
	ErrReservedMember    = &refusal.Error{Code: "reserved-member", Fix: "Rename this member of the payload; _from, _value, _error, _deadline and _group belong to Pillar"}
	ErrDelegateCannotAsk = &refusal.Error{Code: "delegate-cannot-ask", Fix: "Replies are sealed to the principal, so a delegate cannot read them; send without waiting, or ask as the principal"}
	ErrAlreadyReplied    = &refusal.Error{Code: "already-replied", Fix: "A message takes one reply; send anything further as new mail"}
	ErrClosed            = &refusal.Error{Code: "agent-closed", Fix: "The agent has been closed; open another"}
)

// Faults of a mailbox or a home.
var (
	ErrDamaged          = &refusal.Error{Code: "mailbox-damaged", Fix: "The mailbox was altered or is corrupt; keep the file, and restore a backup"}
	ErrNoSuchMail       = &refusal.Error{Code: "no-such-mail", Fix: "The mailbox has no such entry in the state that this needs; list its entries and choose again"}
	ErrPruned           = &refusal.Error{Code: "mail-pruned", Fix: "The body of this mail has been pruned; only a backup has it"}
	ErrNotAuthentic     = &refusal.Error{Code: "not-authentic", Fix: "This mail cannot be shown to come from its sender for this agent; dismiss it, and have it sent again"}
	ErrNoIdentity       = &refusal.Error{Code: "no-identity", Fix: "This home has no keychain.json; run pillar init, or bring the identity that it belongs to"}
	ErrIdentityMismatch = &refusal.Error{Code: "identity-mismatch", Fix: "This home belongs to another identity; use that one, or give this one a home of its own"}
	ErrBadFile          = &refusal.Error{Code: "bad-home-file", Fix: "Correct this file, or restore it from a backup"}
)

// The codes that an agent gives a failed request by itself.
const (
	// CodeHandlerFailed means that the request became a dead letter.
	CodeHandlerFailed = "handler-failed"
	// CodeDeadlineExceeded means that its deadline passed before it could be run.
	CodeDeadlineExceeded = "deadline-exceeded"
)

// ReplyError is a peer's answer that a request has failed. Both fields are the
// peer's words.
type ReplyError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Error returns "request-failed:<code>: <message>" as printable text.
func (e *ReplyError) Error() string { return e.Unwrap().Error() }

// Unwrap returns the failure as a refusal.
func (e *ReplyError) Unwrap() error {
	const maxMessage = 1000
	failed := &refusal.Error{Code: "request-failed", Fix: printable.Cut(e.Message, maxMessage)}
	return failed.WithDetail(e.Code)
}

// NoReplyError says how far a request had come when the wait for its reply
// ended. The request stays on its way, and [Agent.Await] can wait again.
type NoReplyError struct {
	// ID is the request's.
	ID string
	// Sent reports whether a carrier has it, and Acked whether the recipient does.
	Sent, Acked bool
	// Cause is the context's error or [ErrClosed], and what is wrong with the
	// carriers if none of them works.
	Cause error
}

// Error says on one line how far the request had come.
func (e *NoReplyError) Error() string { return e.Unwrap().Error() }

// Unwrap returns a refusal with the code "no-reply" around the cause.
func (e *NoReplyError) Unwrap() error {
	progress := "is still in the outbox; check the carriers"
	switch {
	case e.Acked:
		progress = "was acked but not yet answered; wait longer"
	case e.Sent:
		progress = "was not acked; check that the recipient is running, shares a carrier, has a handler for this kind, and admits you under its consent policy"
	}
	return &refusal.Error{Code: "no-reply", Fix: fmt.Sprintf("Request %s %s", e.ID, progress), Cause: e.Cause}
}

// Permanent marks a handler's error as one that no retry can mend: the mail
// becomes a dead letter at once. The error's text is not sent to anyone.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

// Reject returns the error by which a handler turns a request down. The asker
// gets code and message as a [*ReplyError], and the mail counts as handled.
func Reject(code, message string) error { return rejectionError{code, message} }

// rejectionError is not a ReplyError, so that a handler that returns the error
// of its own Ask passes on nobody's words by accident.
type rejectionError struct{ code, message string }

func (e rejectionError) Error() string { return e.code + ": " + e.message }

func isPermanent(err error) bool {
	_, permanent := errors.AsType[permanentError](err)
	return permanent
}

func noSuchEntry(seq int64) error { return ErrNoSuchMail.WithCause(fmt.Errorf("entry %d", seq)) }
