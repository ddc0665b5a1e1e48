// Package broker is the server that holds blobs until their recipients fetch them.
// It sees only ciphertext, and streams it to and from disk.
//
// [NewServer] returns an [http.Handler]. Mount it at the root, or under any prefix
// with [http.StripPrefix].
package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/internal/clientaddr"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/ratelimit"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/service"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/refusal"
)

// ServerConfig configures a [Server]. Path is required.
type ServerConfig struct {
	// Path is the SQLite file. The objects are kept beside it, in the folder
	// Path + ".objects". One server at a time may have them open.
	Path string
	// Limits default to [PublicLimits].
	Limits Limits
	// Registry vouches for badge holders. Default none: only self-certified
	// identities are served.
	Registry blob.Registry
	// BadgesOnly turns self-certified identities away. It needs a Registry.
	BadgesOnly bool
	// PublicURL is the broker's address as clients see it, for its tickets. By
	// default it is worked out from each request. This module's client never needs
	// it; others do behind a proxy that changes the host or the path.
	PublicURL string
	// TrustedProxies are the peers whose X-Forwarded-For is believed. Default none;
	// behind a proxy, all clients then share its budgets.
	TrustedProxies []netip.Prefix
	// Logger gets failures of the store and of the registry, and hints at
	// misconfiguration. Default silent.
	Logger *slog.Logger
}

func (c ServerConfig) complete() (_ ServerConfig, err error) {
	switch {
	case c.Path == "" || c.Path == sqlitedb.Memory:
		return c, errors.New("it needs the path of its SQLite file, beside which it keeps the objects")
	case c.BadgesOnly && c.Registry == nil:
		return c, errors.New("with self-certified identities turned away and no registry, it would serve no one")
	}
	if c.PublicURL != "" {
		if c.PublicURL, err = httpx.BaseURL(c.PublicURL); err != nil {
			return c, fmt.Errorf("public URL: %w", err)
		}
	}
	c.Limits = c.Limits.withDefaults()
	return c, c.Limits.validate()
}

// Server is a broker. It is safe for concurrent use.
type Server struct {
	config  ServerConfig
	service *service.Service
	routes  http.Handler
	store   *store

	clients    *clientaddr.Resolver
	challenges *challenges
	// ticketsUsed counts the downloads of each ticket.
	ticketsUsed *ratelimit.Window
	uploads     turns
	hints       *ratelimit.Window

	stopSweeping context.CancelFunc
	sweeping     sync.WaitGroup

	reserved, finalized, redeemed, bytesIn, bytesOut atomic.Int64
	refusals                                         httpx.RefusalCounter
}

// NewServer opens or creates the store, removes what a crash has left in it, and
// starts the sweeper.
func NewServer(config ServerConfig) (*Server, error) {
	config, err := config.complete()
	if err != nil {
		return nil, fmt.Errorf("broker: %w", err)
	}
	frame, err := service.Open(config.Path, schema, config.Logger)
	if err != nil {
		return nil, err
	}
	store, err := openStore(frame, config)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the broker's objects: %w", err), frame.Close())
	}
	s := &Server{
		config: config, service: frame, store: store,
		clients:     clientaddr.New(config.TrustedProxies, frame.Logger),
		challenges:  newChallenges(),
		ticketsUsed: ratelimit.New(config.Limits.TicketTTL),
		hints:       ratelimit.New(time.Hour),
		uploads:     turns{running: map[string]turn{}},
	}
	s.routes = frame.Routes(map[string]service.Route{
		"POST " + protocol.ChallengePath:   s.route(s.challenge),
		"POST " + protocol.Reserve.Path():  s.route(s.signed(protocol.Reserve, s.reserve)),
		"POST " + protocol.Finalize.Path(): s.route(s.signed(protocol.Finalize, s.finalize)),
		"POST " + protocol.Redeem.Path():   s.route(s.signed(protocol.Redeem, s.redeem)),
		"/objects/{id}":                    s.route(s.object),
		"GET /healthz":                     s.route(s.health),
		"/":                                s.route(noRoute),
	}, nil)

	var ctx context.Context
	ctx, s.stopSweeping = context.WithCancel(context.Background())
	s.sweeping.Go(func() { s.sweep(ctx) })
	return s, nil
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

