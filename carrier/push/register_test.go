package push_test

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/jcs"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// members is a registration as the manual describes it, built without the client.
type members map[string]any

func (r *rig) token(principal, delegate *keychain.Identity, kinds ...string) jsontext.Value {
	token, err := delegation.Issue(principal, delegation.Draft{Delegate: delegate.Peer(), Kinds: kinds, NotAfter: time.Now().Add(time.Minute)})
	require.NoError(r.t, err)
	return token.Bytes()
}

// signed returns a sound registration of bob's with some members replaced.
func (r *rig) signed(changes members, extra ...*keychain.Identity) []byte {
	document := members{
		"version": "pillar-push-registration/1", "action": "register", "relay": r.config.Identity.PublicKey(),
		"platform": "android", "deviceToken": "phone", "uuaids": []keychain.UUAID{r.bob.UUAID()},
		"pollTokens": []any{r.token(r.bob, r.config.Identity, "inbox")},
		"ts":         time.Now().UnixMilli(), "nonce": rand.Text(), "publicKey": r.bob.PublicKey(),
	}
	maps.Copy(document, changes)
	data, err := json.Marshal(document)
	require.NoError(r.t, err)
	message, err := jcs.Transform(data)
	require.NoError(r.t, err)

	var proofs []members
	for _, id := range extra {
		proofs = append(proofs, members{"publicKey": id.PublicKey(), "sig": hex.EncodeToString(id.Sign(message))})
	}
	document["sig"], document["authExtra"] = hex.EncodeToString(r.bob.Sign(message)), proofs
	data, err = json.Marshal(document)
	require.NoError(r.t, err)
	return data
}

// post returns "<status> <code>".
func (r *rig) post(body []byte) string {
	reply := httptest.NewRecorder()
	r.server.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/v1/push/register", bytes.NewReader(body)))
	var refused struct {
		Error string `json:"error"`
	}
	if err := json.Unmarshal(reply.Body.Bytes(), &refused); err != nil {
		return err.Error()
	}
	return strings.TrimSpace(fmt.Sprint(reply.Code, " ", refused.Error))
}

func TestAnUnsoundRegistrationIsRefusedWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).run()
		relay, both := r.config.Identity, []keychain.UUAID{r.bob.UUAID(), r.alice.UUAID()}
		expired := r.token(r.bob, relay, "inbox")
		time.Sleep(2 * time.Minute)
		good := r.token(r.bob, relay, "inbox")
		tokens := func(second jsontext.Value) []byte { return r.signed(members{"pollTokens": []any{good, second}}) }

		for _, test := range []struct {
			want string
			body []byte
		}{
			{"400 bad-json", []byte("{")},
			{"413 body-too-large", make([]byte, 129<<10)},
			{"400 bad-registration:not-object", []byte("[]")},
			{"400 bad-registration:version", r.signed(members{"version": "2"})},
			{"400 bad-registration:action", r.signed(members{"action": "unregister"})},
			{"400 bad-registration:uuaids", r.signed(members{"uuaids": []int{1}})},
			{"400 bad-registration:uuaids", r.signed(members{"uuaids": []string{"bob"}})},
			{"400 bad-registration:uuaids", r.signed(members{"uuaids": nil})},
			{"400 bad-registration:deviceToken", r.signed(members{"deviceToken": "two\nlines"})},
			{"400 bad-registration:deviceToken", r.signed(members{"deviceToken": strings.Repeat("a", 4097)})},
			{"400 bad-registration:nonce", r.signed(members{"nonce": nil})},
			{"400 bad-registration:publicKey", r.signed(members{"publicKey": "zz"})},
			{"400 too-many-uuaids", r.signed(members{"uuaids": slices.Repeat(both[:1], 51)})},
			{"400 platform-unsupported", r.signed(members{"platform": "ios"})},
			{"401 wrong-relay", r.signed(members{"relay": r.alice.PublicKey()})},
			{"401 clock-skew", r.signed(members{"ts": time.Now().Add(5*time.Minute + time.Millisecond).UnixMilli()})},
			{"401 clock-skew", r.signed(members{"ts": time.Now().Add(-6 * time.Minute).UnixMilli()})},
			{"401 bad-signature", bytes.Replace(r.signed(nil), []byte(`"phone"`), []byte(`"other"`), 1)},
			{"401 bad-signature", r.signed(members{"publicKey": r.alice.PublicKey()})},
			{"401 uuaid-not-proven", r.signed(members{"uuaids": both})},
			{"401 uuaid-not-proven", r.signed(members{"uuaids": both}, relay)},
			{"400 polltoken-invalid:expired", tokens(expired)},
			{"400 polltoken-invalid:not-object", tokens(jsontext.Value("7"))},
			{"400 polltoken-invalid:bad-signature", tokens(bytes.Replace(good, []byte("del-"), []byte("xxx-"), 1))},
			{"400 polltoken-invalid:too-large", tokens(r.token(r.bob, relay, strings.Repeat("k", 8192)))},
			{"400 polltoken-invalid:delegate-not-relay", tokens(r.token(r.bob, r.alice, "inbox"))},
			{"400 polltoken-invalid:not-inbox-only", tokens(r.token(r.bob, relay, "*"))},
			{"400 polltoken-invalid:principal-not-registered", tokens(r.token(r.alice, relay, "inbox"))},
		} {
			assert.Equal(t, test.want, r.post(test.body))
		}
		stats := r.server.Stats()
		assert.Zero(t, stats.Registrations)
		assert.EqualValues(t, 7, stats.Refusals["polltoken-invalid"])

		sound := r.signed(members{"uuaids": both, "addedLater": true}, r.alice)
		assert.Equal(t, "200", r.post(sound))
		assert.EqualValues(t, 2, r.server.Stats().Registrations)
		assert.EqualValues(t, 2, r.openPolls(), "only bob has a poll token")
		assert.Equal(t, "409 registration-replayed", r.post(sound))
	})
}

func TestRegistrationIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(config *push.ServerConfig) {
			config.Limits = push.Limits{Identities: 3, DevicesPerIdentity: 2, RequestsPerNetwork: 5, NewIdentitiesPerNetwork: 4}
		}).run()
		register := func(device string, extra int) error {
			registration := r.registration(device)
			for i := range extra {
				registration.Extra = append(registration.Extra, testkit.Identity(t, fmt.Sprint(i)))
			}
			_, err := r.client.Register(t.Context(), registration)
			synctest.Wait()
			return err
		}
		require.ErrorIs(t, register("first", 50), push.ErrTooManyUUAIDs)
		require.ErrorContains(t, register("first", 4), "share of new identities")
		require.ErrorIs(t, register("first", 3), push.ErrFull)
		require.Zero(t, r.server.Stats().Registrations)
		require.NoError(t, register("first", 2), "refused requests have spent none of the day's budget")
		require.NoError(t, register("second", 0))
		require.NoError(t, register("third", 0))
		require.ErrorIs(t, register("fourth", 0), refusal.ErrRateLimited)

		r.send()
		assert.ElementsMatch(t, []string{"second 1", "third 1"}, r.after(0))
	})
}

func TestFiftyIdentitiesFitInOneRegistration(t *testing.T) {
	r := newRig(t)
	registration := r.registration(strings.Repeat("a", 4096))
	for i := range 49 {
		registration.Extra = append(registration.Extra, testkit.Identity(t, fmt.Sprint(i)))
	}
	receipt, err := r.client.Register(t.Context(), registration)
	require.NoError(t, err)
	assert.Len(t, receipt.Watched, 50)
}

func FuzzRegistration(f *testing.F) {
	r := newRig(f, func(config *push.ServerConfig) { config.Limits = push.FleetLimits() })
	f.Add(r.signed(nil, r.alice))
	f.Fuzz(func(t *testing.T, body []byte) { require.Regexp(t, `^(200$|4\d\d \S)`, r.post(body)) })
}
