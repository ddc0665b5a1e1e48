package mailboxtest

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/retry"
)

// fault is what happens to the next message of a kind.
type fault struct {
	kind string
	// swallow tells the sender that the carrier has the message, though it has not.
	swallow bool
	// later, if set, runs in the background. post offers the message to the carrier.
	later func(ctx context.Context, env *envelope.Envelope, post func() (accepted bool))
}

// Drop loses the next message of this kind, or of any for "". Its sender is told
// that the carrier has it.
func (n *Network) Drop(kind string) { n.plan(&fault{kind: kind, swallow: true}) }

// Delay holds the next message of this kind back, or of any for "", so that later
// ones overtake it. Its sender does not wait.
func (n *Network) Delay(kind string, delay time.Duration) {
	n.plan(&fault{kind: kind, swallow: true, later: func(ctx context.Context, env *envelope.Envelope, post func() bool) {
		if retry.Sleep(ctx, delay) == nil && !post() {
			n.handOver(ctx, env) // The carrier is down by now, or finds the message too old.
		}
	}})
}

// Repeat gives the next message of this kind, or of any for "", to its recipient
// twice, as a second carrier would.
func (n *Network) Repeat(kind string) {
	n.plan(&fault{kind: kind, later: func(ctx context.Context, env *envelope.Envelope, _ func() bool) { n.handOver(ctx, env) }})
}

// handOver puts a message in its recipient's mailbox, past the carrier.
func (n *Network) handOver(ctx context.Context, env *envelope.Envelope) {
	for _, agent := range n.agentsOf(env.Recipient()) {
		_ = agent.Receive(ctx, env.Bytes()) // It fails once the test has closed the mailbox.
	}
}

func (n *Network) plan(f *fault) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults = append(n.faults, f)
}

func (n *Network) takeFault(kind string) *fault {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.IndexFunc(n.faults, func(f *fault) bool { return f.kind == "" || f.kind == kind })
	if i < 0 {
		return nil
	}
	f := n.faults[i]
	n.faults = slices.Delete(n.faults, i, i+1)
	return f
}

// faultyTransport sits on the agents' side, which leaves the carrier's own
// Intercept to the test.
type faultyTransport struct {
	network *Network
	next    http.RoundTripper
	// ctx ends with the test, which then waits for background.
	ctx        context.Context
	background sync.WaitGroup
}

func (n *Network) httpClient() *http.Client {
	ctx, cancel := context.WithCancel(context.Background())
	t := &faultyTransport{network: n, next: n.Carrier.HTTPClient().Transport, ctx: ctx}
	n.tb.Cleanup(func() {
		cancel()
		t.background.Wait()
	})
	return &http.Client{Transport: t}
}

func (t *faultyTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method != http.MethodPost {
		return t.next.RoundTrip(request)
	}
	defer request.Body.Close()
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	forward := func(ctx context.Context) (*http.Response, error) {
		again := request.Clone(ctx)
		again.Body = io.NopCloser(bytes.NewReader(body))
		return t.next.RoundTrip(again)
	}
	env, err := envelope.Open(body, time.Now())
	if err != nil {
		return forward(request.Context())
	}
	f := t.network.takeFault(env.Kind())
	if f == nil {
		return forward(request.Context())
	}
	if f.later != nil {
		t.background.Go(func() {
			f.later(t.ctx, env, func() bool {
				response, err := forward(t.ctx)
				if err != nil {
					return false
				}
				defer response.Body.Close()
				return response.StatusCode < http.StatusBadRequest
			})
		})
	}
	if !f.swallow {
		return forward(request.Context())
	}
	accepted := httptest.NewRecorder()
	accepted.WriteHeader(http.StatusAccepted)
	_, _ = accepted.WriteString(`{"accepted":true}`) // A recorder does not fail.
	return accepted.Result(), nil
}
