package blob_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/blob/broker"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
)

// world is alice, bob and a real broker, before which a test can put faults.
type world struct {
	*testing.T
	network    *carriertest.Network
	server     *broker.Server
	url        string
	alice, bob *keychain.Identity

	mu       sync.Mutex
	faults   []fault
	requests []string
}

// fault answers the next request of a step in the broker's place.
type fault struct {
	step  string
	serve http.HandlerFunc
}

func inWorld(t *testing.T, config broker.ServerConfig, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			T: t, network: carriertest.NewNetwork(t), server: newBroker(t, config),
			alice: testkit.Identity(t, "alice"), bob: testkit.Identity(t, "bob"),
		}
		w.url = w.network.Serve(w)
		test(w)
	})
}

func newBroker(tb testing.TB, config broker.ServerConfig) *broker.Server {
	config.Path = filepath.Join(tb.TempDir(), "broker.db")
	server, err := broker.NewServer(config)
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, server.Close()) })
	return server
}

// ServeHTTP names a step after its route, or a transfer after its method.
func (w *world) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	step, isRoute := strings.CutPrefix(r.URL.Path, "/pillar/blobs/")
	if !isRoute {
		step = r.Method
	}
	serve := w.server.ServeHTTP
	w.mu.Lock()
	w.requests = append(w.requests, step)
	if len(w.faults) > 0 && w.faults[0].step == step {
		serve, w.faults = w.faults[0].serve, w.faults[1:]
	}
	w.mu.Unlock()
	serve(reply, r)
}

func (w *world) fail(step string, times int, serve http.HandlerFunc) {
	for range times {
		w.faults = append(w.faults, fault{step, serve})
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}
}

func (w *world) config(id *keychain.Identity) blob.ClientConfig {
	return blob.ClientConfig{Identity: id, Brokers: []string{w.url}, HTTPClient: w.network.HTTPClient()}
}

func newClient(tb testing.TB, config blob.ClientConfig) *blob.Client {
	client, err := blob.NewClient(config)
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, client.Close()) })
	return client
}

func (w *world) upload(data []byte) (*blob.Ref, error) {
	return newClient(w, w.config(w.alice)).Upload(w.Context(), blob.Draft{To: w.bob.UUAID()}, bytes.NewReader(data), blob.UploadOptions{})
}

func (w *world) mustUpload(data []byte) *blob.Ref {
	w.Helper()
	ref, err := w.upload(data)
	require.NoError(w, err)
	return ref
}

func (w *world) download(ref *blob.Ref) ([]byte, error) {
	return newClient(w, w.config(w.bob)).Download(w.Context(), ref, blob.DownloadOptions{})
}

func (w *world) requireHolds(ref *blob.Ref, want []byte) {
	w.Helper()
	got, err := w.download(ref)
	require.NoError(w, err)
	require.True(w, bytes.Equal(want, got), "the data differs")
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

type registryFunc func(keychain.UUAID) (blob.Badge, error)

func (f registryFunc) Badge(_ context.Context, agent keychain.UUAID) (blob.Badge, error) {
	return f(agent)
}

// vouchingFor is a registry that has a badge for one identity.
func vouchingFor(id *keychain.Identity) blob.Registry {
	return registryFunc(func(agent keychain.UUAID) (blob.Badge, error) {
		if agent != id.UUAID() {
			return blob.Badge{}, blob.ErrNoBadge
		}
		return blob.Badge{KeyID: "key-1", PublicKey: id.PublicKey()}, nil
	})
}
