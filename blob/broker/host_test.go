package broker_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob/broker"
)

func TestMiddlewareThatBreaksTransfersIsNamedOnce(t *testing.T) {
	for want, wrap := range map[string]func(http.Handler) http.Handler{
		"":                     func(next http.Handler) http.Handler { return next },
		"http.MaxBytesHandler": func(next http.Handler) http.Handler { return http.MaxBytesHandler(next, 1) },
		"http.TimeoutHandler":  func(next http.Handler) http.Handler { return http.TimeoutHandler(next, time.Minute, "") },
		"an Unwrap method": func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(struct{ http.ResponseWriter }{w}, r) })
		},
	} {
		var logged strings.Builder
		r := newRig(t, broker.ServerConfig{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
		host := httptest.NewUnstartedServer(wrap(r.server))
		host.Config.ReadTimeout = time.Minute
		host.Start()
		for range 2 {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, host.URL+r.reserve().Upload.Path, bytes.NewReader(content))
			require.NoError(t, err)
			response, err := host.Client().Do(request)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
		}
		host.Close()
		if want == "" {
			assert.Empty(t, logged.String())
		} else {
			assert.Equal(t, 1, strings.Count(logged.String(), want), want)
		}
	}
}
