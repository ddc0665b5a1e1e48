package push_test

import (
	"net/http"
	"strings"

	"github.com/pillar-go/pillar/carrier/push"
)

// atFixtureCarriers gives a rig's carriers the URLs that the fixture's cursors name.
func atFixtureCarriers(config *push.ServerConfig) {
	config.HTTPClient = &http.Client{Transport: aliases{
		urls: map[string]string{"server-1.test": config.Carriers[0], "server-2.test": config.Carriers[1]},
		next: config.HTTPClient.Transport,
	}}
	config.Carriers = []string{"https://server-1.test", "https://server-2.test"}
}

type aliases struct {
	urls map[string]string
	next http.RoundTripper
}

func (a aliases) RoundTrip(r *http.Request) (*http.Response, error) {
	moved := r.Clone(r.Context())
	moved.URL.Host = strings.TrimPrefix(a.urls[r.URL.Host], "https://")
	return a.next.RoundTrip(moved)
}
