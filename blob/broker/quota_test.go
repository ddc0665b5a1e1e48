package broker_test

import (
	"fmt"
	"io"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/blob/broker"
	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
)

// atOnce runs 16 requests together, and counts the outcomes by code.
func atOnce(request func(i int) reply) map[string]int {
	var mu sync.Mutex
	var running sync.WaitGroup
	outcomes := map[string]int{}
	for i := range 16 {
		running.Go(func() {
			code := request(i).code()
			mu.Lock()
			defer mu.Unlock()
			outcomes[code]++
		})
	}
	running.Wait()
	return outcomes
}

func TestDailyQuotasHoldUnderConcurrencyAndAcrossARestart(t *testing.T) {
	const own, shared = "daily_quota_exceeded", "self_certified_ip_quota_exceeded"
	for limits, code := range map[broker.Limits]string{
		{DailyObjects: 5}: own, {DailyBytes: 59}: own, {NetworkObjects: 5}: shared, {NetworkBytes: 50}: shared,
	} {
		withRig(t, limited(limits), func(r *rig) {
			reserve := func(i int) reply {
				if code == own {
					return r.alice.reserve(r.terms(content, time.Minute))
				}
				return r.caller(fmt.Sprint(i)).reserve(r.terms(content, time.Minute))
			}
			assert.Equal(r, map[string]int{"": 5, code: 11}, atOnce(reserve))

			r.restartAfter(day - time.Second)
			refused := reserve(0)
			assert.Equal(r, code, refused.code(), "blobs that have long expired still count")
			assert.EqualValues(r, 1, refused.RetryAfterSeconds)
			pass(time.Second)
			assert.Equal(r, map[string]int{"": 5, code: 11}, atOnce(reserve))
		})
	}
}

func TestARunningBrokerGivesAQuotaBackAsItAges(t *testing.T) {
	withRig(t, limited(broker.Limits{DailyObjects: 2}), func(r *rig) {
		r.reserve()
		r.restartAfter(day - time.Second)
		reserve := func(int) reply { return r.alice.reserve(r.terms(content, time.Minute)) }
		oneMore := map[string]int{"": 1, "daily_quota_exceeded": 15}
		assert.Equal(r, oneMore, atOnce(reserve))
		pass(time.Second)
		assert.Equal(r, oneMore, atOnce(reserve))
	})
}

func TestTheStoreHoldsUnderConcurrencyAndAcrossARestart(t *testing.T) {
	for limits, code := range map[broker.Limits]string{
		{StoreBytes: 100}: "self_certified_pool_full", {StoreBytes: 50, SelfCertifiedPercent: 100}: "store_full",
	} {
		withRig(t, limited(limits), func(r *rig) {
			var reservations []reply
			for range 16 {
				reservations = append(reservations, r.reserve())
			}
			assert.Zero(r, r.server.Stats().StoredBytes, "a reservation takes no room")
			upload := func(i int) reply { return r.put(reservations[i], content) }
			assert.Equal(r, map[string]int{"": 5, code: 11}, atOnce(upload))

			r.restart()
			assert.Equal(r, map[string]int{"": 5, code: 11}, atOnce(upload), "tickets last, and a repeat takes no more room")
			assert.Len(r, r.files(), 5)

			pass(time.Hour + time.Minute)
			assert.Empty(r, r.files(), "what is not finalized goes within the hour")
			r.store()
		})
	}
}

func TestAnUploadInProgressHasItsRoom(t *testing.T) {
	withRig(t, limited(broker.Limits{StoreBytes: 20}), func(r *rig) {
		slow, other := r.reserve(), r.reserve()
		body, feed := io.Pipe()
		go r.putFrom(slow, body, len(content))
		synctest.Wait()
		assert.Equal(r, "self_certified_pool_full", r.put(other, content).code())

		feed.CloseWithError(io.ErrUnexpectedEOF)
		synctest.Wait()
		r.ok(r.put(other, content))
	})
}

func TestRedeemsHoldUnderConcurrencyAndAcrossARestart(t *testing.T) {
	withRig(t, limited(broker.Limits{SelfCertifiedRedeems: 5}), func(r *rig) {
		object := r.store()
		redeem := func(int) reply { return r.bob.act(protocol.Redeem, object) }
		assert.Equal(r, map[string]int{"": 5, "redeem_limit_reached": 11}, atOnce(redeem))
		r.restart()
		assert.Equal(r, "redeem_limit_reached", redeem(0).code())
	})
}

