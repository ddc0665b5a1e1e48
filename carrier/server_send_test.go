package carrier_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/tier"
)

func TestSendStoresTheBytesThatArrived(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c, env := carriertest.New(t), seal(t, alice, bob, 10)
		var pretty bytes.Buffer
		require.NoError(t, json.Indent(&pretty, env.Bytes(), "", "\t"))

		got := post(t, c, pretty.Bytes())
		assert.Equal(t, "202", got.verdict())
		assert.True(t, got.Accepted)
		assert.Equal(t, env.SHA(), got.SHA)

		page, err := c.Client(bob).Fetch(t.Context(), c.URL, carrier.Query{})
		require.NoError(t, err)
		require.Len(t, page.Mail, 1)
		assert.Equal(t, pretty.Bytes(), page.Mail[0].Raw)
		assert.Equal(t, got.Seq, page.Cursor.Seq)
	})
}

func TestAnEnvelopeIsKnownBySenderAndID(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c, env := carriertest.New(t), seal(t, alice, bob, 10)
		sameID := envelope.Draft{To: bob.Peer(), ID: env.ID()}
		assert.Equal(t, "202", post(t, c, sealDraft(t, testkit.Identity(t, "other"), sameID).Bytes()).verdict())
		first := post(t, c, env.Bytes())
		assert.False(t, first.Duplicate, "another sender's use of the id must not displace it")

		respelled := bytes.Replace(env.Bytes(), []byte(`"created":"2000`), []byte(`"created":"1999`), 1)
		require.NotEqual(t, env.Bytes(), respelled)
		for _, body := range [][]byte{env.Bytes(), respelled} {
			again := post(t, c, body)
			assert.True(t, again.Accepted && again.Duplicate)
			assert.Equal(t, first.Seq, again.Seq)
		}
		assert.Equal(t, "409 envelope-id-conflict", post(t, c, sealDraft(t, alice, sameID).Bytes()).verdict())
		assert.Len(t, c.Held(bob.UUAID()), 2)
		assert.Equal(t, carrier.Stats{Accepted: 2, Duplicates: 2, Refusals: map[string]int64{"envelope-id-conflict": 1}}, c.Stats())
	})
}

func TestUnsoundSends(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c, device := carriertest.New(t), testkit.Identity(t, "device")
		brief, err := delegation.Issue(alice, delegation.Draft{Delegate: device.Peer(), NotAfter: time.Now().Add(time.Second)})
		require.NoError(t, err)
		delegated := sealDraft(t, device, envelope.Draft{To: bob.Peer(), Delegation: brief}).Bytes()
		require.Equal(t, "202", post(t, c, delegated).verdict())
		time.Sleep(2 * time.Second)
		at := func(offset time.Duration) []byte {
			return sealDraft(t, alice, envelope.Draft{To: bob.Peer(), CreatedAt: time.Now().Add(offset)}).Bytes()
		}

		for _, test := range []struct {
			body []byte
			want string
		}{
			{nil, "400 bad-json"},
			{[]byte("[]"), "400 not-object"},
			{[]byte(`{"version":"\u001b[2J"}`), "400 bad-version  [2J"},
			{bytes.Repeat([]byte("["), 1e6), "400 bad-json"},
			{bytes.Replace(at(0), []byte(`"message"`), []byte(`"massage"`), 1), "400 bad-signature"},
			{delegated, "403 delegation-invalid:expired"},
			{at(-24 * time.Hour), "202"},
			{at(24 * time.Hour), "202"},
			{at(-24*time.Hour - time.Millisecond), "400 stale-envelope"},
			{at(24*time.Hour + time.Millisecond), "400 stale-envelope"},
			{make([]byte, carrier.MaxEnvelopeBytes+1), "413 body-too-large"},
		} {
			assert.Equal(t, test.want, post(t, c, test.body).verdict(), "%.60q", test.body)
		}
		assert.EqualValues(t, 1, c.Stats().Refusals["delegation-invalid"])
	})
}

