package directory_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/carrier/directory"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

// member is a SeedServer that runs.
type member struct {
	*directory.SeedServer
	id    *keychain.Identity
	grant atomic.Pointer[tier.Grant]
	// dark makes it unreachable, and diskFull makes keeping a grant fail.
	dark, diskFull atomic.Bool
}

func (m *mesh) join() *member {
	s := &member{id: testkit.Identity(m.t, "operator")}
	url := m.network.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.dark.Load() {
			panic(http.ErrAbortHandler)
		}
		s.ServeHTTP(w, r)
	}))
	store, err := sqlitestore.Open(sqlitestore.Memory)
	require.NoError(m.t, err)
	s.SeedServer, err = directory.NewSeedServer(directory.SeedServerConfig{
		Carrier:    carrier.ServerConfig{Store: store, Seed: &carrier.SeedConfig{Identity: s.id, PublicURL: url}},
		Directory:  m.url + "/directory.json",
		HTTPClient: m.network.HTTPClient(),
		OnGrant: func(_ context.Context, grant *tier.Grant) error {
			if s.diskFull.Load() {
				return errors.New("disk full")
			}
			s.grant.Store(grant)
			return nil
		},
	})
	require.NoError(m.t, err)
	m.t.Cleanup(func() { assert.NoError(m.t, errors.Join(s.Close(), store.Close())) })
	go func() { assert.NoError(m.t, s.Run(context.Background())) }()
	synctest.Wait()
	return s
}

// sendUntilRefused returns how many envelopes of about size bytes got through.
func sendUntilRefused(t *testing.T, c *carriertest.Carrier, from *keychain.Identity, grant *tier.Grant, size int) (int, error) {
	client, err := carrier.NewClient(carrier.ClientConfig{Identity: from, Grant: grant, Carriers: []string{c.URL}, HTTPClient: c.HTTPClient()})
	require.NoError(t, err)
	for sent := 0; ; sent++ {
		env, err := envelope.Seal(from, envelope.Draft{To: from.Peer(), Payload: fmt.Appendf(nil, "%q", strings.Repeat("x", size/2))})
		require.NoError(t, err)
		if _, err := client.Deliver(t.Context(), env); err != nil {
			return sent, err
		}
	}
}

func TestASeedClimbsFromProbationToAnchorAndIsUnlistedWhenDark(t *testing.T) {
	if testing.Short() {
		t.Skip("44 days of probes are not short")
	}
	synctest.Test(t, func(t *testing.T) {
		const interval = 40 * time.Minute
		m := newMesh(t, func(config *directory.ServerConfig) { config.ProbeInterval = interval }).run()
		s := m.join()
		trusting := func(limits carrier.Limits) *carriertest.Carrier {
			return m.network.NewCarrier(func(config *carrier.ServerConfig) {
				config.Limits, config.TierIssuers = limits, []keychain.PublicKey{m.listing().Issuer}
			})
		}

		start, rung := time.Now(), tier.Probation
		for _, step := range []struct {
			age  time.Duration
			rung tier.Rung
			tier tier.Tier
		}{{day, tier.Steady, tier.Supporter}, {7 * day, tier.Durable, tier.Org}, {30 * day, tier.Anchor, tier.Enterprise}} {
			pass(time.Until(start.Add(step.age - time.Minute)))
			require.Equal(t, rung, m.listing().Seeds[0].Rung)
			pass(time.Hour + time.Minute)
			rung = step.rung
			listed, grant := m.listing().Seeds[0], s.grant.Load()
			require.Equal(t, rung, listed.Rung)
			require.Equal(t, step.tier, grant.Tier())
			require.Equal(t, []bool{rung != tier.Steady, rung != tier.Steady}, []bool{listed.Priority, grant.Priority()})
			require.WithinDuration(t, time.Now().Add(14*day), grant.Expires(), interval)
		}
		grant := s.grant.Load()

		public := trusting(carrier.PublicLimits())
		sent, err := sendUntilRefused(t, public, s.id, nil, 0)
		require.ErrorIs(t, err, refusal.ErrRateLimited)
		assert.Equal(t, 120, sent)
		sent, err = sendUntilRefused(t, public, s.id, grant, 0)
		require.ErrorIs(t, err, refusal.ErrRateLimited)
		assert.Equal(t, 600, sent, "the whole priority budget of its network")

		loaded := trusting(carrier.Limits{StoreBytes: 1 << 20, SharePercent: carrier.Unlimited})
		_, err = sendUntilRefused(t, loaded, testkit.Identity(t, "crowd"), nil, 48<<10)
		require.ErrorIs(t, err, refusal.ErrCarrierFull)
		sent, _ = sendUntilRefused(t, loaded, s.id, nil, 48<<10)
		assert.Zero(t, sent)
		sent, _ = sendUntilRefused(t, loaded, s.id, grant, 48<<10)
		assert.Equal(t, 3, sent, "the last 15% of the store")

		s.dark.Store(true)
		pass(3 * interval)
		assert.Empty(t, m.listing().Seeds)
		assert.Equal(t, tier.Probation, m.status(s.id).Rung)
		_, err = m.client.Grant(t.Context(), s.id.UUAID())
		assert.ErrorIs(t, err, directory.ErrNoGrant)
		pass(14 * day)
		assert.True(t, s.grant.Load().Expired(time.Now()))
	})
}

func TestASeedAnnouncesUntilItIsTakenAndAgainWhenForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMesh(t)
		require.NoError(t, m.server.Close())
		s := m.join()
		pass(time.Hour)

		for range 2 {
			require.NoError(t, m.server.Close())
			m.open() // In memory, so it has no records.
			pass(time.Hour)
			assert.True(t, m.status(s.id).Listed)
		}
	})
}

func TestAGrantThatCouldNotBeKeptIsOfferedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newMesh(t, func(config *directory.ServerConfig) { config.ProbeInterval = time.Hour }).run().join()
		s.diskFull.Store(true)
		pass(day + time.Second)
		require.Nil(t, s.grant.Load())

		s.diskFull.Store(false)
		pass(10 * time.Second)
		assert.Equal(t, tier.Steady, s.grant.Load().SeedRung())
	})
}

func TestASeedRefusesLabelsThatNoDirectoryTakes(t *testing.T) {
	_, err := directory.NewSeedServer(directory.SeedServerConfig{
		Carrier: carrier.ServerConfig{Seed: &carrier.SeedConfig{Identity: testkit.Identity(t, "seed"), PublicURL: "https://seed.test"}},
		Region:  "two\nlines",
	})
	assert.Equal(t, "bad-enrolment:region", refusal.Code(err))
}
