package httpx_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/httpx"
)

// A NAT that forgets a connection says nothing, and HTTP/2 keeps using it after a
// request has timed out.
func TestClientLeavesASilentConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, release := httpx.NewClient(nil)
		defer release()
		client.Timeout = 40 * time.Second

		var dials atomic.Int64
		transport := client.Transport.(*http.Transport)
		transport.Proxy, transport.Protocols = nil, new(http.Protocols)
		transport.Protocols.SetUnencryptedHTTP2(true)
		transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
			dials.Add(1)
			near, far := net.Pipe()
			context.AfterFunc(t.Context(), func() { far.Close() })
			go func() { _, _ = io.Copy(io.Discard, far) }()
			return near, nil
		}
		for range 3 {
			_, err := client.Get("http://silent.test") //nolint:bodyclose // There is no response.
			require.Error(t, err)
		}
		require.Greater(t, dials.Load(), int64(1))
	})
}
