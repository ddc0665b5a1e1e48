package vda_test

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pillar-go/pillar/vda"
)

func TestMedia(t *testing.T) {
	const limit = 1 << 16
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	sending := func(body []byte, header ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			if header != nil {
				w.Header().Set(header[0], header[1])
			}
			_, _ = w.Write(body)
		}
	}
	cases := map[string]struct {
		serve http.HandlerFunc
		want  vda.Verdict
	}{
		"content":     {sending(content), vda.Verified},
		"other":       {sending([]byte("other content")), vda.Failed},
		"at-limit":    {sending(make([]byte, limit)), vda.Failed},
		"missing":     {status(http.StatusNotFound), vda.Failed},
		"gone":        {status(http.StatusGone), vda.Failed},
		"down":        {status(http.StatusServiceUnavailable), vda.Pending},
		"throttled":   {status(http.StatusTooManyRequests), vda.Pending},
		"cut-short":   {sending(content[:3], "Content-Length", "15"), vda.Pending},
		"forbidden":   {status(http.StatusForbidden), vda.InstrumentBlind},
		"moved":       {http.RedirectHandler("/content", http.StatusFound).ServeHTTP, vda.InstrumentBlind},
		"compressed":  {sending([]byte("zipped"), "Content-Encoding", "gzip"), vda.InstrumentBlind},
		"no-length":   {sending(content[:3], "Transfer-Encoding", "identity"), vda.InstrumentBlind},
		"over-limit":  {sending(make([]byte, limit+1)), vda.InstrumentBlind},
		"says-larger": {sending(nil, "Content-Length", "1000000"), vda.InstrumentBlind},
		"endless": {func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = io.Copy(w, bytes.NewReader(make([]byte, 4096)))
			}
		}, vda.InstrumentBlind},
	}
	mux := http.NewServeMux()
	for name, c := range cases {
		mux.Handle("/"+name, c.serve)
	}
	server := httptest.NewTLSServer(mux)
	defer server.Close()

	v := vera(t, vda.VerifierConfig{HTTPClient: server.Client(), MaxMediaSize: limit})
	for name, c := range cases {
		a := attest(t, v, vda.MediaAvailability{URL: server.URL + "/" + name, ContentHash: contentHash}, nil)
		assert.Equal(t, c.want, a.Verdict(), "%s: %s", name, a.Reason())
	}
}

func TestMediaOnAPrivateAddressIsNotFetched(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	server.Start()
	defer server.Close()

	for _, scheme := range []string{"http://", "https://"} {
		claim := vda.MediaAvailability{URL: scheme + server.Listener.Addr().String(), ContentHash: contentHash}
		assert.Equal(t, vda.InstrumentBlind, attest(t, vera(t, vda.VerifierConfig{}), claim, nil).Verdict())
	}
	assert.Zero(t, connections.Load())
}
