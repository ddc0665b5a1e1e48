package p2p

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

const patience = time.Minute

var loopback = []string{"/ip4/127.0.0.1/tcp/0"}

// member is an agent and its node.
type member struct {
	*mailbox.Agent
	node *Node
	home string
}

func listening(through ...*member) Config {
	config := Config{Listen: loopback}
	for _, m := range through {
		config.Bootstrap = append(config.Bootstrap, m.node.Addresses()...)
	}
	return config
}

// open returns an agent without a carrier if c is nil.
func open(tb testing.TB, home string, c *carriertest.Carrier) *mailbox.Agent {
	tb.Helper()
	var config mailbox.HomeConfig
	if c != nil {
		config.Carriers, config.HTTPClient = []string{c.URL}, c.HTTPClient()
	}
	agent, err := mailbox.OpenHome(home, config)
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, agent.Close()) })
	return agent
}

func join(tb testing.TB, c *carriertest.Carrier, config Config) *member {
	tb.Helper()
	return joinFrom(tb, tb.TempDir(), c, config)
}

func joinFrom(tb testing.TB, home string, c *carriertest.Carrier, config Config) *member {
	tb.Helper()
	m := &member{Agent: open(tb, home, c), home: home}
	var err error
	m.node, err = Join(tb.Context(), m.Agent, config)
	require.NoError(tb, err)
	tb.Cleanup(func() { m.leave(tb) })
	return m
}

func (m *member) leave(tb testing.TB) {
	assert.NoError(tb, m.Close())
	assert.NoError(tb, m.node.Close())
}

// offer gives bytes to another member's node, past the sender's own checks.
func (m *member) offer(t *testing.T, to *member, raw []byte) error {
	require.NoError(t, m.node.Connect(t.Context(), to.Peer()))
	return m.node.exchange(t.Context(), to.node.host.ID(), raw)
}

func run(tb testing.TB, agent *mailbox.Agent) {
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(tb, agent.Run(tb.Context())) })
	tb.Cleanup(running.Wait)
}

func echo(ctx context.Context, m *mailbox.Message) error { return m.Reply(ctx, m.Payload) }

func soon(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	tb.Cleanup(cancel)
	return ctx
}

func eventually(tb testing.TB, holds func() bool) {
	tb.Helper()
	require.Eventually(tb, holds, patience, 5*time.Millisecond)
}

func seal(tb testing.TB, from *keychain.Identity, to keychain.Peer, payload string) []byte {
	tb.Helper()
	env, err := envelope.Seal(from, envelope.Draft{To: to, Payload: []byte(payload)})
	require.NoError(tb, err)
	return env.Bytes()
}

var unread = mailbox.Query{Unread: true}

func count(tb testing.TB, agent *mailbox.Agent, q mailbox.Query) (n int) {
	for _, err := range agent.Mailbox().Entries(tb.Context(), q) {
		assert.NoError(tb, err)
		n++
	}
	return n
}