// Close breaks off the transfers in progress, waits for them and closes the store.
// It may be called again.
func (s *Server) Close() error {
	s.stopSweeping()
	s.sweeping.Wait()
	return s.service.Close()
}

func (s *Server) sweep(ctx context.Context) {
	for ctx.Err() == nil {
		if err := s.store.sweep(ctx); err != nil && ctx.Err() == nil {
			s.service.Logger.Error("could not remove expired objects", "error", err)
		}
		_ = retry.Sleep(ctx, sweepInterval) // The loop looks at ctx.
	}
}

func noRoute(http.ResponseWriter, *http.Request) error { return protocol.ErrNoRoute }

func (s *Server) health(w http.ResponseWriter, r *http.Request) error {
	if err := errors.Join(s.service.CheckStore(r.Context()), s.store.checkFolder()); err != nil {
		return refusal.ErrUnavailable.WithCause(err)
	}
	httpx.Reply(w, http.StatusOK, okReply{true})
	return nil
}

type okReply struct {
	OK bool `json:"ok"`
}

// limitError is a refusal with the numbers that its fix names.
type limitError struct {
	refused *refusal.Error
	numbers protocol.Numbers
}

func (e limitError) Error() string { return e.refused.Error() }
func (e limitError) Unwrap() error { return e.refused }

// route sends a route's refusals in the broker's shape.
func (s *Server) route(route service.Route) service.Route {
	return func(w http.ResponseWriter, r *http.Request) error {
		err := route(w, r)
		if err == nil {
			return nil
		}
		refused, ok := errors.AsType[*refusal.Error](err)
		switch {
		case !ok && r.Context().Err() != nil:
			refused = refusal.ErrUnavailable
		case !ok:
			refused = protocol.ErrInternal.WithCause(err)
		}
		if refused.Status >= http.StatusInternalServerError && refused.Cause != nil {
			s.service.Logger.Error("request failed", "code", refused.Code, "error", refused.Cause)
		}
		limit, _ := errors.AsType[limitError](err)
		limit.numbers.RetryAfterSeconds = int64(math.Ceil(refused.RetryAfter.Seconds()))
		httpx.RefuseWith(w, s.refusals.Count(refused), protocol.Refusal{
			Error: strings.ReplaceAll(refused.Code, "_", " "), Code: refused.Code, Fix: refused.Fix, Numbers: limit.numbers,
		})
		return nil
	}
}

// Stats is what a server holds, and what it has done since it started.
type Stats struct {
	// StoredObjects and StoredBytes are on disk now, or being uploaded.
	StoredObjects, StoredBytes int64
	// SelfCertifiedBytes is the part of StoredBytes from senders without a badge.
	SelfCertifiedBytes int64
	// Reserved, Finalized and Redeemed count the requests that succeeded.
	Reserved, Finalized, Redeemed int64
	// Expired counts the objects that the sweeper has removed.
	Expired int64
	// UploadedBytes and DownloadedBytes count broken transfers too.
	UploadedBytes, DownloadedBytes int64
	// Refusals counts by code.
	Refusals map[string]int64
}

// Stats returns the server's counters.
func (s *Server) Stats() Stats {
	used := s.store.room.usage()
	return Stats{
		StoredObjects: used.objects, StoredBytes: used.bytes, SelfCertifiedBytes: used.selfCertified,
		Reserved: s.reserved.Load(), Finalized: s.finalized.Load(), Redeemed: s.redeemed.Load(),
		Expired:       s.store.expired.Load(),
		UploadedBytes: s.bytesIn.Load(), DownloadedBytes: s.bytesOut.Load(),
		Refusals: s.refusals.Counts(),
	}
}

// now is cut as the times on the wire are, whose last millisecond counts whole.
func now() time.Time { return time.Now().Truncate(time.Millisecond) }
