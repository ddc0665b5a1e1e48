package mailbox_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
)

// onNetwork runs a test on a fake clock.
func onNetwork(t *testing.T, test func(t *testing.T, net *mailboxtest.Network), options ...carriertest.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, mailboxtest.New(t, options...)) })
}

// pass lets fake time go by, and everything come to rest.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func under(d *delegation.Delegation) mailboxtest.Option {
	return func(config *mailbox.AgentConfig) { config.Delegation = d }
}

func through(t *testing.T, id *keychain.Identity, carriers ...*carriertest.Carrier) mailboxtest.Option {
	config := carrier.ClientConfig{Identity: id, HTTPClient: carriers[0].HTTPClient()}
	for _, c := range carriers {
		config.Carriers = append(config.Carriers, c.URL)
	}
	client, err := carrier.NewClient(config)
	require.NoError(t, err)
	return func(config *mailbox.AgentConfig) { config.Identity, config.Client = id, client }
}

// openHome returns an agent on disk that is not running.
func openHome(tb testing.TB, dir string, c *carriertest.Carrier, change ...func(*mailbox.HomeConfig)) *mailbox.Agent {
	tb.Helper()
	config := mailbox.HomeConfig{Carriers: []string{c.URL}, HTTPClient: c.HTTPClient()}
	for _, f := range change {
		f(&config)
	}
	agent, err := mailbox.OpenHome(dir, config)
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, agent.Close()) })
	return agent
}

// run runs the agent until the test ends or stop is called.
func run(tb testing.TB, agent *mailbox.Agent) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(tb, agent.Run(ctx)) })
	stop = func() {
		cancel()
		running.Wait()
	}
	tb.Cleanup(stop)
	return stop
}

func send(t *testing.T, from, to *mailbox.Agent, text string, options ...mailbox.SendOption) (id string) {
	t.Helper()
	id, err := from.Send(t.Context(), to.Peer(), mailbox.Text(text), options...)
	require.NoError(t, err)
	return id
}

func seal(tb testing.TB, from *keychain.Identity, draft envelope.Draft) *envelope.Envelope {
	tb.Helper()
	env, err := envelope.Seal(from, draft)
	require.NoError(tb, err)
	return env
}

// deliver posts a payload exactly as written, as another implementation would.
func deliver(t *testing.T, c *carriertest.Carrier, from *keychain.Identity, to keychain.Peer, kind, payload string) {
	t.Helper()
	_, err := c.Client(from).Deliver(t.Context(), seal(t, from, envelope.Draft{To: to, Kind: kind, Payload: []byte(payload)}))
	require.NoError(t, err)
}

func echo(ctx context.Context, m *mailbox.Message) error { return m.Reply(ctx, m.Payload) }

// recorder is a handler that keeps what it is given.
type recorder struct {
	mu       sync.Mutex
	messages []*mailbox.Message
}

func record(agent *mailbox.Agent, kind string) *recorder {
	r := &recorder{}
	agent.Handle(kind, r.handle)
	return r
}

func (r *recorder) handle(_ context.Context, m *mailbox.Message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.messages = append(r.messages, m)
	return nil
}

// all waits until everything has come to rest.
func (r *recorder) all() []*mailbox.Message {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.messages)
}

func (r *recorder) texts() (texts []string) {
	for _, m := range r.all() {
		texts = append(texts, m.Text())
	}
	return texts
}

func entries(tb testing.TB, agent *mailbox.Agent, q mailbox.Query) (all []mailbox.Entry) {
	tb.Helper()
	for entry, err := range agent.Mailbox().Entries(tb.Context(), q) {
		require.NoError(tb, err)
		all = append(all, entry)
	}
	return all
}

func only(t *testing.T, agent *mailbox.Agent, state mailbox.State) mailbox.Entry {
	t.Helper()
	synctest.Wait()
	found := entries(t, agent, mailbox.Query{State: state})
	require.Len(t, found, 1)
	return found[0]
}

func stats(t *testing.T, agent *mailbox.Agent) mailbox.Stats {
	t.Helper()
	synctest.Wait()
	s, err := agent.Stats()
	require.NoError(t, err)
	return s
}
