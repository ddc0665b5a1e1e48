package carrier_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

func TestPublicLimitsAreThoseThatUpstreamsClientsExpect(t *testing.T) {
	assert.Equal(t, carrier.Limits{
		SendsPerSender: 120, SendsPerNetwork: 300, PrioritySendsPerNetwork: 600, RefusalsPerNetwork: 60,
		MaxBodyBytes: 512 << 10, Polls: 64, ReservedPollPercent: 25, MaxWait: 30 * time.Second,
		StoreBytes: 256 << 20, ReservedStorePercent: 15, SharePercent: 25,
		TTL: 14 * 24 * time.Hour, TransferTimeout: time.Minute,
	}, carrier.PublicLimits())
}

// silentCarrier answers nothing until its client gives up.
type silentCarrier struct{ wait string }

func (s *silentCarrier) RoundTrip(r *http.Request) (*http.Response, error) {
	s.wait = r.URL.Query().Get("wait")
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestDefaultTimeoutsOfAClient(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		silent := &silentCarrier{}
		client, err := carrier.NewClient(carrier.ClientConfig{
			Identity: alice, Carriers: []string{"https://silent.test"}, HTTPClient: &http.Client{Transport: silent},
		})
		require.NoError(t, err)

		start := time.Now()
		_, err = client.Deliver(t.Context(), seal(t, alice, bob, 1))
		require.ErrorIs(t, err, refusal.ErrCarrierUnreachable)
		assert.Equal(t, 10*time.Second, time.Since(start))

		start = time.Now()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		err = client.Poll(ctx, carrier.PollConfig{
			Handle: func(context.Context, *carrier.Page) error { return nil },
			Report: func(string, error) { stop() },
		})
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, "25", silent.wait)
		assert.Equal(t, 40*time.Second, time.Since(start))
	})
}
