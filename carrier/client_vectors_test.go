package carrier_test

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/internal/vectors"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

type clientVector struct {
	vectors.Case
	Seed         vectors.Hex       `json:"seed"`
	UUAID        keychain.UUAID    `json:"uuaid"`
	BasePath     string            `json:"basePath"`
	Since        int64             `json:"since"`
	WaitSeconds  int               `json:"wait"`
	RequestLine  string            `json:"requestLine"`
	Headers      map[string]string `json:"headers"`
	Body         string            `json:"body"`
	Grant        string            `json:"grant"`
	Status       int               `json:"status"`
	Code         string            `json:"code"`
	Seq          int64             `json:"seq"`
	SHA          string            `json:"sha"`
	Duplicate    bool              `json:"duplicate"`
	HasReceipt   bool              `json:"hasReceipt"`
	Tier         tier.Tier         `json:"tier"`
	MaxBodyBytes int               `json:"maxBodyBytes"`
	BodyBytes    int               `json:"bodyBytes"`
	Source       string            `json:"source"`
}

func TestClientVectors(t *testing.T) {
	cases, now := vectors.Load[clientVector](t, "inbox-auth.json")
	for _, v := range cases {
		t.Run(v.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				time.Sleep(time.Until(now))
				check := map[string]func(*testing.T){
					"inbox": v.checkInbox, "deliver": v.checkDeliver, "deliverReply": v.checkDeliverReply,
					"inboxReply": v.checkInboxReply, "preflight": v.checkPreflight,
				}[v.Op]
				require.NotNil(t, check, "unknown op %q", v.Op)
				check(t)
			})
		})
	}
}

// connect returns a client of a carrier that checks the request, if the vector has
// one, and gives the vector's reply, or else a real carrier's.
func (v clientVector) connect(t *testing.T, config carrier.ClientConfig) *carrier.Client {
	c := carriertest.New(t)
	c.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if v.Status != 0 {
				w.WriteHeader(v.Status)
				_, _ = io.WriteString(w, v.Body)
				return
			}
			assert.Equal(t, v.RequestLine, r.Method+" "+r.RequestURI+" HTTP/1.1")
			for _, name := range []string{"content-type", "x-pillar-pubkey", "x-pillar-ts", "x-pillar-sig", "x-pillar-tier-grant", "x-pillar-delegation"} {
				assert.Equal(t, v.Headers[name], r.Header.Get(name), name)
			}
			body, _ := io.ReadAll(r.Body)
			assert.Equal(t, v.Body, string(body))
			r.Body = io.NopCloser(bytes.NewReader(body))
			http.StripPrefix(strings.TrimRight(v.BasePath, "/"), next).ServeHTTP(w, r)
		})
	})
	config.Identity = cmp.Or(config.Identity, testkit.Identity(t, "alice"))
	config.Carriers, config.HTTPClient = []string{c.URL + v.BasePath}, c.HTTPClient()
	return newClient(t, config)
}

func (v clientVector) checkInbox(t *testing.T) {
	id, err := keychain.FromSeed(v.Seed)
	require.NoError(t, err)
	id, err = id.As(v.UUAID.Namespace(), v.UUAID.Type())
	require.NoError(t, err)
	client := v.connect(t, carrier.ClientConfig{Identity: id})
	query := carrier.Query{After: carrier.Cursor{Seq: v.Since}, Wait: time.Duration(v.WaitSeconds) * time.Second}
	_, err = client.Fetch(t.Context(), client.Carriers()[0], query)
	assert.NoError(t, err)
}

func (v clientVector) checkDeliver(t *testing.T) {
	env, err := envelope.Open([]byte(v.Body), time.Now())
	require.NoError(t, err)
	var config carrier.ClientConfig
	if v.Grant != "" {
		config.Grant, err = tier.Parse([]byte(v.Grant))
		require.NoError(t, err)
	}
	_, err = v.connect(t, config).Deliver(t.Context(), env)
	assert.NoError(t, err)
}

func (v clientVector) checkDeliverReply(t *testing.T) {
	alice := testkit.Identity(t, "alice")
	receipt, err := v.connect(t, carrier.ClientConfig{}).Deliver(t.Context(), seal(t, alice, alice, 1))
	switch {
	case v.OK:
		require.NoError(t, err)
		assert.Equal(t, []any{v.Seq, v.SHA, v.Duplicate, v.HasReceipt}, []any{receipt.Seq, receipt.SHA, receipt.Duplicate, receipt.Signed != nil})
	case v.Named("deliver-reply-null-body"):
		assert.Error(t, err)
	default:
		assert.Equal(t, v.Code, refusal.Code(err))
	}
}

func (v clientVector) checkInboxReply(t *testing.T) {
	client := v.connect(t, carrier.ClientConfig{})
	_, err := client.Fetch(t.Context(), client.Carriers()[0], carrier.Query{})
	assert.Equal(t, v.OK, err == nil)
	assert.Equal(t, v.Code, refusal.Code(err))
}

func (v clientVector) checkPreflight(t *testing.T) {
	alice := testkit.Identity(t, "alice")
	var config carrier.ClientConfig
	if v.Tier.Known() {
		config.Grant = grant(t, alice, tier.Draft{Tier: v.Tier, Budget: tier.Budget{MaxBodyBytes: v.MaxBodyBytes}})
	}
	small := seal(t, alice, alice, 1).Bytes()
	padded := slices.Concat(small[:1], bytes.Repeat([]byte(" "), v.BodyBytes-len(small)), small[1:])
	env, err := envelope.Open(padded, time.Now())
	require.NoError(t, err)

	want := map[string]string{"ok": "", "tier": "over-tier-limit", "direct-cap": "blob-too-large"}[v.Source]
	assert.Equal(t, want, refusal.Code(v.connect(t, config).CheckSize(env)))
}