func TestBodyLimitFollowsTheGrant(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := public(t, carrier.Limits{})
		padded := func(size int) []byte {
			body := seal(t, alice, bob, 10).Bytes()
			return append(body, bytes.Repeat([]byte(" "), size-len(body))...)
		}
		supporter := grant(t, alice, tier.Draft{Tier: tier.Supporter}).Header()
		assert.Equal(t, "202", post(t, c, padded(512<<10)).verdict())
		assert.Equal(t, "202", post(t, c, padded(1<<20), withGrant, supporter).verdict())
		over := post(t, c, padded(1<<20+1), withGrant, supporter)
		assert.Equal(t, []any{"413 body-too-large", 1 << 20, "supporter"}, []any{over.verdict(), over.MaxBodyBytes, over.Tier})

		foreign, err := tier.Issue(alice, tier.Draft{Holder: alice.UUAID(), Tier: tier.Org, Expires: time.Now().Add(time.Hour)})
		require.NoError(t, err)
		for name, header := range map[string]string{
			"none":       "",
			"garbage":    "!!",
			"not JSON":   "AAAA",
			"untrusted":  foreign.Header(),
			"borrowed":   grant(t, bob, tier.Draft{Tier: tier.Org}).Header(),
			"expired":    grant(t, alice, tier.Draft{Tier: tier.Org, Expires: time.Now().Add(-time.Second)}).Header(),
			"over-sized": strings.Repeat("A", 1<<16),
		} {
			over := post(t, c, padded(512<<10+1), withGrant, header)
			assert.Equal(t, []any{"413 body-too-large", 512 << 10, "community"}, []any{over.verdict(), over.MaxBodyBytes, over.Tier}, name)
			assert.Equal(t, "202", post(t, c, padded(2000), withGrant, header).verdict(), name)
		}
	})
}

// accepted sends until the first refusal, and returns how many passed before it.
func accepted(t *testing.T, c *carriertest.Carrier, next func(i int) *envelope.Envelope, headers ...string) (int, answer) {
	t.Helper()
	for i := range 1000 {
		if got := post(t, c, next(i).Bytes(), headers...); !got.Accepted {
			return i, got
		}
	}
	t.Fatal("nothing was refused")
	return 0, answer{}
}

func TestSenderBudgetSlidesAndCountsByKey(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := public(t, carrier.Limits{})
		first := seal(t, alice, bob, 1)
		post(t, c, first.Bytes())
		time.Sleep(45 * time.Second)
		renamed := func(i int) *envelope.Envelope {
			alias, err := alice.As("pillar", fmt.Sprint("type", i))
			require.NoError(t, err)
			return seal(t, alias, bob, 1)
		}
		count, refused := accepted(t, c, renamed)
		assert.Equal(t, 119, count)
		assert.Equal(t, "429 rate-limited", refused.verdict())
		assert.Equal(t, "15", refused.Header.Get("Retry-After"))
		assert.True(t, post(t, c, first.Bytes()).Duplicate, "a sender over its budget still learns that its mail is held")

		time.Sleep(15 * time.Second)
		count, _ = accepted(t, c, renamed)
		assert.Equal(t, 1, count)
	})
}

func TestGrantRaisesTheSenderBudget(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := public(t, carrier.Limits{SendsPerSender: 3})
		header := grant(t, alice, tier.Draft{Tier: tier.Org, Budget: tier.Budget{EnvelopesPerMin: 7}}).Header()
		count, _ := accepted(t, c, func(int) *envelope.Envelope { return seal(t, alice, bob, 1) }, withGrant, header)
		assert.Equal(t, 7, count)
	})
}

func TestReplaysCostTheNetworkNotTheSender(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := public(t, carrier.Limits{SendsPerSender: 3, SendsPerNetwork: 10})
		held := seal(t, alice, bob, 1)
		stale := sealDraft(t, alice, envelope.Draft{To: bob.Peer(), CreatedAt: time.Now().Add(-48 * time.Hour)})
		post(t, c, held.Bytes(), from, "192.0.2.1")
		for range 4 {
			assert.Equal(t, "400 stale-envelope", post(t, c, stale.Bytes(), from, "192.0.2.66").verdict())
		}
		count, _ := accepted(t, c, func(int) *envelope.Envelope { return held }, from, "192.0.2.66")
		assert.Equal(t, 6, count)

		count, _ = accepted(t, c, func(int) *envelope.Envelope { return seal(t, alice, bob, 1) }, from, "192.0.2.1")
		assert.Equal(t, 2, count)
	})
}

