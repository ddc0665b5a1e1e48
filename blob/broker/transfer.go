package broker

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/internal/httpx"
)

// ticket admits one method on one object. It is "<expiry>.<random>.<tag>", and
// outlives a restart.
func (s *Server) ticket(r *http.Request, method string, o *object) protocol.Ticket {
	ttl := min(s.config.Limits.TicketTTL, o.deadline.Sub(now()))
	expiry, random := strconv.FormatInt(now().Add(ttl).UnixMilli(), 10), rand.Text()
	path := "/objects/" + o.ID + "?ticket=" + expiry + "." + random + "." + tag(s.store.secret, method, o.ID, expiry, random)

	ticket := protocol.Ticket{URL: s.config.PublicURL + path, ExpiresIn: int64(ttl.Seconds())}
	if s.config.PublicURL == "" {
		ticket.URL, ticket.Path = guessURL(r)+path, path
	}
	return ticket
}

// guessURL returns the broker's address as this request shows it. Only the asker
// gets the result, so the headers need no trust.
func guessURL(r *http.Request) string {
	base := url.URL{Scheme: "http", Host: r.Host}
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		base.Scheme = "https"
	}
	if whole, err := url.ParseRequestURI(r.RequestURI); err == nil {
		base.Path = strings.TrimSuffix(whole.Path, r.URL.Path)
	}
	return base.String()
}

func (s *Server) admits(r *http.Request) (ticket string, ok bool) {
	ticket = r.URL.Query().Get("ticket")
	parts := strings.Split(ticket, ".")
	if len(parts) != 3 || !sameTag(parts[2], tag(s.store.secret, r.Method, r.PathValue("id"), parts[0], parts[1])) {
		return "", false
	}
	expiry, err := strconv.ParseInt(parts[0], 10, 64)
	return ticket, err == nil && now().UnixMilli() <= expiry
}

func (s *Server) object(w http.ResponseWriter, r *http.Request) error {
	switch r.Method {
	case http.MethodGet:
		return s.download(w, r)
	case http.MethodPut:
		err := s.upload(w, r)
		if err != nil && r.ProtoMajor == 1 {
			w.Header().Set("Connection", "close") // Or net/http would wait for the rest.
		}
		return err
	}
	w.Header().Set("Allow", "GET, PUT")
	return protocol.ErrMethodNotAllowed
}

func (s *Server) upload(w http.ResponseWriter, r *http.Request) error {
	if _, ok := s.admits(r); !ok {
		return protocol.ErrUploadTicket
	}
	ctx, leave, err := s.uploads.take(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	defer leave()

	o, err := s.store.get(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	if err := o.checkOpen(); err != nil {
		return err
	}
	if r.ContentLength != o.Bytes {
		return limitError{protocol.ErrContentLength, protocol.Numbers{ExpectedBytes: o.Bytes}}
	}

	connection := http.NewResponseController(w)
	_ = connection.SetWriteDeadline(time.Now().Add(s.config.Limits.TicketTTL + requestTimeout)) // As in bound.
	defer s.bound(ctx, r, connection.SetReadDeadline)()
	body := &uploadBody{ctx, r.Body, &s.bytesIn}
	if o.onDisk {
		err = copyChecked(io.Discard, body, o) // The sender missed the first reply.
	} else {
		err = s.store.save(r.Context(), o, body)
	}
	if err == nil {
		httpx.Reply(w, http.StatusOK, okReply{true})
	}
	s.checkHostBodyLimit(err)
	return err
}

// bound gives a transfer its time in place of the host server's, and breaks it off
// if ctx ends first. Middleware that hides the connection leaves both to the host.
func (s *Server) bound(ctx context.Context, r *http.Request, setDeadline func(time.Time) error) (stop func()) {
	s.checkHostTimeouts(r, setDeadline(time.Now().Add(s.config.Limits.TicketTTL)))
	brokenOff := make(chan struct{})
	inTime := context.AfterFunc(ctx, func() {
		_ = setDeadline(time.Now())
		close(brokenOff)
	})
	return func() {
		if !inTime() {
			<-brokenOff // The connection must not be touched after the handler.
		}
	}
}

// uploadBody tells the sender's faults from the disk's.
type uploadBody struct {
	ctx   context.Context
	body  io.Reader
	count *atomic.Int64
}

func (b *uploadBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	b.count.Add(int64(n))
	if err != io.EOF && (err != nil || b.ctx.Err() != nil) {
		return n, protocol.ErrUploadFailed.WithCause(err)
	}
	return n, err
}

func (s *Server) download(w http.ResponseWriter, r *http.Request) error {
	ticket, ok := s.admits(r)
	if ok {
		_, ok = s.ticketsUsed.Take(ticket, ticketUses)
	}
	if !ok {
		return protocol.ErrDownloadTicket
	}
	o, err := s.store.get(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	if err := o.checkAvailable(); err != nil {
		return err
	}
	file, err := s.store.open(o)
	if err != nil {
		return err
	}
	defer file.Close()

	defer s.bound(r.Context(), r, http.NewResponseController(w).SetWriteDeadline)()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if strings.Contains(r.Header.Get("Range"), ",") {
		r = r.Clone(r.Context())
		r.Header.Del("Range") // Resuming takes one range; many would only cost work.
	}
	http.ServeContent(countingWriter{w, &s.bytesOut}, r, "", time.Time{}, file)
	return nil
}

type countingWriter struct {
	http.ResponseWriter
	count *atomic.Int64
}

// ReadFrom is what ServeContent calls. Passing it on keeps sendfile.
func (w countingWriter) ReadFrom(source io.Reader) (int64, error) {
	n, err := io.Copy(w.ResponseWriter, source)
	w.count.Add(n)
	return n, err
}

// turns lets one upload of an object run at a time. A new one breaks off the old,
// whose connection is most likely dead.
type turns struct {
	mu      sync.Mutex
	running map[string]turn
}

type turn struct {
	cancel context.CancelFunc
	left   chan struct{}
}

func (t *turns) take(parent context.Context, id string) (ctx context.Context, leave func(), err error) {
	ctx, cancel := context.WithCancel(parent)
	mine := turn{cancel, make(chan struct{})}
	for holder := t.claim(id, mine); holder.left != mine.left; holder = t.claim(id, mine) {
		holder.cancel()
		select {
		case <-holder.left:
		case <-ctx.Done():
			cancel()
			return nil, nil, protocol.ErrUploadFailed
		}
	}
	return ctx, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		cancel()
		delete(t.running, id)
		close(mine.left)
	}, nil
}

// claim returns the holder of the turn, who is the claimant if it was free.
func (t *turns) claim(id string, claimant turn) turn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, taken := t.running[id]; !taken {
		t.running[id] = claimant
	}
	return t.running[id]
}
