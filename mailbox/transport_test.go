package mailbox_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
	"github.com/pillar-go/pillar/refusal"
)

var errAway = errors.New("the peer is away")

// wire is a transport between the agents of one test.
type wire struct {
	t      *testing.T
	agents map[keychain.UUAID]*mailbox.Agent
	// fault, if set, comes before each delivery.
	fault atomic.Pointer[func(context.Context, keychain.Peer) error]
	calls atomic.Int64
}

func onWire(t *testing.T, test func(t *testing.T, w *wire, c *carriertest.Carrier)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &wire{t: t, agents: map[keychain.UUAID]*mailbox.Agent{}}, carriertest.New(t))
	})
}

func (w *wire) Deliver(ctx context.Context, to keychain.Peer, env *envelope.Envelope) error {
	w.calls.Add(1)
	if fault := w.fault.Load(); fault != nil {
		if err := (*fault)(ctx, to); err != nil {
			return err
		}
	}
	return w.agents[to.UUAID].Receive(ctx, env.Bytes())
}

func (w *wire) before(fault func(context.Context, keychain.Peer) error) { w.fault.Store(&fault) }

func (w *wire) fail(err error) { w.before(func(context.Context, keychain.Peer) error { return err }) }

func (w *wire) takes(d time.Duration) {
	w.before(func(ctx context.Context, _ keychain.Peer) error {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return ctx.Err()
	})
}

// agent starts one, without a carrier if c is nil.
func (w *wire) agent(c *carriertest.Carrier, options ...mailboxtest.Option) *mailbox.Agent {
	id, err := keychain.Generate()
	require.NoError(w.t, err)
	box, err := mailbox.Open(mailbox.InMemory)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { box.Close() })
	config := mailbox.AgentConfig{Identity: id, Mailbox: box}
	if c != nil {
		config.Client = c.Client(id)
	}
	for _, option := range options {
		option(&config)
	}
	agent, err := mailbox.NewAgent(config)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { agent.Close() })
	require.NoError(w.t, agent.UseTransport(w))
	w.agents[agent.Peer().UUAID] = agent
	run(w.t, agent)
	return agent
}

func TestTransportSparesTheCarriersEvenInABurst(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire, c *carriertest.Carrier) {
		alice, bob := w.agent(c), w.agent(c)
		got := record(bob, mailbox.KindMessage)
		w.takes(100 * time.Millisecond)
		gone, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		for range 20 {
			go alice.Send(gone, bob.Peer(), mailbox.Text("hello")) //nolint:errcheck // It is queued, and that is the point.
		}
		pass(time.Minute)
		require.Len(t, got.all(), 20)
		require.Empty(t, c.Held(bob.Peer().UUAID))
	})
}

func TestTransportNeedsNoCarrier(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire, _ *carriertest.Carrier) {
		alice, bob := w.agent(nil), w.agent(nil)
		bob.Handle(mailbox.KindRequest, echo)
		reply, err := alice.Ask(within(t, time.Millisecond), bob.Peer(), mailbox.Text("ping"))
		require.NoError(t, err)
		require.Equal(t, "ping", reply.Text())

		held, err := alice.HasReceived(t.Context(), bob.Peer().UUAID, reply.ID)
		require.NoError(t, err)
		require.True(t, held)
		_, err = alice.Fetch(t.Context())
		require.NoError(t, err)
		_, err = alice.Send(t.Context(), bob.Peer(), mailbox.Text(strings.Repeat("x", 300_000)))
		require.ErrorIs(t, err, refusal.ErrOverTierLimit)
		require.Error(t, alice.UseTransport(w))

		w.fail(errAway)
		_, err = alice.Ask(within(t, 100*time.Millisecond), bob.Peer(), mailbox.Text("ping"))
		require.ErrorIs(t, err, errAway)
	})
}

func TestTransportKeepsMailForAnAbsentPeerInOrderAndHoldsUpNoOther(t *testing.T) {
	for _, carrierDown := range []bool{false, true} {
		onWire(t, func(t *testing.T, w *wire, c *carriertest.Carrier) {
			if c.Stop(); !carrierDown {
				c = nil
			}
			alice, bob, carol := w.agent(c), w.agent(c), w.agent(c)
			bobs, carols := record(bob, mailbox.KindMessage), record(carol, mailbox.KindMessage)
			w.before(func(_ context.Context, to keychain.Peer) error {
				if to == bob.Peer() {
					return errAway
				}
				return nil
			})
			for i := range 3 {
				_, err := alice.Send(t.Context(), bob.Peer(), mailbox.Text(strconv.Itoa(i)))
				require.ErrorIs(t, err, mailbox.ErrQueued)
				require.ErrorIs(t, err, errAway)
			}
			send(t, alice, carol, "hello")
			require.Equal(t, []string{"hello"}, carols.texts())

			pass(time.Hour)
			w.fail(nil)
			pass(time.Minute)
			require.Equal(t, []string{"0", "1", "2"}, bobs.texts())
		})
	}
}

