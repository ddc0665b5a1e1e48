package carrier_test

import (
	"context"
	"encoding/hex"
	"encoding/json/jsontext"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

// auth returns the headers of a read from the start of inbox, signed at a time.
func auth(reader *keychain.Identity, inbox keychain.UUAID, at time.Time) []string {
	timestamp := strconv.FormatInt(at.UnixMilli(), 10)
	signature := reader.Sign([]byte("GET /v1/inbox/" + inbox.String() + "?since=0\n" + timestamp))
	return []string{"x-pillar-pubkey", reader.PublicKey().String(), "x-pillar-ts", timestamp, "x-pillar-sig", hex.EncodeToString(signature)}
}

func TestInboxAuthentication(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c, now := carriertest.New(t), time.Now()
		owner := func(change ...string) []string { return append(auth(bob, bob.UUAID(), now), change...) }
		delegate := func(document string) []string {
			return append(auth(alice, bob.UUAID(), now), "x-pillar-delegation", document)
		}
		issue := func(principal *keychain.Identity, draft delegation.Draft) string {
			issued, err := delegation.Issue(principal, draft)
			require.NoError(t, err)
			return string(issued.Bytes())
		}
		other := testkit.Identity(t, "other")

		for i, test := range []struct {
			want    string
			headers []string
		}{
			{"200", owner()},
			{"200", owner("x-pillar-pubkey", strings.ToUpper(bob.PublicKey().String()))},
			{"200", auth(bob, bob.UUAID(), now.Add(5*time.Minute))},
			{"200", delegate(issue(bob, delegation.Draft{Delegate: alice.Peer()}))},
			{"200", delegate(issue(bob, delegation.Draft{Delegate: alice.Peer(), Kinds: []string{"inbox"}}))},
			{"401 missing-auth-headers", nil},
			{"401 missing-auth-headers", owner("x-pillar-ts", "")},
			{"401 bad-pubkey", owner("x-pillar-pubkey", "abc")},
			{"401 bad-sig-encoding", owner("x-pillar-sig", "abcd")},
			{"401 clock-skew", owner("x-pillar-ts", "noon")},
			{"401 clock-skew", owner("x-pillar-ts", "9223372036854775807")},
			{"401 clock-skew", auth(bob, bob.UUAID(), now.Add(-5*time.Minute-time.Millisecond))},
			{"401 bad-signature", auth(bob, alice.UUAID(), now)},
			{"401 uuaid-pubkey-mismatch", auth(alice, bob.UUAID(), now)},
			{"401 delegation-unparseable", delegate("e30=")},
			{"401 delegation-too-large", delegate(strings.Repeat("x", 8193))},
			{"401 delegation-invalid:not-object", delegate("null")},
			{"401 delegation-invalid:expired", delegate(issue(bob, delegation.Draft{Delegate: alice.Peer(), NotAfter: now.Add(-time.Second)}))},
			{"401 delegation-principal-mismatch", delegate(issue(other, delegation.Draft{Delegate: alice.Peer()}))},
			{"401 delegation-delegate-key-mismatch", delegate(issue(bob, delegation.Draft{Delegate: other.Peer()}))},
			{"401 delegation-inbox-denied", delegate(issue(bob, delegation.Draft{Delegate: alice.Peer(), Kinds: []string{"message"}}))},
		} {
			got := call(t, c.HTTPClient(), http.MethodGet, c.URL+"/v1/inbox/"+bob.UUAID().String(), nil, test.headers...)
			assert.Equal(t, test.want, got.verdict(), "case %d", i)
		}
	})
}

func TestADelegatesKeyComparesAsWritten(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		issued, err := delegation.Issue(bob, delegation.Draft{Delegate: alice.Peer()})
		require.NoError(t, err)
		key := alice.PublicKey().String()
		doc, err := signed.Parse([]byte(strings.Replace(string(issued.Bytes()), key, strings.ToUpper(key), 1)))
		require.NoError(t, err)
		unsigned, err := doc.Canonical("signature")
		require.NoError(t, err)
		document, err := signed.SignBlock(bob, jsontext.Value(unsigned), "signature")
		require.NoError(t, err)
		upperCase, err := delegation.Parse(document)
		require.NoError(t, err)

		c := carriertest.New(t)
		headers := append(auth(alice, bob.UUAID(), time.Now()), "x-pillar-delegation", string(document))
		got := call(t, c.HTTPClient(), http.MethodGet, c.URL+"/v1/inbox/"+bob.UUAID().String(), nil, headers...)
		assert.Equal(t, "401 delegation-delegate-key-mismatch", got.verdict())
		_, err = c.Client(alice).Fetch(t.Context(), c.URL, carrier.Query{Delegation: upperCase})
		assert.NoError(t, err, "the client spells its key as the delegation does")
	})
}

