package carriertest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// Network connects HTTP clients to handlers by calling them, with no socket. Its
// URLs work only through [Network.HTTPClient].
type Network struct {
	tb testing.TB
	// name is random, so that a URL from another network fails instead of reaching
	// the wrong server.
	name string

	mu    sync.Mutex
	hosts map[string]http.Handler
}

// NewNetwork returns an empty network, for a test with more than one server.
func NewNetwork(tb testing.TB) *Network {
	return &Network{tb: tb, name: strings.ToLower(rand.Text()[:6]), hosts: map[string]http.Handler{}}
}

// Serve puts a handler on the network and returns its https URL. A handler that
// panics with [http.ErrAbortHandler] looks like a broken connection.
func (n *Network) Serve(handler http.Handler) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	host := fmt.Sprintf("server-%d.%s.test", len(n.hosts)+1, n.name)
	n.hosts[host] = handler
	return "https://" + host
}

// HTTPClient returns a client that reaches the network's servers and nothing else.
func (n *Network) HTTPClient() *http.Client { return &http.Client{Transport: transport{n}} }

type transport struct{ network *Network }

var errBroken = errors.New("connection refused or broken off")

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		defer request.Body.Close()
	}
	t.network.mu.Lock()
	handler := t.network.hosts[request.URL.Host]
	t.network.mu.Unlock()
	if handler == nil {
		return nil, fmt.Errorf("%s is not on this test network", request.URL.Host)
	}
	if err := request.Context().Err(); err != nil {
		return nil, err
	}

	// A server sees its client hang up, but not the client's deadline or values.
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	defer context.AfterFunc(request.Context(), hangUp)()

	recorder := httptest.NewRecorder()
	if err := cmp.Or(serve(handler, recorder, incoming(ctx, request)), request.Context().Err()); err != nil {
		return nil, err
	}
	response := recorder.Result()
	response.Request = request
	return response, nil
}

func incoming(ctx context.Context, request *http.Request) *http.Request {
	received := request.Clone(ctx)
	received.RemoteAddr = "127.0.0.1:1"
	received.Host = request.URL.Host
	received.RequestURI = request.URL.RequestURI()
	received.URL.Scheme, received.URL.Host = "", ""
	if received.Body == nil {
		received.Body = http.NoBody
	}
	return received
}

func serve(handler http.Handler, w http.ResponseWriter, r *http.Request) (err error) {
	defer func() {
		switch cause := recover(); cause {
		case nil:
		case http.ErrAbortHandler:
			err = errBroken
		default:
			panic(cause)
		}
	}()
	handler.ServeHTTP(w, r)
	return nil
}
