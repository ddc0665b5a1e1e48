package push_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

func TestTheFirstEnvelopeIsPushedAtOnceAndTheRestAtTheWindowsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).run()
		r.register(r.registration("phone"))
		r.send()
		assert.Equal(t, []string{"phone 1"}, r.after(0))

		r.send()
		r.deliver(r.seal(0), r.a)
		r.deliver(r.seal(0), r.b)
		assert.Empty(t, r.after(window-time.Millisecond))
		assert.Equal(t, []string{"phone 3"}, r.after(time.Millisecond))
		assert.Empty(t, r.after(window))

		r.send()
		assert.Equal(t, []string{"phone 1"}, r.after(0))
		assert.Equal(t, push.Stats{Registrations: 1, PollTokens: 1, Envelopes: 5, Pushes: 3}, r.server.Stats())
	})
}

func TestEachEnvelopeIsCountedOnceInPushesAWindowApart(t *testing.T) {
	gaps := rapid.SliceOfN(rapid.IntRange(0, 40), 30, 30)
	for seed := range 3 {
		synctest.Test(t, func(t *testing.T) {
			var told int
			var last time.Time
			r := newRig(t, func(config *push.ServerConfig) {
				config.Platforms[push.Android] = push.Route{Provider: push.ProviderFunc(func(_ context.Context, wake push.Wake) error {
					assert.GreaterOrEqual(t, time.Since(last), window)
					told, last = told+wake.Envelopes, time.Now()
					return nil
				})}
			}).run()
			r.register(r.registration("phone"))

			// Each envelope reaches one carrier a step later than the other.
			late := r.seal(0)
			for _, gap := range gaps.Example(seed) {
				r.deliver(late, r.b)
				late = r.seal(0)
				r.deliver(late, r.a)
				r.after(time.Duration(gap) * time.Second)
			}
			r.after(window)
			assert.Equal(t, 31, told)
		})
	}
}

func TestOnlyMailAfterTheRegistrationIsPushed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).run()
		old := r.seal(0)
		r.deliver(old, r.a)
		r.deliver(r.seal(time.Hour), r.a, r.b)
		for range 200 { // More than a page.
			r.deliver(r.seal(0), r.a)
		}
		r.register(r.registration("phone"))
		r.deliver(old, r.b)
		assert.Empty(t, r.after(time.Minute))

		r.deliver(r.seal(-time.Hour), r.a)
		assert.Equal(t, []string{"phone 1"}, r.after(0), "a slow clock does not make new mail old")
	})
}

func TestACarrierThatIsDownAtRegistrationLosesNoWake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).run()
		r.deliver(r.seal(0), r.b)
		r.b.Stop()
		r.register(r.registration("phone"))
		r.deliver(r.seal(0), r.a)
		assert.Equal(t, []string{"phone 1"}, r.after(10*time.Minute))
		assert.Positive(t, r.server.Stats().ReadFailures)

		r.b.Start()
		r.deliver(r.seal(0), r.b)
		assert.Equal(t, []string{"phone 1"}, r.after(time.Minute))
	})
}

func TestACarrierWithNoFreeSlotIsStillWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		require.NoError(t, r.server.Close())
		limits := carrier.Limits{Polls: 1, ReservedPollPercent: 100}
		crowded := r.a.Network().NewCarrier(carriertest.WithLimits(limits))
		r.config.Carriers = []string{crowded.URL}
		r.open()
		r.run().register(r.registration("phone"))

		r.deliver(r.seal(0), crowded)
		assert.Equal(t, []string{"phone 1"}, r.after(3*time.Second))
		assert.Positive(t, crowded.Stats().Refusals["busy"])
	})
}

func TestARenewedTokenTakesEffectAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).run()
		registration := r.registration("phone")
		registration.Lifetime = time.Minute
		r.register(registration)
		r.after(50 * time.Second)
		receipt := r.register(registration)
		assert.WithinDuration(t, time.Now().Add(time.Minute), receipt.Watched[r.bob.UUAID()], 0)
		assert.EqualValues(t, 2, r.openPolls())

		r.after(50 * time.Second)
		r.send()
		assert.Equal(t, []string{"phone 1"}, r.after(0))

		r.after(time.Minute)
		assert.Zero(t, r.openPolls(), "the token has run out")
		r.send()
		r.register(registration)
		assert.Empty(t, r.after(window), "mail from while it was unwatched is old")
		r.send()
		assert.Equal(t, []string{"phone 1"}, r.after(0))
		assert.Empty(t, r.a.Stats().Refusals)
	})
}

func TestARegistrationWithoutATokenIsKeptButNotWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).run()
		tablet := r.registration("tablet")
		tablet.Lifetime = -1
		assert.Empty(t, r.register(tablet).Watched)
		assert.Zero(t, r.openPolls())

		phone := r.registration("phone")
		phone.Lifetime = time.Minute
		r.register(phone)
		assert.Len(t, r.register(tablet).Watched, 1, "it leaves another device's token alone")
		r.send()
		assert.ElementsMatch(t, []string{"phone 1", "tablet 1"}, r.after(0))

		r.after(30 * day)
		assert.EqualValues(t, 2, r.server.Stats().Registrations)
		r.after(day)
		assert.Zero(t, r.server.Stats().Registrations)
	})
}

