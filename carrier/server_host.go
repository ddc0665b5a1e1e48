package carrier

import (
	"context"
	"net/http"
	"time"

	"github.com/pillar-go/pillar/internal/httpx"
)

// fitToHost returns how long a read can wait inside the host's timeouts. It moves
// the write deadline past the wait where the host lets it, and otherwise answers
// early.
func (s *Server) fitToHost(w http.ResponseWriter, r *http.Request, wait time.Duration) time.Duration {
	if deadline, ok := r.Context().Deadline(); ok {
		wait = min(wait, withMargin(time.Until(deadline)))
	}
	deadline := time.Now().Add(wait + s.limits.TransferTimeout)
	if http.NewResponseController(w).SetWriteDeadline(deadline) == nil {
		return wait
	}
	if host := httpx.Host(r); host != nil && host.WriteTimeout > 0 {
		wait = min(wait, withMargin(host.WriteTimeout))
	}
	return wait
}

func withMargin(timeout time.Duration) time.Duration { return timeout - min(timeout/4, 2*time.Second) }

// stopping returns a channel that is closed when the carrier closes, or when the
// server that took r begins to shut down. Shutdown waits for handlers but does not
// cancel them, so a long-poll has to listen for it.
func (s *Server) stopping(r *http.Request) <-chan struct{} {
	host := httpx.Host(r)
	if host == nil {
		return s.closing.Done()
	}
	s.hostsMu.Lock()
	defer s.hostsMu.Unlock()
	if s.hosts[host] == nil {
		ctx, stop := context.WithCancel(s.closing)
		host.RegisterOnShutdown(stop)
		s.hosts[host] = ctx.Done()
	}
	return s.hosts[host]
}