func TestNetworkBudgets(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := public(t, carrier.Limits{SendsPerSender: carrier.Unlimited, SendsPerNetwork: 5, PrioritySendsPerNetwork: 8})
		next := func(int) *envelope.Envelope { return seal(t, alice, bob, 1) }
		for _, test := range []struct {
			forwarded string
			want      int
		}{
			{"2001:db8:0:1::1", 5},
			{"2001:db8:0:1:ffff::2", 0},
			{"192.0.2.9, 2001:db8:0:1::1", 0},
			{"2001:db8:0:2::1", 5},
		} {
			count, _ := accepted(t, c, next, from, test.forwarded)
			assert.Equal(t, test.want, count, test.forwarded)
		}
		priority := grant(t, alice, tier.Draft{Tier: tier.Org, Priority: true}).Header()
		count, _ := accepted(t, c, next, from, "2001:db8:0:1::1", withGrant, priority)
		assert.Equal(t, 8, count)
	})
}

func TestTooManyRefusalsHideTheReason(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := public(t, carrier.Limits{})
		for range 60 {
			require.Equal(t, "400 bad-json", post(t, c, nil).verdict())
		}
		assert.Equal(t, "429 rate-limited", post(t, c, nil).verdict())
		assert.Equal(t, "202", post(t, c, seal(t, alice, bob, 1).Bytes()).verdict())
	})
}

func TestStoreSharesReserveAndExpiry(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		size := seal(t, alice, bob, 100).Size()
		c := public(t, carrier.Limits{StoreBytes: int64(100 * size), TTL: time.Hour})
		fill := func(sender, network string, priority bool) int {
			id := testkit.Identity(t, sender)
			header := grant(t, id, tier.Draft{Tier: tier.Org, Priority: priority}).Header()
			count, refused := accepted(t, c, func(int) *envelope.Envelope { return seal(t, id, bob, 100) }, from, network, withGrant, header)
			assert.Equal(t, "503 carrier-full", refused.verdict())
			return count
		}
		assert.Equal(t, 25, fill("a", "192.0.2.1", false))
		assert.Equal(t, 0, fill("a", "192.0.2.2", false), "the sender has its share")
		assert.Equal(t, 0, fill("b", "192.0.2.1", false), "the network has its share")
		c.Stop()
		c.Start()
		assert.Equal(t, 0, fill("b", "192.0.2.1", false), "a restart gives no new share")
		assert.Equal(t, 25, fill("b", "192.0.2.2", false))
		assert.Equal(t, 25, fill("c", "192.0.2.3", false))
		assert.Equal(t, 10, fill("d", "192.0.2.4", false))
		assert.Equal(t, 15, fill("e", "192.0.2.5", true))

		time.Sleep(70 * time.Minute)
		assert.EqualValues(t, 100, c.Stats().Expired)
		assert.Equal(t, 25, fill("a", "192.0.2.1", false))
	})
}

type brokenStore struct{ carrier.Store }

var errDisk = errors.New("secret-path: disk on fire")

func (brokenStore) Append(context.Context, carrier.Record, carrier.Quota) (carrier.Appended, error) {
	return carrier.Appended{}, errDisk
}

func (brokenStore) Read(context.Context, carrier.Span) ([]carrier.Row, error) { return nil, errDisk }

func (brokenStore) Status(context.Context) (carrier.StoreStatus, error) {
	return carrier.StoreStatus{}, errDisk
}

func TestStoreOutageIsCodedAndKeepsItsCauseAtHome(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := carriertest.New(t, func(config *carrier.ServerConfig) { config.Store = brokenStore{config.Store} })
		sent := post(t, c, seal(t, alice, bob, 1).Bytes())
		health := call(t, c.HTTPClient(), http.MethodGet, c.URL+"/v1/health", nil)
		_, err := c.Client(bob).Fetch(t.Context(), c.URL, carrier.Query{})

		assert.Equal(t, "503 unavailable", sent.verdict())
		assert.Equal(t, "503 unavailable", health.verdict())
		assert.False(t, sent.Accepted || health.OK)
		assert.ErrorContains(t, err, "unavailable")
		assert.NotContains(t, fmt.Sprint(sent, health, err), "secret-path")
	})
}

func FuzzSend(f *testing.F) {
	f.Add(seal(f, testkit.Identity(f, "alice"), testkit.Identity(f, "bob"), 10).Bytes(), "e30=", "192.0.2.1")
	f.Add([]byte(`{"version":"uuaid-pillar-envelope/2","delegation":null}`), "", "::1, x")
	f.Fuzz(func(t *testing.T, body []byte, grant, forwarded string) {
		got := post(t, public(t, carrier.Limits{}), body, withGrant, grant, from, forwarded)
		assert.Less(t, got.Status, 500)
		assert.Equal(t, got.Status == http.StatusAccepted, got.Reason == "")
	})
}
