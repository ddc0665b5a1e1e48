package carrier_test

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/keychain"
)

// slowLink downloads 20 KiB a second, and counts the bytes.
type slowLink struct {
	next  http.RoundTripper
	bytes atomic.Int64
}

func (l *slowLink) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.next.RoundTrip(request)
	if err == nil {
		response.Body = slowBody{response.Body, l, request}
	}
	return response, err
}

type slowBody struct {
	io.ReadCloser
	link    *slowLink
	request *http.Request
}

func (b slowBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p[:min(len(p), 1024)])
	b.link.bytes.Add(int64(n))
	if err := retry.Sleep(b.request.Context(), time.Duration(n)*time.Second/(20<<10)); err != nil {
		return 0, err
	}
	return n, err
}

func TestCheckingTheCursorReadsLittleOfALargeEnvelope(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c, large := carriertest.New(t), seal(t, alice, bob, 200<<10)
		link := &slowLink{next: c.HTTPClient().Transport}
		post(t, c, large.Bytes())
		client := newClient(t, carrier.ClientConfig{Identity: bob, Carriers: []string{c.URL}, HTTPClient: &http.Client{Transport: link}})
		in := startPolling(t, client, carrier.PollConfig{})
		require.Equal(t, []string{large.ID()}, in.after(time.Minute))

		link.bytes.Store(0)
		assert.Empty(t, in.after(10*time.Minute))
		assert.Less(t, link.bytes.Load(), int64(100<<10))
		assert.Equal(t, send(t, c, alice, bob), in.after(time.Minute))
	})
}

func TestALargeEnvelopeIsToldFromAnotherInItsPlace(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		first, second := seal(t, alice, bob, 20<<10), seal(t, alice, bob, 20<<10)
		c := carriertest.New(t)
		c.Intercept(replaceWith((&counting{rows: [][]byte{first.Bytes()}}).ServeHTTP))
		in := startPolling(t, c.Client(bob), carrier.PollConfig{})
		assert.Equal(t, []string{first.ID()}, in.after(5*time.Minute))
		c.Intercept(replaceWith((&counting{rows: [][]byte{second.Bytes()}}).ServeHTTP))
		assert.Equal(t, []string{second.ID()}, in.after(2*time.Minute))
	})
}

func TestACheckThatFindsNoRoomHoldsUpNoMail(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c, large := public(t, carrier.Limits{}), seal(t, alice, bob, 200<<10)
		cursor := carrier.Cursor{Seq: post(t, c, large.Bytes()).Seq}
		occupy(t, c, fullShare, slow, reading(t, c, bob))

		small := send(t, c, alice, bob)
		in := startPolling(t, c.Client(bob), carrier.PollConfig{Cursors: map[string]carrier.Cursor{c.URL: cursor}})
		assert.Equal(t, small, in.after(6*time.Second))
	})
}
