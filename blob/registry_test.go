package blob_test

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/blob/broker"
	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// badge is alice's, with some of its text replaced before signer signs it.
func badge(tb testing.TB, signer string, replace ...string) string {
	alice := testkit.Identity(tb, "alice")
	payload := fmt.Sprintf(`{"@type": "UUAIDVerifiableBadge", "status": "active", "freshUntil": "2100-01-01T00:00:00Z",
		"subject": {"uuaid": %q, "presentationKey": {"alg": "ed25519", "publicKey": %q, "keyId": "key-1"}}}`, alice.UUAID(), alice.PublicKey())
	wrapped, err := protocol.Wrap(testkit.Identity(tb, signer), "registry-1", jsontext.Value(strings.NewReplacer(replace...).Replace(payload)))
	require.NoError(tb, err)
	return string(wrapped)
}

func newRegistry(tb testing.TB, serve http.HandlerFunc) *blob.HTTPRegistry {
	network, mux := carriertest.NewNetwork(tb), http.NewServeMux()
	mux.Handle("GET /iaaso/v1/badge/"+testkit.Identity(tb, "alice").UUAID().String(), serve)
	registry, err := blob.NewHTTPRegistry(blob.RegistryConfig{
		URL: network.Serve(mux), Keys: []keychain.PublicKey{testkit.Identity(tb, "registry").PublicKey()}, HTTPClient: network.HTTPClient(),
	})
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, registry.Close()) })
	return registry
}

func TestOnlyAnActiveFreshBadgeUnderAPinnedKeyCounts(t *testing.T) {
	alice := testkit.Identity(t, "alice")
	hybrid := strings.Replace(badge(t, "registry"), `"signatures":[`, `"signatures":[{"alg":"ml-dsa-65","signature":"?"},`, 1)
	got, err := newRegistry(t, answer(200, hybrid)).Badge(t.Context(), alice.UUAID())
	require.NoError(t, err)
	assert.Equal(t, blob.Badge{KeyID: "key-1", PublicKey: alice.PublicKey()}, got)

	for reason, serve := range map[string]http.HandlerFunc{
		"has none":        http.NotFound,
		"no pinned key":   answer(200, badge(t, "alice")),
		"payloadHash":     answer(200, strings.Replace(badge(t, "registry", "active", "revoked"), "revoked", "active", 1)),
		`is "revoked"`:    answer(200, badge(t, "registry", "active", "revoked")),
		"no longer fresh": answer(200, badge(t, "registry", "2100", "2001")),
		"another agent's": answer(200, badge(t, "registry", ":agent:", ":device:")),
		"not a badge":     answer(200, badge(t, "registry", "Badge", "Receipt")),
		"no Ed25519 key":  answer(200, badge(t, "registry", `"presentationKey":`, `"presentationKey": null, "former":`)),
	} {
		_, err := newRegistry(t, serve).Badge(t.Context(), alice.UUAID())
		require.ErrorIs(t, err, blob.ErrNoBadge)
		assert.ErrorContains(t, err, reason)
	}
	for _, outage := range []http.HandlerFunc{hangUp, answer(500, ""), answer(200, "<html>")} {
		_, err := newRegistry(t, outage).Badge(t.Context(), alice.UUAID())
		assert.Equal(t, "registry_unavailable", refusal.Code(err))
		assert.NotErrorIs(t, err, blob.ErrNoBadge)
	}
	_, err = blob.NewHTTPRegistry(blob.RegistryConfig{URL: "https://registry.test"})
	require.ErrorContains(t, err, "pin at least one")
}

func TestARevocationIsSeenWithinAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		alice, current := testkit.Identity(t, "alice").UUAID(), badge(t, "registry")
		registry := newRegistry(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, current) })
		for range 2 {
			_, err := registry.Badge(t.Context(), alice)
			require.NoError(t, err)
			current = badge(t, "registry", "active", "revoked")
			time.Sleep(30 * time.Second)
		}
		_, err := registry.Badge(t.Context(), alice)
		require.ErrorIs(t, err, blob.ErrNoBadge)
	})
}

func TestADeviceSendsUnderItsBadge(t *testing.T) {
	device, err := testkit.Identity(t, "alice").As("foundation", "device")
	require.NoError(t, err)
	inWorld(t, broker.ServerConfig{Registry: vouchingFor(device)}, func(w *world) {
		sender, recipient := w.config(device), w.config(w.bob)
		sender.Registry = vouchingFor(device)
		draft := blob.Draft{To: w.bob.UUAID(), TTL: 7 * 24 * time.Hour}
		ref, err := newClient(w, sender).Upload(w.Context(), draft, strings.NewReader("data"), blob.UploadOptions{})
		require.NoError(w, err)
		assert.False(w, ref.SelfCertified())

		for _, c := range []struct {
			registry blob.Registry
			want     string
		}{
			{nil, "sender-key-not-active"},
			{registryFunc(func(keychain.UUAID) (blob.Badge, error) { return blob.Badge{PublicKey: w.bob.PublicKey()}, nil }), "sender-key-not-active"},
			{registryFunc(func(keychain.UUAID) (blob.Badge, error) { return blob.Badge{}, errors.New("down") }), "registry_unavailable"},
			{vouchingFor(device), ""},
		} {
			assert.NotContains(w, w.requests, "redeem")
			recipient.Registry = c.registry
			_, err = newClient(w, recipient).Download(w.Context(), ref, blob.DownloadOptions{})
			assert.Equal(w, c.want, refusal.Code(err))
		}
	})
}

func TestASelfCertifiedAgentDoesWithoutABadgeThatTheBrokerCannotCheck(t *testing.T) {
	inWorld(t, broker.ServerConfig{}, func(w *world) {
		config := w.config(w.alice)
		config.Registry = vouchingFor(w.alice)
		ref, err := newClient(w, config).Upload(w.Context(), blob.Draft{To: w.bob.UUAID()}, strings.NewReader("data"), blob.UploadOptions{})
		require.NoError(w, err)
		assert.EqualValues(w, 1, w.server.Stats().Refusals["registry_key_inactive"])
		w.requireHolds(ref, []byte("data"))
	})
}

func FuzzBadge(f *testing.F) {
	alice := testkit.Identity(f, "alice")
	f.Add(badge(f, "registry"))
	f.Add(badge(f, "alice", "key-1", "key-2"))
	f.Fuzz(func(t *testing.T, body string) {
		if got, err := newRegistry(t, answer(200, body)).Badge(t.Context(), alice.UUAID()); err == nil {
			require.Equal(t, blob.Badge{KeyID: "key-1", PublicKey: alice.PublicKey()}, got, "the registry has signed no other")
		}
	})
}
