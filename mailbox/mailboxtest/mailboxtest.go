// Package mailboxtest connects real agents through a real carrier inside a test:
// [New] for the network, and [Network.Agent] for each agent.
//
// Nothing uses a socket or the disk, so a test takes milliseconds and works inside
// [testing/synctest.Test], where it can skip hours. Everything is closed when the
// test ends.
package mailboxtest

import (
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

// Network is a carrier and the agents that use it. It is safe for concurrent use.
type Network struct {
	// Carrier can be stopped, wiped and made to refuse.
	Carrier *carriertest.Carrier

	tb testing.TB

	mu      sync.Mutex
	members []*member
	faults  []*fault
	brokers []string
}

// member is what outlasts the restart of an agent.
type member struct {
	config mailbox.AgentConfig
	agent  *mailbox.Agent
	stop   func()
}

// Option changes the configuration that an agent starts with. Parts that it
// leaves nil are filled in afterwards.
type Option func(*mailbox.AgentConfig)

// WithOptions tunes the agent.
func WithOptions(options mailbox.Options) Option {
	return func(config *mailbox.AgentConfig) { config.Options = options }
}

// WithIdentity replaces the agent's fresh identity.
func WithIdentity(id *keychain.Identity) Option {
	return func(config *mailbox.AgentConfig) { config.Identity = id }
}

// New starts a network with one carrier.
func New(tb testing.TB, options ...carriertest.Option) *Network {
	tb.Helper()
	return &Network{Carrier: carriertest.New(tb, options...), tb: tb}
}

// Agent starts an agent with an empty mailbox and an empty address book. It is
// already running, so a handler works as soon as it is registered. Its warnings go
// to the test's log.
func (n *Network) Agent(options ...Option) *mailbox.Agent {
	n.tb.Helper()
	m := &member{}
	config := &m.config
	for _, option := range options {
		option(config)
	}
	var err error
	if config.Identity == nil {
		config.Identity, err = keychain.Generate()
		n.must(err)
	}
	if config.Mailbox == nil {
		config.Mailbox, err = mailbox.Open(mailbox.InMemory)
		n.must(err)
		n.tb.Cleanup(func() { n.must(config.Mailbox.Close()) })
	}
	if config.Client == nil {
		config.Client, err = carrier.NewClient(carrier.ClientConfig{
			Identity: config.Identity, Carriers: []string{n.Carrier.URL}, HTTPClient: n.httpClient(),
		})
		n.must(err)
	}
	if config.Blobs == nil {
		config.Blobs = n.blobClient(config.Identity)
	}
	if config.AddressBook == nil {
		config.AddressBook = &mailbox.AddressBook{}
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.NewTextHandler(n.tb.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	}

	n.mu.Lock()
	n.members = append(n.members, m)
	n.mu.Unlock()
	return n.start(m)
}

// Restart closes an agent, unless the test has, which interrupts its handlers. It
// returns a new one with the same identity and mailbox, and no handlers.
func (n *Network) Restart(agent *mailbox.Agent) *mailbox.Agent {
	n.tb.Helper()
	m := n.memberOf(agent)
	m.stop()
	return n.start(m)
}

func (n *Network) memberOf(agent *mailbox.Agent) *member {
	n.tb.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, m := range n.members {
		if m.config.Mailbox == agent.Mailbox() {
			return m
		}
	}
	n.tb.Fatalf("mailboxtest: %s is not an agent of this network", agent.Peer())
	return nil
}

func (n *Network) agentsOf(id keychain.UUAID) (agents []*mailbox.Agent) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, m := range n.members {
		if m.agent != nil && m.agent.Peer().UUAID == id {
			agents = append(agents, m.agent)
		}
	}
	return agents
}

func (n *Network) start(m *member) *mailbox.Agent {
	n.tb.Helper()
	agent, err := mailbox.NewAgent(m.config)
	n.must(err)
	n.mu.Lock()
	m.agent = agent
	n.mu.Unlock()
	ran := make(chan error, 1)
	go func() { ran <- agent.Run(context.Background()) }()
	m.stop = sync.OnceFunc(func() {
		n.must(agent.Close())
		n.must(<-ran)
	})
	n.tb.Cleanup(m.stop)
	return agent
}

func (n *Network) must(err error) {
	n.tb.Helper()
	if err != nil {
		n.tb.Fatalf("mailboxtest: %v", err)
	}
}
