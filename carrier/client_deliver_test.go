package carrier_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

// replaceWith is middleware that answers instead of the carrier.
func replaceWith(handler http.HandlerFunc) func(http.Handler) http.Handler {
	return func(http.Handler) http.Handler { return handler }
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestDeliverFansOutAndPrefersTheMostProven(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		network := carriertest.NewNetwork(t)
		plain, steady, anchor, hung := network.NewCarrier(), network.NewCarrier(), network.NewCarrier(), network.NewCarrier()
		anchor.Refuse(refusal.ErrCarrierFull)
		hung.Intercept(replaceWith(hang))
		client := newClient(t, carrier.ClientConfig{
			Identity: alice,
			Rungs:    map[string]tier.Rung{steady.URL + "/": tier.Steady, anchor.URL: tier.Anchor, hung.URL: "unheard-of"},
		}, plain, steady, anchor, hung, plain)

		start := time.Now()
		receipt, err := client.Deliver(t.Context(), seal(t, alice, bob, 1))
		require.NoError(t, err)
		assert.Equal(t, steady.URL, receipt.Carrier)
		assert.Equal(t, 10*time.Second, time.Since(start))
		var outcomes []string
		for _, outcome := range receipt.Outcomes {
			outcomes = append(outcomes, outcome.Carrier, refusal.Code(outcome.Err))
		}
		assert.Equal(t, []string{anchor.URL, "carrier-full", steady.URL, "", plain.URL, "", hung.URL, "carrier-unreachable"}, outcomes)

		_, err = client.DeliverTo(t.Context(), plain.URL+"/", seal(t, alice, bob, 1))
		require.NoError(t, err)
		assert.Len(t, plain.Held(bob.UUAID()), 2)
		assert.Len(t, steady.Held(bob.UUAID()), 1)
		_, err = client.DeliverTo(t.Context(), network.NewCarrier().URL, seal(t, alice, bob, 1))
		assert.ErrorContains(t, err, "not one of this client's carriers")
	})
}

func TestDeliverReportsTheMostTellingRefusal(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		network := carriertest.NewNetwork(t)
		down, strict, busy := network.NewCarrier(), network.NewCarrier(), network.NewCarrier()
		down.Stop()
		strict.Refuse(refusal.ErrNotAdmitted)
		busy.Refuse(refusal.ErrRateLimited.WithRetryAfter(7 * time.Second))
		deliver := func(carriers ...*carriertest.Carrier) error {
			_, err := newClient(t, carrier.ClientConfig{Identity: alice}, carriers...).Deliver(t.Context(), seal(t, alice, bob, 1))
			return err
		}
		assert.Equal(t, "carrier-unreachable", refusal.Code(deliver(down)))
		assert.Equal(t, "not-admitted", refusal.Code(deliver(down, strict)))

		err := deliver(down, strict, busy)
		refused, _ := errors.AsType[*refusal.Error](err)
		assert.Equal(t, refusal.ErrRateLimited.WithRetryAfter(7*time.Second), refused)
		assert.ErrorIs(t, err, refusal.ErrNotAdmitted)
		failure, _ := errors.AsType[*carrier.DeliveryError](err)
		assert.Len(t, failure.Outcomes, 3)
	})
}

func TestOnlyTheCallersDeadlineLooksLikeOne(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := carriertest.New(t)
		c.Intercept(replaceWith(hang))
		_, err := c.Client(alice).Deliver(t.Context(), seal(t, alice, bob, 1))
		assert.NotErrorIs(t, err, context.DeadlineExceeded)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = c.Client(alice).Deliver(ctx, seal(t, alice, bob, 1))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Empty(t, refusal.Code(err))
	})
}

func TestOversizedMailNeverLeaves(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c, env := public(t, carrier.Limits{}), seal(t, alice, bob, 300<<10)
		client := newClient(t, carrier.ClientConfig{Identity: alice, Grant: grant(t, alice, tier.Draft{Tier: tier.Ionic})}, c)
		_, err := client.Deliver(t.Context(), env)
		assert.NoError(t, err)

		time.Sleep(25 * time.Hour)
		_, err = client.Deliver(t.Context(), env)
		assert.ErrorIs(t, err, refusal.ErrOverTierLimit, "the grant has expired")
		assert.Empty(t, c.Stats().Refusals)
	})
}

func TestAGrantDoesNotLowerAConfiguredSize(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := public(t, carrier.Limits{MaxBodyBytes: 2 << 20})
		config := carrier.ClientConfig{Identity: alice, MaxBodyBytes: 2 << 20, Grant: grant(t, alice, tier.Draft{Tier: tier.Ionic})}
		_, err := newClient(t, config, c).Deliver(t.Context(), seal(t, alice, bob, 600<<10))
		assert.NoError(t, err)
	})
}

func TestANullReceiptIsNone(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := carriertest.New(t)
		c.Intercept(replaceWith(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusAccepted)
			fmt.Fprint(w, `{"accepted":true,"seq":1,"receipt":null,"receiptSig":null}`)
		}))
		receipt, err := c.Client(alice).Deliver(t.Context(), seal(t, alice, bob, 1))
		require.NoError(t, err)
		assert.Nil(t, receipt.Signed)
	})
}

func TestNoRedirectIsFollowed(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := carriertest.New(t)
		elsewhere := c.Network().Serve(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("followed a redirect") }))
		c.Intercept(replaceWith(http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP))

		_, err := c.Client(bob).Fetch(t.Context(), c.URL, carrier.Query{})
		assert.ErrorIs(t, err, refusal.ErrCarrierBadResponse)
		_, err = c.Client(alice).Deliver(t.Context(), seal(t, alice, bob, 1))
		assert.ErrorIs(t, err, refusal.ErrCarrierBadResponse)
	})
}

func TestACarriersWordsStayText(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := carriertest.New(t)
		for body, want := range map[string]string{
			`{"reason":"odd\u001b[2J","fix":"one\ntwo"}`:               "odd [2J: one two",
			`{"reason":"delegation-invalid:expired"}`:                  "delegation-invalid:expired: " + refusal.ErrDelegationInvalid.Fix,
			`{"reason":"x","fix":"` + strings.Repeat("y", 9000) + `"}`: "x: " + strings.Repeat("y", 400),
		} {
			c.Intercept(replaceWith(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(http.StatusBadRequest)
				fmt.Fprint(w, body)
			}))
			_, err := c.Client(alice).Deliver(t.Context(), seal(t, alice, bob, 1))
			assert.EqualError(t, err, want)
		}
	})
}

func TestBadClientConfigurationIsNamed(t *testing.T) {
	alice := testkit.Identity(t, "alice")
	for want, config := range map[string]carrier.ClientConfig{
		"Identity is required": {Carriers: []string{"https://a.example"}},
		"at least one URL":     {Identity: alice},
		"begins with http":     {Identity: alice, Carriers: []string{"a.example"}},
		"must not have a user": {Identity: alice, Carriers: []string{"https://me:hunter2@a.example"}},
	} {
		_, err := carrier.NewClient(config)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
