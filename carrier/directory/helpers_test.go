package directory_test

import (
	"context"
	"encoding/json/v2"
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
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
)

const (
	day = 24 * time.Hour
	// interval is the default time between probes.
	interval = 10 * time.Minute
)

// mesh is a directory on a network without sockets.
type mesh struct {
	t       testing.TB
	network *carriertest.Network
	config  directory.ServerConfig
	server  *directory.Server
	url     string
	client  *directory.Client
	// serving is server, for requests that come while a test replaces it.
	serving atomic.Pointer[directory.Server]
}

// newMesh returns a directory that answers, but does not probe until run.
func newMesh(t testing.TB, options ...func(*directory.ServerConfig)) *mesh {
	m := &mesh{t: t, network: carriertest.NewNetwork(t)}
	m.config = directory.ServerConfig{
		Path:         ":memory:",
		Identity:     testkit.Identity(t, "issuer"),
		AllowPrivate: true,
		HTTPClient:   m.network.HTTPClient(),
	}
	for _, option := range options {
		option(&m.config)
	}
	m.open()
	m.url = m.network.Serve(http.StripPrefix("/mesh/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.serving.Load().ServeHTTP(w, r)
	}))) + "/mesh"

	var err error
	m.client, err = directory.NewClient(directory.ClientConfig{URL: m.url, HTTPClient: m.network.HTTPClient()})
	require.NoError(t, err)
	return m
}

func (m *mesh) open() {
	server, err := directory.NewServer(m.config)
	require.NoError(m.t, err)
	m.t.Cleanup(func() { assert.NoError(m.t, server.Close()) })
	m.server = server
	m.serving.Store(server)
}

func (m *mesh) run() *mesh {
	go func(server *directory.Server) { assert.NoError(m.t, server.Run(context.Background())) }(m.server)
	synctest.Wait()
	return m
}

// pass lets time go by, and what falls due at its end.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// seed is a carrier whose identity a test can change.
type seed struct {
	*carriertest.Carrier
	id *keychain.Identity
}

func (m *mesh) newSeed(name string) *seed {
	s := &seed{id: testkit.Identity(m.t, name)}
	s.Carrier = m.network.NewCarrier(func(config *carrier.ServerConfig) {
		if s.Carrier != nil {
			config.Seed = &carrier.SeedConfig{Identity: s.id, PublicURL: s.URL}
		}
	})
	s.Wipe() // Now that it has a URL.
	return s
}

func (m *mesh) announce(s *seed) (*directory.Status, error) {
	return m.client.Announce(m.t.Context(), directory.Announcement{Identity: s.id, URL: s.URL, Operator: "owner", Region: "eu"})
}

// enrol adds a seed and lets its first probe happen.
func (m *mesh) enrol(name string) *seed {
	s := m.newSeed(name)
	_, err := m.announce(s)
	require.NoError(m.t, err)
	synctest.Wait()
	return s
}

func (m *mesh) status(id *keychain.Identity) *directory.Status {
	status, err := m.client.Status(m.t.Context(), id.UUAID())
	require.NoError(m.t, err)
	return status
}

func (m *mesh) listing() *directory.Listing {
	listing, err := directory.Load(m.t.Context(), m.url+"/directory.json", m.network.HTTPClient())
	require.NoError(m.t, err)
	require.Empty(m.t, listing.Skipped)
	return listing
}

// request returns a reply's status and, if it is a refusal, its code.
func (m *mesh) request(method, path, body string) (int, string) {
	request, err := http.NewRequestWithContext(m.t.Context(), method, m.url+path, strings.NewReader(body))
	require.NoError(m.t, err)
	response, err := m.network.HTTPClient().Do(request)
	require.NoError(m.t, err)
	defer response.Body.Close()

	var reply struct {
		Error string `json:"error"`
		Fix   string `json:"fix"`
	}
	require.NoError(m.t, json.UnmarshalRead(response.Body, &reply))
	require.Equal(m.t, reply.Error == "", reply.Fix == "")
	return response.StatusCode, reply.Error
}

// post enrols as anyone can, and returns the refusal's code.
func (m *mesh) post(body string) string {
	_, code := m.request(http.MethodPost, "/v1/seeds", body)
	return code
}

func bare(url string) string {
	return `{"url": "` + url + `", "operator": "stranger", "region": "mars"}`
}

// answering puts handler in place of one of a carrier's routes.
func answering(path string, handler http.HandlerFunc) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, path) {
				handler(w, r)
			} else {
				next.ServeHTTP(w, r)
			}
		})
	}
}

func saying(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
