package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/directory"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

func TestMain(m *testing.M) { testkit.Main(m, main) }

func TestItPublishesTheAgentsFileUnderAnIssuerThatLasts(t *testing.T) {
	dir, alice, bob := t.TempDir(), testkit.Identity(t, "alice"), testkit.Identity(t, "bob")
	agents := fmt.Sprintf(`{"carrier": "https://hub.test", "agents": [{"uuaid": %q, "publicKey": %[2]q}, {"uuaid": %q, "publicKey": %[2]q}]}`,
		alice.UUAID(), alice.PublicKey(), bob.UUAID())
	require.NoError(t, os.WriteFile(filepath.Join(dir, "agents.json"), []byte(agents), 0o600))

	var issuers []keychain.PublicKey
	for range 2 {
		server := testkit.StartServer(t, testkit.Self(dir, "--port", "0", "--agents", "agents.json"))
		listing, err := directory.Load(t.Context(), server.URL, nil)
		require.NoError(t, err)
		assert.Equal(t, []keychain.Peer{alice.Peer()}, listing.Agents)
		assert.Equal(t, "https://hub.test", listing.Carrier)
		assert.Contains(t, server.Log(), "agents[1]: key-uuaid-mismatch")
		assert.Contains(t, server.Log(), "issuer="+listing.Issuer.String())
		issuers = append(issuers, listing.Issuer)
		require.NoError(t, server.Stop())
	}
	assert.Equal(t, issuers[0], issuers[1])
}

func TestOnlyAllowPrivateLetsItDialLoopback(t *testing.T) {
	for flag, want := range map[string]string{"--allow-private=false": "address-not-public", "--allow-private": "seed-unreachable"} {
		server := testkit.StartServer(t, testkit.Self(t.TempDir(), "--port", "0", flag))
		client, err := directory.NewClient(directory.ClientConfig{URL: server.URL})
		require.NoError(t, err)
		// The directory's own address will do: it is on loopback, and no seed.
		_, err = client.Announce(t.Context(), directory.Announcement{Identity: testkit.Identity(t, "seed"), URL: server.URL})
		assert.Equal(t, want, refusal.Code(err))
		require.NoError(t, client.Close())
	}
}

func TestAZeroIntervalIsNotTakenForTheDefault(t *testing.T) {
	output, err := testkit.Self(t.TempDir(), "--port", "0", "--probe-interval", "0s").CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(output), "longer than 0")
}