func TestInboxQueryAndWait(t *testing.T) {
	bubble(t, func(t *testing.T, _, bob *keychain.Identity) {
		c := carriertest.New(t)
		get := func(query string) (answer, time.Duration) {
			start := time.Now()
			url := c.URL + "/v1/inbox/" + bob.UUAID().String() + "?" + query
			return call(t, c.HTTPClient(), http.MethodGet, url, nil, auth(bob, bob.UUAID(), start)...), time.Since(start)
		}
		for query, want := range map[string]time.Duration{
			"": 0, "since=&wait=": 0, "since=0&wait=7": 7 * time.Second, "wait=0.5": time.Second / 2,
			"wait=60": 30 * time.Second, "wait=" + strings.Repeat("9", 400): 30 * time.Second,
		} {
			got, took := get(query)
			assert.Equal(t, []any{"200", "[]", want, time.Now().UnixMilli()}, []any{got.verdict(), string(got.Envelopes), took, got.Now}, query)
		}
		for _, query := range []string{"since=-1", "since=x", "since=1.5", "since=9007199254740992", "since=0&since=1", "wait=-1", "wait=NaN", "wait=1e3", "wait=%zz"} {
			got, _ := get(query)
			assert.Equal(t, "400 bad-query", got.verdict(), query)
		}
		got, _ := get("since=1")
		assert.Equal(t, "401 bad-signature", got.verdict(), "since is signed")
	})
}

func TestAPollIsWokenByTheCommit(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c, env, start := carriertest.New(t), seal(t, alice, bob, 1), time.Now()
		time.AfterFunc(time.Second, func() { post(t, c, seal(t, bob, alice, 1).Bytes()) })
		time.AfterFunc(3333*time.Millisecond, func() { post(t, c, env.Bytes()) })

		page, err := c.Client(bob).Fetch(t.Context(), c.URL, carrier.Query{Wait: 25 * time.Second})
		require.NoError(t, err)
		assert.Equal(t, []string{env.ID()}, ids(page.Mail))
		assert.Equal(t, 3333*time.Millisecond, time.Since(start))
	})
}

func TestPollSlotsAndTheirReserve(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := public(t, carrier.Limits{})
		community := c.Client(bob)
		priority := newClient(t, carrier.ClientConfig{Identity: alice, Grant: grant(t, alice, tier.Draft{Tier: tier.Org, Priority: true})}, c)
		ctx, hangUp := context.WithCancel(t.Context())
		var polls sync.WaitGroup
		open := func(client *carrier.Client) int64 {
			for range 70 {
				polls.Go(func() { _, _ = client.Fetch(ctx, c.URL, carrier.Query{Wait: time.Minute}) })
			}
			synctest.Wait()
			return c.Stats().OpenPolls
		}
		assert.EqualValues(t, 48, open(community))
		assert.EqualValues(t, 64, open(priority))

		_, err := community.Fetch(ctx, c.URL, carrier.Query{Wait: time.Second})
		assert.ErrorIs(t, err, refusal.ErrBusy)
		_, err = community.Fetch(ctx, c.URL, carrier.Query{})
		assert.NoError(t, err, "a read that does not wait needs no slot")
		hangUp()
		polls.Wait()
		assert.Zero(t, c.Stats().OpenPolls)
	})
}

