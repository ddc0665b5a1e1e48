// Package carriertest runs a real carrier inside a test: [New] is all that it
// takes.
//
// The carrier uses no socket and no disk, so it starts in about a millisecond and
// works inside [testing/synctest.Test], where a test can skip hours. It is closed
// when the test ends.
package carriertest

import (
	"context"
	"math"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/keychain"
)

// Option changes the configuration that a carrier starts with. Store is the
// carrier's own, which an option may wrap.
type Option func(*carrier.ServerConfig)

// WithLimits replaces [carrier.FleetLimits], under which no rate budget applies.
func WithLimits(limits carrier.Limits) Option {
	return func(config *carrier.ServerConfig) { config.Limits = limits }
}

// Carrier is a [carrier.Server] and its store. It is safe for concurrent use.
type Carrier struct {
	// URL is the carrier's address on its [Network].
	URL string

	network *Network
	options []Option
	store   *sqlitestore.Store

	mu         sync.Mutex
	server     *carrier.Server // nil while stopped
	refusing   error
	middleware func(http.Handler) http.Handler
}

// New starts a carrier on a network of its own.
func New(tb testing.TB, options ...Option) *Carrier {
	tb.Helper()
	return NewNetwork(tb).NewCarrier(options...)
}

// NewCarrier starts a carrier on the network.
func (n *Network) NewCarrier(options ...Option) *Carrier {
	n.tb.Helper()
	c := &Carrier{network: n, options: options}
	c.URL = n.Serve(http.HandlerFunc(c.serve))
	var err error
	c.store, err = sqlitestore.Open(sqlitestore.Memory)
	c.must(err)
	n.tb.Cleanup(func() {
		c.Stop()
		c.must(c.store.Close())
	})
	c.Start()
	return c
}

// Network returns the network that the carrier is on, to which more can be added.
func (c *Carrier) Network() *Network { return c.network }

// HTTPClient returns a client that reaches the carrier's network.
func (c *Carrier) HTTPClient() *http.Client { return c.network.HTTPClient() }

// Client returns a client of this carrier alone.
func (c *Carrier) Client(id *keychain.Identity) *carrier.Client {
	c.network.tb.Helper()
	client, err := carrier.NewClient(carrier.ClientConfig{Identity: id, Carriers: []string{c.URL}, HTTPClient: c.HTTPClient()})
	c.must(err)
	return client
}

// Stop takes the carrier down: it answers its open polls and is then unreachable.
// It keeps its mail.
func (c *Carrier) Stop() {
	c.mu.Lock()
	server := c.server
	c.server = nil
	c.mu.Unlock()
	if server != nil {
		c.must(server.Close())
	}
}

// Start brings a stopped carrier back, with fresh budgets and counters.
func (c *Carrier) Start() {
	c.network.tb.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.server != nil {
		return
	}
	config := carrier.ServerConfig{Store: c.store, Limits: carrier.FleetLimits()}
	for _, option := range c.options {
		option(&config)
	}
	server, err := carrier.NewServer(config)
	c.must(err)
	c.server = server
}

// Wipe restarts the carrier with an empty store.
func (c *Carrier) Wipe() {
	c.network.tb.Helper()
	c.Stop()
	// A new store would give seqs out again, since simulated time stands still.
	_, err := c.store.Expire(context.Background(), time.Now().Add(time.Hour))
	c.must(err)
	c.Start()
}

// Refuse makes the carrier answer each new request with a refusal, such as
// refusal.ErrCarrierFull, until it is called with nil.
func (c *Carrier) Refuse(refused error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refusing = refused
}

// Intercept puts middleware in front of the carrier, in place of any earlier one,
// for faults that the other methods do not cover. nil removes it.
func (c *Carrier) Intercept(middleware func(next http.Handler) http.Handler) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.middleware = middleware
}

// Held returns the envelopes in an inbox, oldest first.
func (c *Carrier) Held(inbox keychain.UUAID) []*envelope.Envelope {
	c.network.tb.Helper()
	span := carrier.Span{Inbox: inbox, MaxRows: math.MaxInt, MaxBytes: math.MaxInt}
	rows, err := c.store.Read(context.Background(), span)
	c.must(err)
	held := make([]*envelope.Envelope, len(rows))
	for i, row := range rows {
		// A seq is the time of arrival, when any delegation was still valid.
		held[i], err = envelope.Open(row.Envelope, time.UnixMicro(row.Seq))
		c.must(err)
	}
	return held
}

// Stats returns the counters of the server since it last started.
func (c *Carrier) Stats() carrier.Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.server == nil {
		return carrier.Stats{}
	}
	return c.server.Stats()
}

func (c *Carrier) serve(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	server, refusing, middleware := c.server, c.refusing, c.middleware
	c.mu.Unlock()
	switch {
	case server == nil:
		panic(http.ErrAbortHandler)
	case refusing != nil:
		httpx.Refuse(w, refusing)
	case middleware != nil:
		middleware(server).ServeHTTP(w, r)
	default:
		server.ServeHTTP(w, r)
	}
}

func (c *Carrier) must(err error) {
	c.network.tb.Helper()
	if err != nil {
		c.network.tb.Fatalf("carriertest: %v", err)
	}
}
