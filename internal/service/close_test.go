package service_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/service"
	"github.com/pillar-go/pillar/internal/sqlitedb"
)

func TestCloseDoesNotWaitForAStalledClient(t *testing.T) {
	for request, route := range map[string]service.Route{
		"GET / HTTP/1.1\r\nHost: test\r\n\r\n": func(w http.ResponseWriter, _ *http.Request) error {
			for chunk := make([]byte, 1<<20); ; {
				if _, err := w.Write(chunk); err != nil {
					return err
				}
			}
		},
		"POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 50\r\n\r\nhalf": func(_ http.ResponseWriter, r *http.Request) error {
			_, err := httpx.ReadAll(r.Body, r.ContentLength, 100)
			return err
		},
	} {
		s, err := service.Open(sqlitedb.Memory, schema, nil)
		require.NoError(t, err)
		entered := make(chan struct{})
		host := httptest.NewServer(s.Handler(func(w http.ResponseWriter, r *http.Request) error {
			close(entered)
			return route(w, r)
		}))
		t.Cleanup(host.Close)
		conn, err := net.Dial("tcp", host.Listener.Addr().String())
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		fmt.Fprint(conn, request)
		<-entered

		closed := make(chan error, 1)
		go func() { closed <- s.Close() }()
		select {
		case err := <-closed:
			require.NoError(t, err)
		case <-time.After(20 * time.Second):
			t.Fatalf("Close still waits for %q", request)
		}
	}
}
