package mailboxtest

import (
	"net/http"
	"path/filepath"
	"sync"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/blob/broker"
	"github.com/pillar-go/pillar/keychain"
)

// Broker is a real blob broker with [broker.FleetLimits]. Unlike the rest of a
// network it uses the disk, in a temporary folder.
type Broker struct {
	// URL is the broker's address on the carrier's network.
	URL string

	server *broker.Server

	mu      sync.Mutex
	stopped bool
}

// AddBroker starts a broker, which the agents that are started afterwards use for
// files and for payloads that are too large for the carrier.
func (n *Network) AddBroker() *Broker {
	n.tb.Helper()
	server, err := broker.NewServer(broker.ServerConfig{Path: filepath.Join(n.tb.TempDir(), "broker.db"), Limits: broker.FleetLimits()})
	n.must(err)
	n.tb.Cleanup(func() { n.must(server.Close()) })

	b := &Broker{server: server}
	b.URL = n.Carrier.Network().Serve(http.HandlerFunc(b.serve))
	n.mu.Lock()
	defer n.mu.Unlock()
	n.brokers = append(n.brokers, b.URL)
	return b
}

func (n *Network) blobClient(id *keychain.Identity) *blob.Client {
	n.tb.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	client, err := blob.NewClient(blob.ClientConfig{Identity: id, Brokers: n.brokers, HTTPClient: n.Carrier.HTTPClient()})
	n.must(err)
	return client
}

// Stop makes the broker unreachable. It keeps its blobs.
func (b *Broker) Stop() { b.setStopped(true) }

// Start brings a stopped broker back.
func (b *Broker) Start() { b.setStopped(false) }

// Stats returns the broker's counters.
func (b *Broker) Stats() broker.Stats { return b.server.Stats() }

func (b *Broker) setStopped(stopped bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopped = stopped
}

func (b *Broker) serve(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	stopped := b.stopped
	b.mu.Unlock()
	if stopped {
		panic(http.ErrAbortHandler)
	}
	b.server.ServeHTTP(w, r)
}
