package push_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
)

const (
	day    = 24 * time.Hour
	window = 30 * time.Second
)

// rig is a relay, two carriers and a provider, on a network without sockets.
type rig struct {
	t          testing.TB
	a, b       *carriertest.Carrier
	alice, bob *keychain.Identity
	config     push.ServerConfig
	server     *push.Server
	client     *push.Client

	mu      sync.Mutex
	pushes  []string
	failing map[string]error
	log     strings.Builder
}

func newRig(t testing.TB, options ...func(*push.ServerConfig)) *rig {
	network := carriertest.NewNetwork(t)
	r := &rig{
		t: t, a: network.NewCarrier(), b: network.NewCarrier(), failing: map[string]error{},
		alice: testkit.Identity(t, "alice"), bob: testkit.Identity(t, "bob"),
	}
	r.config = push.ServerConfig{
		Path:       ":memory:",
		Identity:   testkit.Identity(t, "relay"),
		Carriers:   []string{r.a.URL, r.b.URL},
		Platforms:  map[push.Platform]push.Route{push.Android: {Provider: r}},
		HTTPClient: network.HTTPClient(),
		Logger:     slog.New(slog.NewTextHandler(r, nil)),
	}
	for _, option := range options {
		option(&r.config)
	}
	r.open()
	url := network.Serve(http.StripPrefix("/push", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.server.ServeHTTP(w, request)
	})))

	var err error
	r.client, err = push.NewClient(push.ClientConfig{URL: url + "/push", HTTPClient: network.HTTPClient()})
	require.NoError(t, err)
	return r
}

func (r *rig) open() {
	server, err := push.NewServer(r.config)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, server.Close()) })
	r.server = server
}

func (r *rig) run() *rig {
	go func(server *push.Server) { assert.NoError(r.t, server.Run(context.Background())) }(r.server)
	synctest.Wait()
	return r
}

// Push notes "<device> <count>".
func (r *rig) Push(_ context.Context, wake push.Wake) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.failing[wake.DeviceToken]; err != nil {
		return err
	}
	r.pushes = append(r.pushes, fmt.Sprint(wake.DeviceToken, " ", wake.Envelopes))
	return nil
}

func (r *rig) fail(device string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failing[device] = err
}

// Write takes the relay's log.
func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

// after lets time go by, and returns the pushes since it was last called.
func (r *rig) after(d time.Duration) []string {
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	pushes := r.pushes
	r.pushes = nil
	return pushes
}

func (r *rig) registration(device string) push.Registration {
	return push.Registration{Identity: r.bob, Platform: push.Android, DeviceToken: device}
}

func (r *rig) register(registration push.Registration) *push.Receipt {
	receipt, err := r.client.Register(r.t.Context(), registration)
	require.NoError(r.t, err)
	synctest.Wait()
	return receipt
}

// seal writes to bob, on a clock that is off by skew.
func (r *rig) seal(skew time.Duration) *envelope.Envelope {
	env, err := envelope.Seal(r.alice, envelope.Draft{To: r.bob.Peer(), CreatedAt: time.Now().Add(skew)})
	require.NoError(r.t, err)
	return env
}

func (r *rig) deliver(env *envelope.Envelope, carriers ...*carriertest.Carrier) {
	for _, c := range carriers {
		_, err := c.Client(r.alice).Deliver(r.t.Context(), env)
		require.NoError(r.t, err)
	}
	synctest.Wait()
}

// send gives both carriers a new envelope for bob.
func (r *rig) send() { r.deliver(r.seal(0), r.a, r.b) }

func (r *rig) openPolls() int64 {
	synctest.Wait()
	return r.a.Stats().OpenPolls + r.b.Stats().OpenPolls
}