func TestAChallengeAndATicketServeNoCrowd(t *testing.T) {
	withRig(t, broker.ServerConfig{}, func(r *rig) {
		payload := r.alice.payload(protocol.Reserve, "", r.terms(content, day))
		assert.Equal(r, map[string]int{"": 1, "challenge_consumed": 15}, atOnce(func(int) reply { return r.alice.send(payload) }))

		ticket := r.ok(r.bob.act(protocol.Redeem, r.store())).Download
		assert.Equal(r, map[string]int{"": 8, "download_ticket_invalid": 8}, atOnce(func(int) reply { return r.get(ticket.URL) }))
	})
}

func TestANetworkIsAnIPv4AddressOrAnIPv6Prefix(t *testing.T) {
	config := limited(broker.Limits{NetworkObjects: 1})
	config.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("198.51.100.1/32")}
	withRig(t, config, func(r *rig) {
		for _, c := range []struct {
			peer, forwarded string
			fresh           bool
		}{
			{"192.0.2.1:1", "", true},
			{"192.0.2.1:2", "192.0.2.9", false},
			{"198.51.100.1:1", "192.0.2.1", false},
			{"198.51.100.1:1", "192.0.2.9", true},
			{"[2001:db8::1]:1", "", true},
			{"[2001:db8::2]:1", "", false},
			{"[2001:db8:0:1::1]:1", "", true},
		} {
			r.alice.peer, r.alice.forwarded = c.peer, c.forwarded
			assert.Equal(r, c.fresh, reservingFor(day)(r).code() == "", "%+v", c)
		}
	})
}

func TestOneKeyHasOneQuotaUnderAllItsNames(t *testing.T) {
	withRig(t, limited(broker.Limits{DailyObjects: 1}), func(r *rig) {
		r.reserve()
		renamed, err := r.alice.key.As("pillar", "agent")
		require.NoError(r, err)
		r.alice.agent = renamed.UUAID()
		assert.Equal(r, "daily_quota_exceeded", reservingFor(day)(r).code())
	})
}

func TestABadgeLiftsTheLimitsOfTheSelfCertified(t *testing.T) {
	config := limited(broker.Limits{StoreBytes: 20, NetworkObjects: 1, SelfCertifiedRedeems: 1})
	badge := blob.Badge{KeyID: "key-1", PublicKey: testkit.Identity(t, "alice").PublicKey()}
	config.Registry = registryFunc(func(keychain.UUAID) (blob.Badge, error) { return badge, nil })
	withRig(t, config, func(r *rig) {
		r.alice.agent, r.alice.keyID = "uuaid:example:service:reports", "key-2"
		assert.Equal(r, "registry_key_inactive", reservingFor(day)(r).code())
		impostor := r.alice
		impostor.key, impostor.keyID, r.alice.keyID = r.bob.key, "key-1", "key-1"
		assert.Equal(r, "registry_key_inactive", impostor.reserve(r.terms(content, day)).code())

		r.ok(reservingFor(7 * day)(r))
		for _, object := range []string{r.store(), r.store()} {
			r.ok(r.bob.act(protocol.Redeem, object))
			r.ok(r.bob.act(protocol.Redeem, object))
		}
		assert.Equal(r, "store_full", reservingFor(day)(r).code())
	})
}

func TestTheBoundsOfTheTTLCanBeAskedFor(t *testing.T) {
	withRig(t, broker.ServerConfig{}, func(r *rig) {
		for _, ttl := range []time.Duration{time.Minute, 3 * day} {
			payload := r.alice.payload(protocol.Reserve, "", r.terms(content, ttl))
			pass(time.Second) // The request is on its way.
			r.ok(r.alice.send(payload))
		}
	})
}

func TestLimitsThatMakeNoSenseAreRefused(t *testing.T) {
	for want, config := range map[string]broker.ServerConfig{
		"50 MiB at most":     limited(broker.Limits{ObjectBytes: 51 << 20}),
		"negative":           limited(broker.Limits{TicketTTL: -1}),
		"shortest TTL":       limited(broker.Limits{MinTTL: 4 * day}),
		"over 100 percent":   limited(broker.Limits{SelfCertifiedPercent: 101}),
		"would serve no one": {BadgesOnly: true},
		"public URL":         {PublicURL: "blobs.example"},
	} {
		config.Path = t.TempDir() + "/broker.db"
		_, err := broker.NewServer(config)
		assert.ErrorContains(t, err, want)
	}
}
