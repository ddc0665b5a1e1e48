package broker

import (
	"errors"
	"net/http"

	"github.com/pillar-go/pillar/internal/httpx"
)

// The faults of the server that a broker is mounted in. To its clients they look
// like a bad network, so only the log can name them.
const (
	hintTimeouts  = "the host server's timeouts will break long transfers off; give its middleware's ResponseWriter an Unwrap method, and keep the broker outside http.TimeoutHandler"
	hintBodyLimit = "the host server's limit on a body broke an upload off; keep the broker outside http.MaxBytesHandler"
)

// hint logs each message once an hour.
func (s *Server) hint(message string) {
	if _, ok := s.hints.Take(message, 1); ok {
		s.service.Logger.Warn(message)
	}
}

// checkHostTimeouts is given the outcome of moving a transfer's deadline.
func (s *Server) checkHostTimeouts(r *http.Request, moving error) {
	_, contextEnds := r.Context().Deadline()
	host := httpx.Host(r)
	if contextEnds || errors.Is(moving, http.ErrNotSupported) && host != nil && max(host.ReadTimeout, host.WriteTimeout) > 0 {
		s.hint(hintTimeouts)
	}
}

func (s *Server) checkHostBodyLimit(upload error) {
	if _, ok := errors.AsType[*http.MaxBytesError](upload); ok {
		s.hint(hintBodyLimit)
	}
}
