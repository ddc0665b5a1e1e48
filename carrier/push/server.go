package push

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pillar-go/pillar/internal/clientaddr"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/ratelimit"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/service"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/internal/wiretime"
)

// Server is a push relay. Mount it at the root, or under any prefix with
// [http.StripPrefix], and call [Server.Run] for it to watch and push.
type Server struct {
	config  ServerConfig
	service *service.Service
	routes  http.Handler
	// watched is replaced whole, never changed.
	watched atomic.Pointer[carrierSet]
	http    *http.Client
	release func()
	// sending bounds the pushes in flight, so that one provider's outage leaves
	// the others alone.
	sending map[Platform]*semaphore.Weighted

	clients                                     *clientaddr.Resolver
	requests, newIdentities, replays, logBudget *ratelimit.Window

	envelopes, pushes, dryRuns, pushFailures, deadTokens, readFailures atomic.Int64
}

// NewServer opens the relay's file, creating it if need be. It refuses one whose
// current poll tokens are for another identity.
func NewServer(config ServerConfig) (*Server, error) {
	config, err := config.complete()
	if err != nil {
		return nil, fmt.Errorf("push: %w", err)
	}
	s := &Server{
		config:        config,
		sending:       map[Platform]*semaphore.Weighted{},
		requests:      ratelimit.New(time.Minute),
		newIdentities: ratelimit.New(day),
		replays:       ratelimit.New(2*wiretime.MaxSkew + time.Second),
		logBudget:     ratelimit.New(time.Minute),
	}
	for platform := range config.Platforms {
		s.sending[platform] = semaphore.NewWeighted(maxPushesInFlight)
	}
	s.http, s.release = httpx.NewClient(config.HTTPClient)
	carriers, err := carrierSet{}.changedTo(config.Carriers)
	if err != nil {
		return nil, err
	}
	s.watched.Store(&carriers)
	if s.service, err = service.Open(config.Path, schema, config.Logger); err != nil {
		return nil, err
	}
	if err := s.service.DB.Read(context.Background(), s.checkKey); err != nil {
		return nil, errors.Join(fmt.Errorf("push: %w", err), s.Close())
	}
	s.clients = clientaddr.New(config.TrustedProxies, s.service.Logger)
	s.routes = s.service.Routes(map[string]service.Route{
		"POST " + pathActions + actionRegister:   s.serveAction(actionRegister, s.register),
		"POST " + pathActions + actionUnregister: s.serveAction(actionUnregister, s.unregister),
		"GET " + pathHealth:                      s.serveHealth,
	}, errNotFound)
	return s, nil
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

// Run watches the inboxes and pushes until ctx ends or the server is closed, and
// then returns nil. It goes on where the last Run on this file stopped.
func (s *Server) Run(ctx context.Context) error {
	return s.service.Run(ctx, func(ctx context.Context) error {
		s.service.Start("housekeeping", s.keepHouse)
		if s.config.ReloadCarriers != nil {
			s.service.Start("carriers", s.followCarriers)
		}
		return s.service.DB.Read(ctx, func(tx *sqlitedb.Tx) error {
			identities, err := watchedIdentities(tx)
			if err != nil {
				return err
			}
			s.watch(identities...)
			devices, err := queryIDs(tx, "SELECT id FROM devices WHERE pending > 0")
			s.wake(devices...)
			return err
		})
	})
}

func (s *Server) keepHouse(ctx context.Context) error {
	for {
		s.warnOfKeys()
		if err := s.service.DB.Write(ctx, forgetOld); err != nil {
			return err
		}
		if err := retry.Sleep(ctx, day); err != nil {
			return err
		}
	}
}

// warn logs a few times a minute for each subject. An outage would otherwise be
// logged for every identity.
func (s *Server) warn(subject, message string, args ...any) {
	if _, ok := s.logBudget.Take(subject, 3); ok {
		s.service.Logger.Warn(message, args...)
	}
}

// Close ends Run and the requests in progress, waits for them and closes the
// file. It does not close the providers, and may be called again.
func (s *Server) Close() error {
	defer s.release()
	return s.service.Close()
}

// Stats is a relay's state, and what it has done since it started.
type Stats struct {
	// Registrations counts pairs of a device and an identity, and PollTokens the
	// identities that are watched. Both are 0 while the file cannot be read.
	Registrations, PollTokens int64
	// Envelopes counts new mail, once however many carriers hold it.
	Envelopes int64
	// Pushes were taken by a provider, and DryRuns only logged.
	Pushes, DryRuns, PushFailures, DeadTokens int64
	// ReadFailures counts failed reads of a carrier.
	ReadFailures int64
	// Refusals counts by code, without any detail.
	Refusals map[string]int64
}

// Stats returns a snapshot.
func (s *Server) Stats() Stats {
	stats := Stats{
		Envelopes:    s.envelopes.Load(),
		Pushes:       s.pushes.Load(),
		DryRuns:      s.dryRuns.Load(),
		PushFailures: s.pushFailures.Load(),
		DeadTokens:   s.deadTokens.Load(),
		ReadFailures: s.readFailures.Load(),
		Refusals:     s.service.Refusals(),
	}
	stats.Registrations, stats.PollTokens, _ = s.totals(context.Background()) // The health route reports a failure.
	return stats
}