func TestPagesEndAt200RowsOr8MiB(t *testing.T) {
	for _, test := range []struct{ size, count, perPage int }{{1000, 230, 200}, {200 << 10, 23, 20}} {
		bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
			c := carriertest.New(t)
			var sent []string
			for range test.count {
				env := seal(t, alice, bob, test.size)
				post(t, c, env.Bytes())
				sent = append(sent, env.ID())
			}
			first, err := c.Client(bob).Fetch(t.Context(), c.URL, carrier.Query{})
			require.NoError(t, err)
			second, err := c.Client(bob).Fetch(t.Context(), c.URL, carrier.Query{After: first.Cursor})
			require.NoError(t, err)
			assert.Equal(t, sent[:test.perPage], ids(first.Mail))
			assert.Equal(t, sent[test.perPage:], ids(second.Mail))
			assert.EqualValues(t, test.count, c.Stats().Served)
		})
	}
}

func TestPrivateCarrier(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := carriertest.New(t, func(config *carrier.ServerConfig) { config.Admit = carrier.AdmitOnly(alice.UUAID(), bob.UUAID()) })
		stranger := testkit.Identity(t, "stranger")
		assert.Equal(t, "202", post(t, c, seal(t, alice, bob, 1).Bytes()).verdict())
		assert.Equal(t, "403 not-admitted", post(t, c, seal(t, stranger, bob, 1).Bytes()).verdict())
		assert.Equal(t, "403 not-admitted", post(t, c, seal(t, alice, stranger, 1).Bytes()).verdict())

		_, err := c.Client(bob).Fetch(t.Context(), c.URL, carrier.Query{})
		assert.NoError(t, err)
		_, err = c.Client(stranger).Fetch(t.Context(), c.URL, carrier.Query{})
		assert.ErrorIs(t, err, refusal.ErrNotAdmitted)
	})
}

func TestOtherRoutes(t *testing.T) {
	c := carriertest.New(t)
	for request, want := range map[string]string{
		"GET /v1/health": "200", "GET /v1/seed-info": "404 not-a-seed", "GET /": "404 not-found",
		"GET /v1/envelopes": "404 not-found", "OPTIONS /v1/envelopes": "404 not-found", "POST /v1/inbox/x": "404 not-found",
		"GET /carrier/v1/health": "404 not-found", "GET /v1//health": "404 not-found",
	} {
		method, path, _ := strings.Cut(request, " ")
		got := call(t, c.HTTPClient(), method, c.URL+path, nil, "Origin", "https://app.example")
		assert.Equal(t, want, got.verdict(), request)
		assert.Equal(t, want == "200", got.OK)
		assert.Empty(t, got.Header.Get("Access-Control-Allow-Origin"))
	}
}

func TestCORSIsOptIn(t *testing.T) {
	c := carriertest.New(t, func(config *carrier.ServerConfig) { config.AllowOrigins = []string{" https://App.example/"} })
	preflight := call(t, c.HTTPClient(), http.MethodOptions, c.URL+"/v1/inbox/x", nil, "Origin", "https://app.example")
	assert.Equal(t, "204", preflight.verdict())
	assert.Equal(t, "https://app.example", preflight.Header.Get("Access-Control-Allow-Origin"))
	assert.Contains(t, preflight.Header.Get("Access-Control-Allow-Headers"), "x-pillar-delegation, x-pillar-tier-grant")
	assert.Equal(t, "https://app.example", post(t, c, nil, "Origin", "https://app.example").Header.Get("Access-Control-Allow-Origin"))
	assert.Empty(t, post(t, c, nil, "Origin", "https://other.example").Header.Get("Access-Control-Allow-Origin"))
}

func FuzzInbox(f *testing.F) {
	bob := testkit.Identity(f, "bob")
	f.Add(bob.UUAID().String(), "since=0&wait=0", bob.PublicKey().String(), "946684800000", strings.Repeat("0", 128), "{}")
	f.Fuzz(func(t *testing.T, inbox, query, key, timestamp, signature, document string) {
		synctest.Test(t, func(t *testing.T) {
			c := carriertest.New(t)
			target := fmt.Sprintf("%s/v1/inbox/%s?%s", c.URL, url.PathEscape(inbox), query)
			if _, err := url.Parse(target); err != nil {
				return
			}
			got := call(t, c.HTTPClient(), http.MethodGet, target, nil,
				"x-pillar-pubkey", key, "x-pillar-ts", timestamp, "x-pillar-sig", signature, "x-pillar-delegation", document)
			assert.Contains(t, []int{http.StatusBadRequest, http.StatusUnauthorized}, got.Status)
		})
	})
}
