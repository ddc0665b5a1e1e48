// Package refusal is the one error type of Pillar: a stable code, an HTTP
// status and a line that says what to do.
//
// Match a refusal with [errors.Is] against the values of this package, read
// its code with [Code], or get all of it with [errors.As] and an [*Error].
package refusal

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/pillar-go/pillar/internal/printable"
)

const (
	// maxDetail bounds a value that is echoed in a code.
	maxDetail = 64
	// nestedEcho begins the one fault of a delegation that echoes a value itself.
	nestedEcho = "bad-version:"
)

// Error is a refusal. Treat it as read-only: its methods return copies.
type Error struct {
	// Code is stable. It may end in a detail, as "delegation-invalid:expired"
	// does.
	Code string
	// Status is the HTTP status that carries the refusal, or 0 if none does.
	Status int
	// Fix is one line that says what to do.
	Fix string
	// RetryAfter is how long to wait before trying again, or 0 if unknown.
	RetryAfter time.Duration
	// Cause is the local error behind the refusal, if any. Servers never send
	// it.
	Cause error
}

// Error returns "<code>: <fix>" on one line, followed by the cause.
func (e *Error) Error() string {
	line := e.Code + ": " + e.Fix
	if e.Cause != nil {
		line += " (" + e.Cause.Error() + ")"
	}
	return printable.Line(line)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Cause }

// Is reports whether target is a refusal with the same code, or with the same
// code less its detail.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && (other.Code == e.Code || other.Code == e.Family())
}

// Family returns the code without its detail.
func (e *Error) Family() string { return family(e.Code) }

// Temporary reports whether the same request may succeed later as it is: the
// server was out of reach, over a budget or at fault.
func (e *Error) Temporary() bool {
	return e.Status >= http.StatusInternalServerError ||
		e.Status == http.StatusTooManyRequests ||
		e.Status == http.StatusRequestTimeout ||
		e.Is(ErrCarrierUnreachable) || e.Is(ErrCarrierBadResponse)
}

// WithDetail returns a copy whose code ends in detail, cut to 64 printable
// bytes.
func (e *Error) WithDetail(detail string) *Error {
	separator, limit := ":", maxDetail
	if e == ErrBadVersion {
		separator = " " // The one code that the wire format spells so.
	}
	if e == ErrDelegationInvalid && strings.HasPrefix(detail, nestedEcho) {
		limit += len(nestedEcho)
	}
	refused := *e
	refused.Code += separator + printable.Cut(detail, limit)
	return &refused
}

// WithStatus returns a copy with another HTTP status.
func (e *Error) WithStatus(status int) *Error {
	refused := *e
	refused.Status = status
	return &refused
}

// WithRetryAfter returns a copy that says how long to wait.
func (e *Error) WithRetryAfter(wait time.Duration) *Error {
	refused := *e
	refused.RetryAfter = wait
	return &refused
}

// WithCause returns a copy that wraps cause.
func (e *Error) WithCause(cause error) *Error {
	refused := *e
	refused.Cause = cause
	return &refused
}

// Code returns the code of the first refusal in err's chain, or "" if there is
// none.
func Code(err error) string {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.Code
	}
	return ""
}

// Temporary reports whether the first refusal in err's chain is
// [Error.Temporary].
func Temporary(err error) bool {
	refused, ok := errors.AsType[*Error](err)
	return ok && refused.Temporary()
}

func family(code string) string {
	if end := strings.IndexAny(code, ": "); end >= 0 {
		return code[:end]
	}
	return code
}
