package carrier_test

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/refusal"
)

func seedInfo(tb testing.TB) []byte {
	tb.Helper()
	seed := testkit.Identity(tb, "seed")
	c := carriertest.New(tb, func(config *carrier.ServerConfig) {
		config.Seed = &carrier.SeedConfig{Identity: seed, PublicURL: "https://Seed.example/"}
	})
	post(tb, c, seal(tb, seed, seed, 1).Bytes())
	response, err := c.HTTPClient().Get(c.URL + "/v1/seed-info")
	require.NoError(tb, err)
	defer response.Body.Close()
	document, err := io.ReadAll(response.Body)
	require.NoError(tb, err)
	return document
}

func TestSeedInfo(t *testing.T) {
	document := seedInfo(t)
	info, err := carrier.OpenSeedInfo(document)
	require.NoError(t, err)
	assert.Equal(t, testkit.Identity(t, "seed").Peer(), info.Seed)
	assert.Equal(t, "https://seed.example", info.URL)
	assert.Equal(t, carrier.SeedStats{Relayed: 1, Stored: 1}, info.Stats)
	assert.False(t, info.StartedAt.IsZero() || info.FirstSeen.IsZero() || info.Now.IsZero())

	_, err = carrier.OpenSeedInfo(bytes.Replace(document, []byte("seed.example"), []byte("evil.example"), 1))
	assert.ErrorIs(t, err, refusal.ErrBadSignature)
	_, err = carrier.OpenSeedInfo([]byte(`{"v":2}`))
	assert.ErrorIs(t, err, carrier.ErrBadSeedInfo)
}

func FuzzOpenSeedInfo(f *testing.F) {
	f.Add(seedInfo(f))
	f.Fuzz(func(t *testing.T, document []byte) {
		info, err := carrier.OpenSeedInfo(document)
		if err != nil {
			assert.NotEmpty(t, refusal.Code(err))
			return
		}
		assert.Equal(t, "https://seed.example", info.URL)
	})
}