func TestADeadTokenIsRemovedFromEveryIdentity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).run()
		device := testkit.Identity(t, "device")
		both := r.registration("phone")
		both.Extra = []*keychain.Identity{device}
		assert.Len(t, r.register(both).Watched, 2)
		r.register(r.registration("tablet"))
		env, err := envelope.Seal(r.alice, envelope.Draft{To: device.Peer()})
		require.NoError(t, err)
		r.deliver(env, r.b)
		assert.Equal(t, []string{"phone 1"}, r.after(0))

		r.fail("phone", fmt.Errorf("wrapped: %w", push.ErrDeadToken))
		r.send()
		assert.Equal(t, []string{"tablet 1"}, r.after(0))
		assert.Equal(t, push.Stats{Registrations: 1, PollTokens: 1, Envelopes: 2, Pushes: 2, DeadTokens: 1}, r.server.Stats())
		assert.EqualValues(t, 2, r.openPolls())

		require.NoError(t, r.client.Unregister(t.Context(), r.registration("tablet")))
		assert.Zero(t, r.openPolls())
		assert.NotContains(t, r.logged(), "phone")
	})
}

func TestAFailedPushKeepsItsCountAndDelaysNoOtherDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).run()
		r.register(r.registration("phone"))
		r.register(r.registration("tablet"))
		r.fail("phone", refusal.ErrUnavailable.WithRetryAfter(5*time.Minute))
		r.send()
		r.send()
		r.fail("phone", nil)
		assert.Equal(t, []string{"tablet 1", "tablet 1"}, r.after(5*time.Minute-time.Second))
		assert.Equal(t, []string{"phone 2"}, r.after(time.Second))

		r.fail("phone", errors.New("provider down"))
		r.send()
		r.after(3 * time.Hour)
		assert.EqualValues(t, 1+8, r.server.Stats().PushFailures)
		r.fail("phone", nil)
		r.send()
		assert.ElementsMatch(t, []string{"phone 2", "tablet 1"}, r.after(0))
	})
}

func TestARestartNeitherRepeatsAPushNorLosesOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, onDisk(t)).run()
		r.register(r.registration("phone"))
		first := r.seal(0)
		r.deliver(first, r.a)
		r.send()
		require.Equal(t, []string{"phone 1"}, r.after(time.Second))

		require.NoError(t, r.server.Close())
		_, err := r.client.Health(t.Context())
		require.ErrorIs(t, err, refusal.ErrUnavailable)
		r.deliver(first, r.b)
		r.send()
		r.open()
		assert.Empty(t, r.run().after(window-2*time.Second))
		assert.Equal(t, []string{"phone 2"}, r.after(time.Minute))
	})
}

func TestDryRunAndKeyExpiryShowInHealthAndLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expires := time.Now().Add(14*day + time.Hour).UTC()
		r := newRig(t, func(config *push.ServerConfig) {
			provider := config.Platforms[push.Android].Provider
			config.Platforms = map[push.Platform]push.Route{
				push.Android: {Provider: provider, KeyExpires: expires},
				push.IOS:     {Provider: provider, DryRun: true},
			}
		}).run()
		assert.Empty(t, r.logged())
		r.after(day)
		assert.Contains(t, r.logged(), "daysLeft=13")

		r.register(push.Registration{Identity: r.bob, Platform: push.IOS, DeviceToken: "c0ffee"})
		r.send()
		assert.Empty(t, r.after(0))
		assert.Equal(t, 1, strings.Count(r.logged(), "dry run"))
		assert.NotContains(t, r.logged(), "c0ffee")

		health, err := r.client.Health(t.Context())
		require.NoError(t, err)
		assert.Equal(t, &push.Health{
			OK: true, Relay: r.config.Identity.Peer(), Carriers: 2, Registrations: 1, PollTokens: 1,
			Platforms: []push.Platform{push.Android, push.IOS}, Live: []push.Platform{push.Android},
			FCMKey: &push.KeyExpiry{Expires: expires, DaysLeft: 13},
		}, health)
	})
}

func TestTheFirstStoredFormatOpens(t *testing.T) {
	fixture, err := os.ReadFile("testdata/push-v1.sqlite")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "push.db")
	require.NoError(t, os.WriteFile(path, fixture, 0o600))

	// It has bob's phone, which has just been told of the envelope "one" and not
	// yet of "two".
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, atFixtureCarriers, func(config *push.ServerConfig) { config.Path = path })
		// Mail that is dated before the registration counts only at a carrier that has been read.
		r.deliver(r.seal(-time.Hour), r.a)
		r.deliver(r.seal(-time.Hour), r.b)
		r.run()
		for _, id := range []string{"one", "two", "three"} {
			env, err := envelope.Seal(r.alice, envelope.Draft{To: r.bob.Peer(), ID: id})
			require.NoError(t, err)
			r.deliver(env, r.a)
		}
		assert.Empty(t, r.after(window-time.Second))
		assert.Equal(t, []string{"phone 4"}, r.after(time.Minute))
	})
}
