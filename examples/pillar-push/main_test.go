package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/carrier/push/webhook"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
)

func TestMain(m *testing.M) { testkit.Main(m, main) }

func TestMailThatCameWhileTheRelayWasKilledIsPushed(t *testing.T) {
	store, err := sqlitestore.Open(sqlitestore.Memory)
	require.NoError(t, err)
	defer store.Close()
	mail, err := carrier.NewServer(carrier.ServerConfig{Store: store})
	require.NoError(t, err)
	host := httptest.NewServer(mail)
	defer host.Close()
	defer mail.Close()
	bodies := make(chan []byte, 8)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- body
	}))
	defer hook.Close()

	dir, bob := t.TempDir(), testkit.Identity(t, "bob")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "directory.json"), fmt.Appendf(nil, `{"seeds": [{"url": %q}]}`, host.URL), 0o600))
	t.Setenv("PUSH_RELAY_SEED_PATH", filepath.Join(dir, "keys", "relay.json"))
	start := func() *testkit.Server {
		return testkit.StartServer(t, testkit.Self(dir, "--port", "0", "--directory", "directory.json", "--webhook", hook.URL))
	}
	relay := start()
	key, err := keychain.Load(os.Getenv("PUSH_RELAY_SEED_PATH"), os.Getenv("PILLAR_PASSPHRASE"))
	require.NoError(t, err)
	device, err := push.NewClient(push.ClientConfig{URL: relay.URL, Relay: key.PublicKey()})
	require.NoError(t, err)
	defer device.Close()
	_, err = device.Register(t.Context(), push.Registration{Identity: bob, Platform: push.Webhook, DeviceToken: "worker"})
	require.NoError(t, err)
	require.Eventually(t, func() bool { return mail.Stats().OpenPolls == 1 }, time.Minute, 10*time.Millisecond)
	relay.Kill()

	sender, err := carrier.NewClient(carrier.ClientConfig{Identity: bob, Carriers: []string{host.URL}})
	require.NoError(t, err)
	defer sender.Close()
	for range 2 {
		env, err := envelope.Seal(bob, envelope.Draft{To: bob.Peer()})
		require.NoError(t, err)
		_, err = sender.Deliver(t.Context(), env)
		require.NoError(t, err)
	}

	relay = start()
	select {
	case body := <-bodies:
		wake, err := webhook.Open(body, key.PublicKey())
		require.NoError(t, err)
		assert.Equal(t, push.Wake{DeviceToken: "worker", UUAID: bob.UUAID(), Envelopes: 2}, wake)
	case <-time.After(time.Minute):
		t.Fatalf("no push:\n%s", relay.Log())
	}
	assert.NoError(t, relay.Stop())
}

func pemOf(t *testing.T, key any) []byte {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

// The providers are only built here, and never called.
func TestFlagsChooseWhichPlatformsAreLive(t *testing.T) {
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	ecKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	account := fmt.Appendf(nil, `{"project_id": "app", "client_email": "a@app.test", "token_uri": "https://app.test", "private_key": %q}`, pemOf(t, rsaKey))
	require.NoError(t, errors.Join(os.WriteFile("fcm.json", account, 0o600), os.WriteFile("key.p8", pemOf(t, ecKey), 0o600)))
	const android, ios = "--fcm-key fcm.json --fcm-key-expires 2030-01-31 ", "--apns-key key.p8 --apns-key-id K --apns-team-id T --apns-topic app "

	for _, test := range []struct{ args, variable, want string }{
		{android + ios, "", "android live until 2030, ios live"},
		{android + ios, " Android,", "android live until 2030, ios dry, webhook dry"},
		{android + ios + "--live ios", "android", "android dry until 2030, ios live, webhook dry"},
		{ios + "--live ios --dry-run", "", "android dry, ios dry, webhook dry"},
		{ios + "--live android", "", `"android" cannot be live: android needs --fcm-key, ios --apns-key and webhook --webhook`},
		{"--apns-key key.p8", "", "apns: a key id, a team id and a topic are required"},
		{"", "", "there is no way to push; give --webhook, --fcm-key or --apns-key, or else --dry-run"},
	} {
		t.Setenv("PUSH_LIVE_PLATFORMS", test.variable)
		cmd := &cobra.Command{}
		flags := addProviderFlags(cmd)
		require.NoError(t, cmd.ParseFlags(strings.Fields(test.args)))
		assert.Equal(t, test.want, describe(flags.routes(testkit.Identity(t, "relay"))))
	}
}

func describe(routes map[push.Platform]push.Route, err error) string {
	if err != nil {
		return err.Error()
	}
	var words []string
	for _, platform := range slices.Sorted(maps.Keys(routes)) {
		route := routes[platform]
		word := string(platform) + map[bool]string{true: " dry", false: " live"}[route.DryRun]
		if !route.KeyExpires.IsZero() {
			word += fmt.Sprint(" until ", route.KeyExpires.Year())
		}
		words = append(words, word)
	}
	return strings.Join(words, ", ")
}

func TestAZeroWindowIsNotTakenForTheDefault(t *testing.T) {
	output, err := testkit.Self(t.TempDir(), "--window", "0s").CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(output), "longer than 0")
}
