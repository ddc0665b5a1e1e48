package service

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/refusal"
)

// Route writes a reply, or returns why it refuses to.
type Route func(http.ResponseWriter, *http.Request) error

// Handler serves route, and sends and counts its refusals.
func (s *Service) Handler(route Route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, leave, ok := s.life.Enter(r.Context())
		if !ok {
			s.refuse(w, refusal.ErrUnavailable)
			return
		}
		defer leave()
		defer s.hurryAtClose(w)()

		switch err := route(w, r.WithContext(ctx)); {
		case err == nil:
		case ctx.Err() != nil:
			s.refuse(w, refusal.ErrUnavailable)
		default:
			s.refuse(w, httpx.AsRefusal(err))
		}
	})
}

// closeGrace is how long Close waits for a client that is slow to send or to read.
const closeGrace = 500 * time.Millisecond

// hurryAtClose makes the request's reads and writes fail soon after Close, since they
// do not heed its context.
func (s *Service) hurryAtClose(w http.ResponseWriter) (stop func()) {
	hurried := make(chan struct{})
	inTime := context.AfterFunc(s.life.ctx, func() {
		defer close(hurried)
		// Middleware that hides the connection leaves this to the host.
		connection, deadline := http.NewResponseController(w), time.Now().Add(closeGrace)
		_, _ = connection.SetReadDeadline(deadline), connection.SetWriteDeadline(deadline)
	})
	return func() {
		if !inTime() {
			<-hurried // The connection must not be touched after the handler.
		}
	}
}

func (s *Service) refuse(w http.ResponseWriter, refused *refusal.Error) {
	if refused.Status >= http.StatusInternalServerError && refused.Cause != nil {
		s.Logger.Error("request failed", "error", refused.Cause)
	}
	httpx.Refuse(w, s.refusals.Count(refused))
}

// ReadBody reads a small request's body of at most limit bytes.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int) ([]byte, error) {
	body, err := httpx.ReadBody(w, r, limit, 30*time.Second)
	if errors.Is(err, refusal.ErrBodyTooLarge) {
		tooLarge := *refusal.ErrBodyTooLarge
		tooLarge.Fix = fmt.Sprintf("Keep this request to %d KiB", limit>>10) // The usual fix is about envelopes.
		return nil, &tooLarge
	}
	return body, err
}

// Refusals counts the refusals sent so far by code, without its detail.
func (s *Service) Refusals() map[string]int64 { return s.refusals.Counts() }

// healthRoom is more than a service's usual write takes.
const healthRoom = 128 << 10

type health struct {
	mu    sync.Mutex
	until time.Time
	err   error
}

// CheckStore fails with [refusal.ErrUnavailable] unless the file has room for a
// write. Anyone may ask, so a pass stands for 10 s and a failure for one.
func (s *Service) CheckStore(ctx context.Context) error {
	h := &s.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if !time.Now().Before(h.until) {
		h.err = s.DB.Write(context.WithoutCancel(ctx), func(tx *sqlitedb.Tx) error { return tx.TryRoom(healthRoom) })
		h.until = time.Now().Add(10 * time.Second)
		if h.err != nil {
			h.until = time.Now().Add(time.Second)
		}
	}
	if h.err != nil {
		return refusal.ErrUnavailable.WithCause(h.err)
	}
	return nil
}
