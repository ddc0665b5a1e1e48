package directory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pillar-go/pillar/internal/clientaddr"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/ratelimit"
	"github.com/pillar-go/pillar/internal/service"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/tier"
)

// ServerConfig configures a [Server]. Path and Identity are required.
type ServerConfig struct {
	// Path is the SQLite file of the seeds' records, or ":memory:".
	Path string
	// Identity signs the grants. Carriers honour them if they trust its key.
	Identity *keychain.Identity
	// Carrier is the URL of the operator's own carrier. Default none.
	Carrier string
	// Agents is the address book in directory.json, of up to about 50,000. Default none.
	Agents []keychain.Peer

	// ProbeInterval is the time between two probes of a seed. Default 10 minutes.
	// Above 43 minutes the top rung takes more than its 30 days.
	ProbeInterval time.Duration
	// ProbeTimeout bounds a whole probe, and an enrolment's fetch. Default 20 s.
	ProbeTimeout time.Duration
	// Limits default to [PublicLimits].
	Limits Limits
	// TrustedProxies are the peers whose X-Forwarded-For is believed. Default
	// none; behind a proxy, all clients then share its budgets.
	TrustedProxies []netip.Prefix

	// AllowPrivate lets seeds have http URLs and private addresses. Whoever can
	// reach the directory can then make it send requests into its own network. By
	// default it dials only public addresses, and only over HTTPS.
	AllowPrivate bool
	// HTTPClient reaches the seeds, except that no redirect is followed. It needs
	// AllowPrivate, since the directory cannot see what it dials.
	HTTPClient *http.Client
	// Logger gets enrolments, changes of rung and store failures. Default silent.
	Logger *slog.Logger
}

func (c ServerConfig) complete() (_ ServerConfig, err error) {
	switch {
	case c.Identity == nil:
		return c, errors.New("ServerConfig.Identity is required")
	case c.HTTPClient != nil && !c.AllowPrivate:
		return c, errors.New("ServerConfig.HTTPClient replaces the guard against private addresses, so it needs AllowPrivate")
	case c.ProbeInterval < 0 || c.ProbeTimeout < 0:
		return c, errors.New("the probe interval and timeout cannot be negative")
	}
	if c.Carrier != "" {
		if c.Carrier, err = httpx.BaseURL(c.Carrier); err != nil {
			return c, fmt.Errorf("carrier: %w", err)
		}
	}
	c.ProbeInterval = cmp.Or(c.ProbeInterval, 10*time.Minute)
	c.ProbeTimeout = cmp.Or(c.ProbeTimeout, 20*time.Second)
	c.Limits = c.Limits.withDefaults()
	return c, nil
}

// Server is a directory. Mount it at the root, or under any prefix with
// [http.StripPrefix], and call [Server.Run] for it to probe.
type Server struct {
	config  ServerConfig
	service *service.Service
	routes  http.Handler
	// http reaches strangers.
	http    *http.Client
	release func()

	clients              *clientaddr.Resolver
	enrolments, newSeeds *ratelimit.Window
	fetching             *semaphore.Weighted

	listingStart []byte
	// changes counts writes, and building guards ranked.
	changes  atomic.Uint64
	building *semaphore.Weighted
	ranked   *ranking

	enrolled, probesPassed, probesFailed, grants atomic.Int64
}

// NewServer opens the directory's file, creating it if need be.
func NewServer(config ServerConfig) (*Server, error) {
	config, err := config.complete()
	if err != nil {
		return nil, fmt.Errorf("directory: %w", err)
	}
	start, err := listingStart(config)
	if err != nil {
		return nil, fmt.Errorf("directory: %w", err)
	}
	frame, err := service.Open(config.Path, schema, config.Logger)
	if err != nil {
		return nil, err
	}
	s := &Server{
		config:       config,
		service:      frame,
		listingStart: start,
		clients:      clientaddr.New(config.TrustedProxies, frame.Logger),
		enrolments:   ratelimit.New(time.Minute),
		newSeeds:     ratelimit.New(day),
		fetching:     semaphore.NewWeighted(maxFetches),
		building:     semaphore.NewWeighted(1),
	}
	s.http, s.release = seedClient(config)
	s.routes = frame.Routes(map[string]service.Route{
		"POST /v1/seeds":              s.serveEnrol,
		"GET /v1/seeds":               s.serveSeeds,
		"GET /v1/seeds/{uuaid}":       s.serveStatus,
		"GET /v1/seeds/{uuaid}/grant": s.serveGrant,
		"GET /directory.json":         s.serveListing,
		"GET /v1/health":              s.serveHealth,
	}, errNotFound)
	return s, nil
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

// Run probes the seeds until ctx ends or the server is closed, and then returns
// nil. Each seed is probed on its own, so one that hangs delays no other.
func (s *Server) Run(ctx context.Context) error {
	return s.service.Run(ctx, func(ctx context.Context) error {
		records, err := s.records(ctx, "")
		// Probes that fell due during a pause start at about 100 a second.
		gap := min(10*time.Millisecond, s.config.ProbeInterval/time.Duration(len(records)+1))
		for i, r := range records {
			s.watch(r.peer.UUAID.LocalID(), time.Now().Add(time.Duration(i)*gap))
		}
		return err
	})
}

// Close ends Run and the requests in progress, waits for them and closes the
// file. It may be called again.
func (s *Server) Close() error {
	defer s.release()
	return s.service.Close()
}

// Stats is a directory's state, and what it has done since it started.
type Stats struct {
	// Seeds counts the records, and Listed those in directory.json by rung. Both
	// are empty while the file cannot be read.
	Seeds  int
	Listed map[tier.Rung]int
	// Enrolled counts new records, and Grants those served.
	Enrolled, ProbesPassed, ProbesFailed, Grants int64
	// Refusals counts by code, without any detail.
	Refusals map[string]int64
}

// Stats returns a snapshot.
func (s *Server) Stats() Stats {
	stats := Stats{
		Listed:       map[tier.Rung]int{},
		Enrolled:     s.enrolled.Load(),
		ProbesPassed: s.probesPassed.Load(),
		ProbesFailed: s.probesFailed.Load(),
		Grants:       s.grants.Load(),
		Refusals:     s.service.Refusals(),
	}
	if ranked, err := s.ranking(context.Background()); err == nil {
		stats.Seeds = len(ranked.seeds)
		for i := range ranked.seeds {
			if seed := &ranked.seeds[i]; seed.Listed {
				stats.Listed[seed.Rung]++
			}
		}
	}
	return stats
}
