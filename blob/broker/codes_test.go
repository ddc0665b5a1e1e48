package broker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/blob/broker"
	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/keychain"
)

var unknownObject = strings.Repeat("0", 64)

type registryFunc func(keychain.UUAID) (blob.Badge, error)

func (f registryFunc) Badge(_ context.Context, agent keychain.UUAID) (blob.Badge, error) {
	return f(agent)
}

var brokenRegistry = registryFunc(func(keychain.UUAID) (blob.Badge, error) { return blob.Badge{}, errors.New("down") })

// provocation is one way to get a code.
type provocation struct {
	code    string
	status  int
	config  broker.ServerConfig
	numbers protocol.Numbers
	provoke func(r *rig) reply
}

func limited(limits broker.Limits) broker.ServerConfig { return broker.ServerConfig{Limits: limits} }

func askingFor(body string) func(*rig) reply {
	return func(r *rig) reply {
		return r.alice.post(protocol.ChallengePath, []byte(strings.ReplaceAll(body, "ALICE", r.alice.agent.String())))
	}
}

// reserving sends a reserve that change has had its way with before it is signed.
func reserving(change func(*rig, *protocol.Payload)) func(*rig) reply {
	return func(r *rig) reply {
		payload := r.alice.payload(protocol.Reserve, "", r.terms(content, day))
		change(r, &payload)
		return r.alice.post(protocol.Reserve.Path(), r.alice.sign(payload))
	}
}

func reservingFor(ttl time.Duration) func(*rig) reply {
	return func(r *rig) reply { return r.alice.reserve(r.terms(content, ttl)) }
}

func afterOneBlob(r *rig) reply {
	r.store()
	return reservingFor(day)(r)
}

func withBadge(r *rig, _ *protocol.Payload) { r.alice.keyID = "key-1" }

// redeemingAfter stores a blob, and redeems it once something has happened.
func redeemingAfter(happen func(r *rig, object string)) func(*rig) reply {
	return func(r *rig) reply {
		object := r.store()
		happen(r, object)
		return r.bob.act(protocol.Redeem, object)
	}
}

var ttlWindow = protocol.Numbers{MinTTLMillis: 60_000, MaxTTLMillis: 7 * 86_400_000}

var requestFaults = []provocation{
	{code: "request_body_invalid", status: 400, provoke: askingFor(`[]`)},
	{code: "request_body_invalid", status: 400, provoke: askingFor(`{"action": "reserve", "action": "redeem"}`)},
	{code: "request_body_too_large", status: 413, numbers: protocol.Numbers{MaxBytes: 128 << 10}, provoke: askingFor(strings.Repeat(" ", 128<<10) + `{}`)},
	{code: "challenge_request_invalid", status: 400, provoke: askingFor(`{"action": "delete", "agent_uuaid": "ALICE"}`)},
	{code: "challenge_request_invalid", status: 400, provoke: askingFor(`{"action": "reserve", "agent_uuaid": "alice"}`)},
	{code: "object_id_required", status: 400, provoke: askingFor(`{"action": "redeem", "agent_uuaid": "ALICE", "object_id": "../broker.db"}`)},
	{code: "object_id_not_allowed", status: 400, provoke: askingFor(`{"action": "reserve", "agent_uuaid": "ALICE", "object_id": ""}`)},
	{code: "signed_request_malformed", status: 400, provoke: reserving(func(_ *rig, p *protocol.Payload) { p.Audience = "other" })},
	{code: "reserve_request_malformed", status: 400, provoke: reserving(func(_ *rig, p *protocol.Payload) { p.Request.Bytes = -1 })},
	{code: "reserve_request_malformed", status: 400, provoke: reserving(func(_ *rig, p *protocol.Payload) { p.Request.ExpiresAt = "soon" })},
	{code: "action_endpoint_mismatch", status: 400, provoke: reserving(func(_ *rig, p *protocol.Payload) { p.Request.Action = protocol.Redeem })},
	{code: "method_not_allowed", status: 405, provoke: func(r *rig) reply { return r.alice.post("/objects/"+unknownObject, nil) }},
	{code: "not_found", status: 404, provoke: func(r *rig) reply { return r.get("/objects/../broker.db") }},
	{code: "internal_error", status: 500, provoke: func(r *rig) reply {
		require.NoError(r, os.Remove(r.file("")))
		return r.put(r.reserve(), content)
	}},
}

