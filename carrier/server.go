package carrier

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pillar-go/pillar/internal/clientaddr"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/ratelimit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

const (
	// closeGrace is how long Close waits for clients that are slow to send or to
	// take their answer.
	closeGrace = 500 * time.Millisecond
	// storeErrorsLogged a minute keep an outage from flooding the log.
	storeErrorsLogged = 5
)

// ServerConfig configures a [Server]. Only Store is required.
type ServerConfig struct {
	// Store keeps the envelopes. The server does not close it.
	Store Store
	// Limits default to [PublicLimits].
	Limits Limits
	// TierIssuers are the keys whose grants raise budgets. Default none.
	TierIssuers []keychain.PublicKey
	// TrustedProxies are the peers whose X-Forwarded-For is believed. Default
	// none; behind a proxy, all clients then share its budget.
	TrustedProxies []netip.Prefix
	// Admit, if set, decides on each send and read once its signature has been
	// verified. See [AdmitOnly].
	Admit func(context.Context, Access) bool
	// AllowOrigins lists the web origins that may call the carrier from a
	// browser, or "*". Default none.
	AllowOrigins []string
	// Seed, if set, makes the carrier one that a directory can enrol.
	Seed *SeedConfig
	// Logger gets store failures and hints at misconfiguration. Default silent.
	Logger *slog.Logger
}

// Server is a carrier. Mount it at the root, or under any prefix with
// [http.StripPrefix].
type Server struct {
	config    ServerConfig
	store     Store
	limits    Limits
	logger    *slog.Logger
	clients   *clientaddr.Resolver
	budgets   budgets
	logBudget *ratelimit.Window
	counters  counters
	slots     pollSlots
	startedAt time.Time
	// uploads and pages are apart, so that slow readers hold up no send.
	uploads, pages *room

	hostsMu sync.Mutex
	hosts   map[*http.Server]<-chan struct{}

	closing  context.Context
	close    context.CancelFunc
	sweeper  sync.WaitGroup
	requests atomic.Int64
	idle     chan struct{}
}

// NewServer starts a carrier. It expires mail in the background until
// [Server.Close].
func NewServer(config ServerConfig) (*Server, error) {
	if config.Store == nil {
		return nil, errors.New("carrier: ServerConfig.Store is required; sqlitestore.Open makes one")
	}
	limits := config.Limits.withDefaults()
	if err := errors.Join(limits.validate(), config.Seed.validate()); err != nil {
		return nil, err
	}
	config.AllowOrigins = asBrowsersSpell(config.AllowOrigins)
	logger := cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	s := &Server{
		config:    config,
		store:     config.Store,
		limits:    limits,
		logger:    logger,
		clients:   clientaddr.New(config.TrustedProxies, logger),
		budgets:   newBudgets(),
		logBudget: ratelimit.New(time.Minute),
		slots:     pollSlots{byDelegate: map[keychain.PublicKey]int64{}, byNetwork: map[string][]*poll{}},
		uploads:   newRoom(limits),
		pages:     newRoom(limits),
		startedAt: time.Now(),
		hosts:     map[*http.Server]<-chan struct{}{},
		idle:      make(chan struct{}, 1),
	}
	s.closing, s.close = context.WithCancel(context.Background())
	s.sweeper.Go(s.sweep)
	return s, nil
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.requests.Add(1)
	defer s.leave()
	path := r.URL.Path
	if !strings.HasPrefix(path, "/") {
		path = "/" + path // The host has stripped a prefix that ends in a slash.
	}
	isGet, isSend := r.Method == http.MethodGet, r.Method == http.MethodPost && path == pathEnvelopes
	if !isSend {
		httpx.IgnoreBody(w, r, s.limits.TransferTimeout)
	}
	if s.answerCORS(w, r) {
		return
	}
	switch {
	case isSend:
		s.serveSend(w, r)
	case s.closing.Err() != nil:
		s.refuse(w, refusal.ErrUnavailable)
	case isGet && strings.HasPrefix(path, pathInbox):
		s.serveInbox(w, r, keychain.UUAID(path[len(pathInbox):]))
	case (isGet || r.Method == http.MethodHead) && path == pathHealth:
		s.serveHealth(w, r)
	case isGet && path == pathSeedInfo:
		s.serveSeedInfo(w, r)
	default:
		s.refuse(w, refusal.ErrNotFound)
	}
}

func (s *Server) leave() {
	if s.requests.Add(-1) == 0 && s.closing.Err() != nil {
		select {
		case s.idle <- struct{}{}:
		default:
		}
	}
}

// Close answers the open long-polls, lets the sends in progress finish and stops
// expiring mail, all within a second. Later requests get 503 unavailable. It may
// be called again.
func (s *Server) Close() error {
	s.close()
	defer s.sweeper.Wait()
	for grace := time.After(closeGrace); s.requests.Load() > 0; {
		select {
		case <-s.idle:
		case <-grace:
			return nil
		}
	}
	return nil
}

// sweep expires mail often, so that each pass is small and a full store has room
// again as soon as it can.
func (s *Server) sweep() {
	ticks := time.NewTicker(min(max(s.limits.TTL/10, 100*time.Millisecond), 10*time.Minute))
	defer ticks.Stop()
	for {
		removed, err := s.store.Expire(s.closing, time.Now().Add(-s.limits.TTL))
		s.counters.expired.Add(int64(removed))
		if err != nil {
			s.logStoreError(err)
		}
		select {
		case <-ticks.C:
		case <-s.closing.Done():
			return
		}
	}
}

func (s *Server) serveHealth(w http.ResponseWriter, r *http.Request) {
	type health struct {
		OK        bool   `json:"ok"`
		Envelopes int64  `json:"envelopes"`
		Now       int64  `json:"now"`
		Error     string `json:"error,omitzero"`
		Fix       string `json:"fix,omitzero"`
	}
	status, err := s.store.Status(r.Context())
	if err != nil {
		refused := s.counters.refused(s.storeFailed(err))
		httpx.RefuseWith(w, refused, health{Now: time.Now().UnixMilli(), Error: refused.Code, Fix: refused.Fix})
		return
	}
	httpx.Reply(w, http.StatusOK, health{OK: true, Envelopes: status.Envelopes, Now: time.Now().UnixMilli()})
}

func (s *Server) refuse(w http.ResponseWriter, err error) { httpx.Refuse(w, s.counters.refused(err)) }

// storeFailed turns a store's error into what the client is told.
func (s *Server) storeFailed(err error) error {
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok {
		refused = refusal.ErrUnavailable.WithCause(err)
	}
	if refused.Cause != nil {
		s.logStoreError(refused.Cause)
	}
	return refused
}

func (s *Server) logStoreError(err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	if _, ok := s.logBudget.Take("store", storeErrorsLogged); ok {
		s.logger.Error("the carrier's store failed", "error", err)
	}
}
