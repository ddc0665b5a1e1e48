package carrier_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/tier"
)

// bubble runs a test in simulated time, with two agents.
func bubble(t *testing.T, test func(t *testing.T, alice, bob *keychain.Identity)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, testkit.Identity(t, "alice"), testkit.Identity(t, "bob")) })
}

// seal returns an envelope whose payload is about size bytes.
func seal(tb testing.TB, from, to *keychain.Identity, size int) *envelope.Envelope {
	tb.Helper()
	return sealDraft(tb, from, envelope.Draft{To: to.Peer(), Payload: fmt.Appendf(nil, "%q", strings.Repeat("x", size))})
}

func sealDraft(tb testing.TB, from *keychain.Identity, draft envelope.Draft) *envelope.Envelope {
	tb.Helper()
	env, err := envelope.Seal(from, draft)
	require.NoError(tb, err)
	return env
}

// public starts a carrier with the given limits behind a trusted proxy, so that a
// test can choose its address, and with the issuer of [grant] trusted.
func public(t *testing.T, limits carrier.Limits) *carriertest.Carrier {
	t.Helper()
	return carriertest.New(t, carriertest.WithLimits(limits), func(config *carrier.ServerConfig) {
		config.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
		config.TierIssuers = []keychain.PublicKey{testkit.Identity(t, "issuer").PublicKey()}
	})
}

func grant(t *testing.T, holder *keychain.Identity, draft tier.Draft) *tier.Grant {
	t.Helper()
	draft.Holder = holder.UUAID()
	if draft.Expires.IsZero() {
		draft.Expires = time.Now().Add(24 * time.Hour)
	}
	issued, err := tier.Issue(testkit.Identity(t, "issuer"), draft)
	require.NoError(t, err)
	return issued
}

func newClient(t *testing.T, config carrier.ClientConfig, carriers ...*carriertest.Carrier) *carrier.Client {
	t.Helper()
	for _, c := range carriers {
		config.Carriers, config.HTTPClient = append(config.Carriers, c.URL), c.HTTPClient()
	}
	client, err := carrier.NewClient(config)
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// answer is any JSON reply of a carrier.
type answer struct {
	Status       int         `json:"-"`
	Header       http.Header `json:"-"`
	OK           bool
	Accepted     bool
	Duplicate    bool
	Seq          int64
	SHA          string
	Reason       string
	Error        string
	Fix          string
	MaxBodyBytes int
	Tier         string
	Now          int64
	Envelopes    json.RawMessage
}

// verdict is the status with the code, if there is one.
func (a answer) verdict() string {
	return strings.TrimSpace(fmt.Sprintf("%d %s%s", a.Status, a.Reason, a.Error))
}

// call makes a request with headers given as name, value, name, value.
func call(tb testing.TB, client *http.Client, method, url string, body []byte, headers ...string) answer {
	tb.Helper()
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	require.NoError(tb, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := client.Do(request)
	require.NoError(tb, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(tb, err)

	got := answer{Status: response.StatusCode, Header: response.Header}
	if got.Status != http.StatusNoContent {
		require.NoError(tb, json.Unmarshal(text, &got), "%.200s", text)
	}
	if got.Status >= 400 {
		require.NotEmpty(tb, got.Fix)
	}
	return got
}

func post(tb testing.TB, c *carriertest.Carrier, body []byte, headers ...string) answer {
	tb.Helper()
	return call(tb, c.HTTPClient(), http.MethodPost, c.URL+"/v1/envelopes", body, headers...)
}

const (
	from      = "X-Forwarded-For"
	withGrant = "x-pillar-tier-grant"
)

func ids(mail []carrier.Mail) (ids []string) {
	for _, m := range mail {
		if m.Envelope != nil {
			ids = append(ids, m.Envelope.ID())
		}
	}
	return ids
}