var proofFaults = []provocation{
	{code: "challenge_unknown", status: 401, provoke: reserving(func(r *rig, _ *protocol.Payload) { r.restart() })},
	{code: "challenge_expired", status: 401, provoke: reserving(func(*rig, *protocol.Payload) { pass(2*time.Minute + time.Millisecond) })},
	{code: "challenge_consumed", status: 409, provoke: reserving(func(r *rig, p *protocol.Payload) {
		r.ok(r.alice.send(*p))
		pass(2 * time.Minute)
	})},
	{code: "challenge_mismatch", status: 401, provoke: reserving(func(r *rig, p *protocol.Payload) { p.Request.Agent = r.bob.agent })},
	{code: "challenge_mismatch", status: 401, provoke: reserving(func(_ *rig, p *protocol.Payload) {
		p.Challenge = bytes.Replace(p.Challenge, []byte(`"2000-`), []byte(`"2001-`), 1)
	})},
	{
		code: "challenge_rate_limited", status: 429, config: limited(broker.Limits{ChallengesPerMinute: 2}),
		numbers: protocol.Numbers{MaxPerMinute: 2, RetryAfterSeconds: 60},
		provoke: func(r *rig) reply { return r.bob.challenge(protocol.Redeem, r.store()) },
	},
	{code: "registry_key_inactive", status: 401, provoke: reserving(withBadge)},
	{code: "registry_unavailable", status: 503, config: broker.ServerConfig{Registry: brokenRegistry}, provoke: reserving(withBadge)},
	{code: "self_certified_uuaid_mismatch", status: 401, provoke: reserving(func(r *rig, _ *protocol.Payload) { r.alice.key = r.bob.key })},
	{code: "self_certified_disabled", status: 401, config: broker.ServerConfig{Registry: brokenRegistry, BadgesOnly: true}, provoke: reservingFor(day)},
	{code: "signature_invalid", status: 401, provoke: func(r *rig) reply {
		body := string(r.bob.sign(r.alice.payload(protocol.Reserve, "", r.terms(content, day))))
		return r.alice.post(protocol.Reserve.Path(), []byte(strings.Replace(body, r.bob.key.PublicKey().String(), r.alice.key.PublicKey().String(), 1)))
	}},
}

var limitFaults = []provocation{
	{code: "object_too_large", status: 413, numbers: protocol.Numbers{MaxBytes: 50 << 20}, provoke: reserving(func(_ *rig, p *protocol.Payload) { p.Request.Bytes = 50<<20 + 1 })},
	{code: "object_too_large", status: 413, config: limited(broker.Limits{DailyBytes: 9}), numbers: protocol.Numbers{MaxBytes: 9}, provoke: reservingFor(day)},
	{code: "expiry_out_of_range", status: 400, numbers: ttlWindow, provoke: reservingFor(time.Minute - time.Millisecond)},
	{code: "expiry_out_of_range", status: 400, numbers: ttlWindow, provoke: reservingFor(7*day + time.Millisecond)},
	{code: "expiry_out_of_range", status: 410, numbers: ttlWindow, provoke: reservingFor(-time.Second)},
	{code: "self_certified_ttl_exceeded", status: 400, numbers: protocol.Numbers{MaxTTLMillis: 3 * 86_400_000}, provoke: reservingFor(3*day + time.Millisecond)},
	{
		code: "daily_quota_exceeded", status: 429, config: limited(broker.Limits{DailyBytes: 19}),
		numbers: protocol.Numbers{MaxBytes: 19, MaxObjects: 20, RetryAfterSeconds: 86_400}, provoke: afterOneBlob,
	},
	{
		code: "self_certified_ip_quota_exceeded", status: 429, config: limited(broker.Limits{NetworkObjects: 1}),
		numbers: protocol.Numbers{MaxBytes: 250 << 20, MaxObjects: 1, RetryAfterSeconds: 86_400}, provoke: afterOneBlob,
	},
	{code: "self_certified_pool_full", status: 507, config: limited(broker.Limits{StoreBytes: 38}), provoke: afterOneBlob},
	{code: "store_full", status: 507, config: limited(broker.Limits{StoreBytes: 19, SelfCertifiedPercent: 100}), provoke: afterOneBlob},
}

