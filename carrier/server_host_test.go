package carrier_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// pipes is a listener without sockets, so that a real http.Server runs in simulated
// time. A bubble fails if any goroutine outlives its test.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (*pipes) Addr() net.Addr { return &net.TCPAddr{} }

func (p *pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.conns <- far:
		return near, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

const hostedURL = "http://host.test/deep/prefix"

// hosted is a carrier mounted in someone else's server.
type hosted struct {
	*carrier.Server
	*pipes
	client *carrier.Client
}

func mount(t *testing.T, host *http.Server, reader *keychain.Identity, wrap func(http.Handler) http.Handler) hosted {
	t.Helper()
	store, err := sqlitestore.Open(sqlitestore.Memory)
	require.NoError(t, err)
	server, err := carrier.NewServer(carrier.ServerConfig{Store: store})
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("/deep/prefix/", http.StripPrefix("/deep/prefix/", server))
	host.Handler = wrap(mux)

	listener := &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}
	go func() { _ = host.Serve(listener) }()
	t.Cleanup(func() {
		assert.NoError(t, errors.Join(server.Close(), host.Close(), store.Close()))
		time.Sleep(time.Second) // net/http lingers over a connection with unread input.
	})
	return hosted{server, listener, newClient(t, carrier.ClientConfig{
		Identity:   reader,
		Carriers:   []string{hostedURL},
		HTTPClient: &http.Client{Transport: &http.Transport{DialContext: listener.dial}},
	})}
}

// poll returns how long an empty long-poll took.
func (h hosted) poll(t *testing.T) time.Duration {
	t.Helper()
	start := time.Now()
	_, err := h.client.Fetch(t.Context(), hostedURL, carrier.Query{Wait: 25 * time.Second})
	require.NoError(t, err)
	return time.Since(start)
}

func bare(next http.Handler) http.Handler { return next }

// opaque is middleware whose writer does not give the connection away.
func opaque(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(struct{ http.ResponseWriter }{w}, r) })
}

func TestLongPollFitsTheHostsTimeouts(t *testing.T) {
	timeout := func(next http.Handler) http.Handler { return http.TimeoutHandler(next, 4*time.Second, "") }
	for name, test := range map[string]struct {
		wrap func(http.Handler) http.Handler
		want time.Duration
	}{
		"survives WriteTimeout":             {bare, 25 * time.Second},
		"answers before WriteTimeout":       {opaque, 8 * time.Second},
		"answers before timeout middleware": {timeout, 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
				h := mount(t, &http.Server{ReadTimeout: time.Second, WriteTimeout: 10 * time.Second}, bob, test.wrap)
				assert.Equal(t, test.want, h.poll(t))
				_, err := h.client.Deliver(t.Context(), seal(t, alice, bob, 1))
				assert.NoError(t, err)
				assert.Zero(t, h.poll(t))
			})
		})
	}
}

func TestLongPollDoesNotHoldUpShutdown(t *testing.T) {
	bubble(t, func(t *testing.T, _, bob *keychain.Identity) {
		host := &http.Server{}
		h := mount(t, host, bob, opaque)
		took := make(chan time.Duration)
		go func() { took <- h.poll(t) }()
		synctest.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.NoError(t, host.Shutdown(ctx))
		assert.Zero(t, <-took)
	})
}

// stall begins an upload that never ends.
func (h hosted) stall(t *testing.T) net.Conn {
	t.Helper()
	conn, err := h.dial(t.Context(), "", "")
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	fmt.Fprint(conn, "POST /deep/prefix/v1/envelopes HTTP/1.1\r\nHost: host.test\r\nContent-Length: 500000\r\n\r\n"+strings.Repeat(" ", 1000))
	return conn
}

func TestSlowUploadIsCutOff(t *testing.T) {
	for _, wrap := range []func(http.Handler) http.Handler{bare, opaque} {
		bubble(t, func(t *testing.T, _, bob *keychain.Identity) {
			start := time.Now()
			response, err := http.ReadResponse(bufio.NewReader(mount(t, &http.Server{}, bob, wrap).stall(t)), nil)
			require.NoError(t, err)
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			assert.Equal(t, http.StatusRequestTimeout, response.StatusCode)
			assert.Contains(t, string(body), "upload-incomplete")
			assert.Equal(t, time.Minute, time.Since(start))
		})
	}
}

func TestSlowBodyOnAnotherRouteIsCutOff(t *testing.T) {
	for _, line := range []string{"GET /deep/prefix/v1/health", "POST /deep/prefix/v1/nothing"} {
		bubble(t, func(t *testing.T, _, bob *keychain.Identity) {
			conn, err := mount(t, &http.Server{}, bob, bare).dial(t.Context(), "", "")
			require.NoError(t, err)
			defer conn.Close()
			fmt.Fprint(conn, line+" HTTP/1.1\r\nHost: host.test\r\nContent-Length: 50\r\n\r\nhalf")

			require.NoError(t, conn.SetReadDeadline(time.Now().Add(2*time.Minute)))
			reply, err := io.ReadAll(conn)
			assert.NoError(t, err, "the connection is still held")
			assert.Contains(t, string(reply), "application/json")
		})
	}
}

func TestCloseAnswersPollsAndDoesNotWaitForSlowClients(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		h, start := mount(t, &http.Server{}, bob, bare), time.Now()
		took := make(chan time.Duration)
		go func() { took <- h.poll(t) }()
		h.stall(t)
		synctest.Wait()

		assert.NoError(t, h.Server.Close())
		assert.Less(t, time.Since(start), time.Second)
		assert.Zero(t, <-took)
		_, err := h.client.Deliver(t.Context(), seal(t, alice, bob, 1))
		assert.ErrorIs(t, err, refusal.ErrUnavailable)
		_, err = h.client.Fetch(t.Context(), hostedURL, carrier.Query{})
		assert.ErrorIs(t, err, refusal.ErrUnavailable)
	})
}

func TestBadConfigurationIsNamed(t *testing.T) {
	store, err := sqlitestore.Open(sqlitestore.Memory)
	require.NoError(t, err)
	defer store.Close()
	for want, config := range map[string]carrier.ServerConfig{
		"Store is required":    {},
		"at most 2 MiB":        {Store: store, Limits: carrier.Limits{MaxBodyBytes: 3 << 20}},
		"cannot be negative":   {Store: store, Limits: carrier.Limits{TTL: carrier.Unlimited}},
		"over 100":             {Store: store, Limits: carrier.Limits{SharePercent: 101}},
		"Identity is required": {Store: store, Seed: &carrier.SeedConfig{}},
	} {
		_, err := carrier.NewServer(config)
		assert.ErrorContains(t, err, want)
	}
}

func TestTheHostsLimitOnBodiesIsAFinalRefusal(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := carriertest.New(t)
		c.Intercept(func(next http.Handler) http.Handler { return http.MaxBytesHandler(next, 4096) })
		assert.Equal(t, "202", post(t, c, seal(t, alice, bob, 1).Bytes()).verdict())
		assert.Equal(t, "413 body-too-large", post(t, c, seal(t, alice, bob, 4096).Bytes()).verdict())
	})
}