func TestCarriersDoNotWaitForATransportThatFailed(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire, c *carriertest.Carrier) {
		alice, bob := w.agent(c), w.agent(c)
		got := record(bob, mailbox.KindMessage)
		w.fail(errAway)
		began := time.Now()
		send(t, alice, bob, "by carrier")
		require.Zero(t, time.Since(began))

		pass(time.Minute)
		calls := w.calls.Load()
		pass(time.Hour)
		require.Equal(t, calls, w.calls.Load(), "mail that a carrier has is given up")

		w.fail(nil)
		send(t, alice, bob, "either way")
		pass(time.Second)
		held := len(c.Held(bob.Peer().UUAID))
		send(t, alice, bob, "direct")
		require.Equal(t, []string{"by carrier", "either way", "direct"}, got.texts())
		require.Len(t, c.Held(bob.Peer().UUAID), held)
	})
}

func TestASlowTransportCostsOneHeadStartAndNoRepeat(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire, c *carriertest.Carrier) {
		alice, bob := w.agent(c), w.agent(c)
		got := record(bob, mailbox.KindMessage)
		w.takes(5 * time.Second)
		began := time.Now()
		send(t, alice, bob, "one")
		send(t, alice, bob, "two")
		require.Equal(t, 250*time.Millisecond, time.Since(began))
		pass(time.Minute)
		require.Equal(t, []string{"one", "two"}, got.texts())

		began = time.Now()
		send(t, alice, bob, "three")
		require.NoError(t, alice.Close())
		require.Zero(t, time.Since(began))
	})
}

func TestTransportGoesOnWhenTheCarriersAreOfNoUse(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire, c *carriertest.Carrier) {
		alice, bob := w.agent(c), w.agent(nil)
		got := record(bob, mailbox.KindMessage)
		w.fail(fmt.Errorf("%w: %w", mailbox.ErrNoSharedCarrier, errAway))
		send(t, alice, bob, "hello")
		pass(time.Hour)
		w.fail(nil)
		pass(time.Minute)
		require.Equal(t, []string{"hello"}, got.texts())
	})
}

func TestARecipientsRefusalIsFinalOnlyWithoutCarriers(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire, c *carriertest.Carrier) {
		alice, bob, carol := w.agent(nil), w.agent(c), w.agent(c)
		got := record(bob, mailbox.KindMessage)
		w.fail(refusal.ErrBodyTooLarge)
		_, err := alice.Send(t.Context(), bob.Peer(), mailbox.Text("refused"))
		require.Equal(t, "body-too-large", refusal.Code(err))
		send(t, carol, bob, "by carrier")
		require.Equal(t, []string{"by carrier"}, got.texts())
	})
}

func TestMailThatEveryCarrierRefusesIsLeftToTheTransport(t *testing.T) {
	onWire(t, func(t *testing.T, w *wire, c *carriertest.Carrier) {
		alice, bob := w.agent(c), w.agent(nil)
		got := record(bob, mailbox.KindMessage)
		c.Refuse(refusal.ErrNotAdmitted)
		w.takes(5 * time.Second)
		send(t, alice, bob, "slow")

		w.fail(refusal.ErrBodyTooLarge)
		_, err := alice.Send(t.Context(), bob.Peer(), mailbox.Text("refused by all"))
		require.Error(t, err)
		require.NotErrorIs(t, err, mailbox.ErrQueued)

		w.fail(errAway)
		_, err = alice.Send(t.Context(), bob.Peer(), mailbox.Text("late"))
		require.ErrorIs(t, err, mailbox.ErrQueued)
		pass(time.Minute)
		w.fail(nil)
		pass(time.Minute)
		require.Equal(t, []string{"slow", "late"}, got.texts())
	})
}

func TestTransportCarriesABlobsReference(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		net.AddBroker()
		w := &wire{t: t, agents: map[keychain.UUAID]*mailbox.Agent{}}
		withBroker := func(config *mailbox.AgentConfig) {
			var lender *mailbox.AgentConfig
			net.Agent(func(c *mailbox.AgentConfig) { lender = c })
			config.Identity, config.Blobs = lender.Identity, lender.Blobs
		}
		alice, bob := w.agent(nil, withBroker), w.agent(nil, withBroker)
		got := record(bob, mailbox.KindMessage)
		large, began := strings.Repeat("x", 300_000), time.Now()
		send(t, alice, bob, large)
		require.Equal(t, []string{large}, got.texts())
		require.Zero(t, time.Since(began))
	})
}