var sendFaults = []provocation{
	{code: "reservation_not_found", status: 404, provoke: func(r *rig) reply { return r.bob.act(protocol.Finalize, r.upload().Object) }},
	{code: "reservation_not_finalizable", status: 409, provoke: func(r *rig) reply { return r.alice.act(protocol.Finalize, r.store()) }},
	{code: "reservation_expired", status: 410, numbers: protocol.Numbers{MaxAgeMillis: 3_600_000}, provoke: func(r *rig) reply {
		object := r.upload().Object
		pass(time.Hour + time.Millisecond)
		return r.alice.act(protocol.Finalize, object)
	}},
	{code: "upload_not_found", status: 422, provoke: func(r *rig) reply { return r.alice.act(protocol.Finalize, r.reserve().Object) }},
	{code: "upload_integrity_mismatch", status: 422, provoke: func(r *rig) reply { return r.put(r.reserve(), []byte("9876543210")) }},
	{code: "upload_integrity_mismatch", status: 422, provoke: func(r *rig) reply {
		object := r.upload().Object
		require.NoError(r, os.Truncate(r.file(object), 5))
		return r.alice.act(protocol.Finalize, object)
	}},
	{code: "upload_ticket_invalid", status: 403, provoke: func(r *rig) reply {
		reserved := r.reserve()
		pass(15*time.Minute + time.Millisecond)
		return r.put(reserved, content)
	}},
	{code: "upload_ticket_invalid", status: 403, provoke: func(r *rig) reply {
		reserved := r.reserve()
		reserved.Upload.URL = strings.Replace(reserved.Upload.URL, reserved.Object, r.reserve().Object, 1)
		return r.put(reserved, content)
	}},
	{code: "upload_not_accepted", status: 409, provoke: func(r *rig) reply {
		reserved := r.upload()
		r.ok(r.alice.act(protocol.Finalize, reserved.Object))
		return r.put(reserved, content)
	}},
	{code: "content_length_mismatch", status: 411, numbers: protocol.Numbers{ExpectedBytes: 10}, provoke: func(r *rig) reply {
		return r.putFrom(r.reserve(), bytes.NewReader(content), -1)
	}},
	// net/http stops at Content-Length, but a host's middleware may replace the body.
	{code: "upload_too_large", status: 413, numbers: protocol.Numbers{ExpectedBytes: 10}, provoke: func(r *rig) reply {
		return r.putFrom(r.reserve(), bytes.NewReader(bytes.Repeat(content, 2)), len(content))
	}},
	{code: "upload_failed", status: 400, provoke: func(r *rig) reply {
		return r.putFrom(r.reserve(), iotest.ErrReader(io.ErrUnexpectedEOF), len(content))
	}},
}

var fetchFaults = []provocation{
	{code: "not_recipient", status: 403, provoke: func(r *rig) reply { return r.alice.act(protocol.Redeem, r.store()) }},
	{code: "blob_unavailable", status: 409, provoke: func(r *rig) reply { return r.bob.act(protocol.Redeem, r.upload().Object) }},
	{code: "blob_not_found", status: 404, provoke: func(r *rig) reply { return r.bob.act(protocol.Redeem, unknownObject) }},
	{code: "blob_expired", status: 410, provoke: redeemingAfter(func(r *rig, _ string) { r.restartAfter(day + time.Millisecond) })},
	{code: "redeem_limit_reached", status: 410, numbers: protocol.Numbers{MaxRedeems: 20}, provoke: redeemingAfter(func(r *rig, object string) {
		for range 20 {
			r.ok(r.bob.act(protocol.Redeem, object))
		}
	})},
	{code: "stored_blob_missing", status: 422, provoke: redeemingAfter(func(r *rig, object string) { require.NoError(r, os.Remove(r.file(object))) })},
	{code: "stored_blob_missing", status: 404, provoke: func(r *rig) reply {
		redeemed := r.ok(r.bob.act(protocol.Redeem, r.store()))
		require.NoError(r, os.Remove(r.file(redeemed.Blob.ID)))
		return r.get(redeemed.Download.URL)
	}},
	{code: "stored_blob_corrupt", status: 422, provoke: redeemingAfter(func(r *rig, object string) {
		require.NoError(r, os.WriteFile(r.file(object), []byte("9876543210"), 0o600))
	})},
	{code: "download_ticket_invalid", status: 403, provoke: func(r *rig) reply {
		reserved := r.upload()
		r.ok(r.alice.act(protocol.Finalize, reserved.Object))
		return r.serve(httptest.NewRequest(http.MethodGet, reserved.Upload.URL, nil))
	}},
}

func TestEveryCodeIsProvoked(t *testing.T) {
	provoked := map[string]bool{}
	for _, p := range slices.Concat(requestFaults, proofFaults, limitFaults, sendFaults, fetchFaults) {
		provoked[p.code] = true
		t.Run(p.code, func(t *testing.T) {
			withRig(t, p.config, func(r *rig) {
				got := p.provoke(r)
				assert.Equal(r, p.code, got.code())
				assert.Equal(r, p.status, got.status())
				assert.Equal(r, p.numbers, got.Numbers)
				assert.NotEmpty(r, got.Fix)
				assert.NotEmpty(r, got.Error)
				assert.Equal(r, map[string]int64{p.code: 1}, r.server.Stats().Refusals)
				if wait := p.numbers.RetryAfterSeconds; wait > 0 {
					assert.Equal(r, fmt.Sprint(wait), got.Header().Get("Retry-After"))
				}
			})
		})
	}
	assert.Len(t, provoked, 46)
	assert.ElementsMatch(t, slices.Collect(maps.Keys(protocol.Refusals)), slices.Collect(maps.Keys(provoked)))
}

func TestTheManualHasEveryCode(t *testing.T) {
	page, err := os.ReadFile("../../docs/blobs.md")
	require.NoError(t, err)
	for code, refused := range protocol.Refusals {
		assert.True(t, bytes.Contains(page, fmt.Appendf(nil, "| `%s` | %d", code, refused.Status)), code)
	}
}
