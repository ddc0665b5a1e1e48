package envelope_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json/jsontext"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/jcs"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

func mustSeal(tb testing.TB, from *keychain.Identity, draft envelope.Draft) *envelope.Envelope {
	tb.Helper()
	env, err := envelope.Seal(from, draft)
	require.NoError(tb, err)
	return env
}

func delegate(tb testing.TB, principal, to *keychain.Identity, kinds ...string) *delegation.Delegation {
	tb.Helper()
	d, err := delegation.Issue(principal, delegation.Draft{Delegate: to.Peer(), Kinds: kinds})
	require.NoError(tb, err)
	return d
}

// resigned returns an envelope from alice to bob in which old has been replaced
// wherever it first stands, with a signature that fits if there can be one.
func resigned(tb testing.TB, old, replacement string) []byte {
	tb.Helper()
	alice := testkit.Identity(tb, "alice")
	text := string(mustSeal(tb, alice, envelope.Draft{To: testkit.Identity(tb, "bob").Peer(), ID: "one"}).Bytes())
	require.Contains(tb, text, old)
	text = strings.Replace(text, old, replacement, 1)
	doc, err := signed.Parse([]byte(text))
	if err != nil {
		return []byte(text)
	}
	message, _ := doc.Canonical("transportSignature")
	stale := doc.Get("transportSignature").Get("signature").Text()
	return []byte(strings.Replace(text, stale, hex.EncodeToString(alice.Sign(message)), 1))
}

func TestSealIsCanonicalAndRoundTrips(t *testing.T) {
	alice, bob, device := testkit.Identity(t, "alice"), testkit.Identity(t, "bob"), testkit.Identity(t, "device")
	delegated := delegate(t, alice, device, "*", "é\n\"")
	field := rapid.StringN(1, 60, 256).Filter(func(kind string) bool { return kind != delegation.KindInbox })
	rapid.Check(t, func(t *rapid.T) {
		payload, _ := jsontext.AppendQuote(nil, rapid.String().Draw(t, "payload"))
		from, draft := alice, envelope.Draft{To: bob.Peer(), ID: field.Draw(t, "id"), Kind: field.Draw(t, "kind"), Payload: payload}
		if rapid.Bool().Draw(t, "delegated") {
			from, draft.Delegation = device, delegated
		}
		sealed, err := envelope.Seal(from, draft)
		require.NoError(t, err)
		canonical, err := jcs.Transform(sealed.Bytes())
		require.NoError(t, err)
		require.Equal(t, string(canonical), string(sealed.Bytes()))

		opened, err := envelope.Open(sealed.Bytes(), time.Now())
		require.NoError(t, err)
		require.Equal(t, sealed.SHA(), opened.SHA())
		require.Equal(t, sealed.Digest(), opened.Digest())
		require.Equal(t, sealed.CreatedAt(), opened.CreatedAt())
		for _, env := range []*envelope.Envelope{sealed, opened} {
			require.Equal(t, alice.Peer(), env.SenderPeer())
			require.Equal(t, []string{draft.ID, draft.Kind}, []string{env.ID(), env.Kind()})
			decrypted, err := env.Decrypt(bob)
			require.NoError(t, err)
			require.Equal(t, payload, decrypted)
		}
	})
}

func TestSealDefaultsAndPayloads(t *testing.T) {
	alice, bob := testkit.Identity(t, "alice"), testkit.Identity(t, "bob")
	for payload, want := range map[string]string{
		"":                               "{}",
		` {"n":9007199254740993,"n":.5}`: "",
		`{"n":9007199254740993,"n":0.5}`: `{"n":9007199254740993,"n":0.5}`,
		`"\ud800"`:                       `"\ud800"`,
		`{} {}`:                          "",
	} {
		env, err := envelope.Seal(alice, envelope.Draft{To: bob.Peer(), Payload: []byte(payload)})
		if want == "" {
			require.ErrorIs(t, err, refusal.ErrBadPayload)
			continue
		}
		require.NoError(t, err)
		require.Regexp(t, `^env-[0-9a-z]{8,9}-[0-9a-f]{16}$`, env.ID())
		require.Equal(t, envelope.DefaultKind, env.Kind())
		got, err := env.Decrypt(bob)
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
}

func TestSealRefusals(t *testing.T) {
	alice, bob, device := testkit.Identity(t, "alice"), testkit.Identity(t, "bob").Peer(), testkit.Identity(t, "device")
	weak, toAlice := keychain.PublicKey{1}, delegate(t, device, alice, "report", "inbox")
	for code, draft := range map[string]envelope.Draft{
		"bad-recipient":       {},
		"key-uuaid-mismatch":  {To: keychain.Peer{UUAID: bob.UUAID, PublicKey: alice.PublicKey()}},
		"weak-publicKey":      {To: keychain.Peer{UUAID: weak.UUAID(), PublicKey: weak}},
		"bad-field:id":        {To: bob, ID: "\xff"},
		"bad-field:kind":      {To: bob, Kind: strings.Repeat("k", 257)},
		"bad-field:createdAt": {To: bob, CreatedAt: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)},

		"delegation-invalid:signer-not-delegate":      {To: bob, Delegation: delegate(t, alice, device)},
		"delegation-invalid:kind-not-covered":         {To: bob, Delegation: toAlice},
		"delegation-invalid:kind-reserved-capability": {To: bob, Delegation: toAlice, Kind: "inbox"},
		"delegation-invalid:expired":                  {To: bob, Delegation: toAlice, CreatedAt: time.Now().AddDate(1, 0, 0)},
	} {
		_, err := envelope.Seal(alice, draft)
		require.Equal(t, code, refusal.Code(err))
	}
	_, err := envelope.Seal(nil, envelope.Draft{To: bob})
	require.ErrorContains(t, err, "needs an identity")
}

func TestOpenValidlySignedOddities(t *testing.T) {
	nest := func(depth int) string {
		return `{"x":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + ","
	}
	for _, c := range []struct{ old, replacement, code string }{
		{`{`, nest(63), ""},
		{`{`, nest(64), "bad-json"},
		{`{`, `{"x":"\udc00",`, "bad-json"},
		{`{`, "{\"x\":\"\xff\",", "bad-json"},
		{`{`, `{"\u0069d":"two",`, "bad-json"},
		{`{`, `{"x":[{"a":1,"a":1}],`, "bad-json"},
		{`{`, "\ufeff{", "bad-json"},
		{`/2"}`, `/2"}x`, "bad-json"},
		{`{`, `{"x":[{"y":0.5}],`, "bad-canonical"},
		{`{`, `{"x":1e999,`, "bad-canonical"},
		{`{`, `{"x":[-0,1.0,1e21],"😀":0,"\uffff":0,`, ""},
		{`"kind"`, `"\u006bind"`, ""},
		{`{`, `{"delegation":false,`, "delegation-invalid:not-object"},
		{`{`, `{"delegation":{"version":"` + strings.Repeat("v", 100) + `"},`, "delegation-invalid:bad-version:" + strings.Repeat("v", 64)},
		{`envelope/2`, `\u001b` + strings.Repeat("v", 100), "bad-version uuaid-pillar- " + strings.Repeat("v", 50)},
		{`"ct":"`, `"ct":"` + strings.Repeat("A", 5001), ""},
		{`"ct":"`, `"ct":"` + strings.Repeat("a", 5000) + "g", "bad-ct"},
		{`","epk"`, `g","epk"`, "bad-ct"},
		{`"one"`, `"` + strings.Repeat("é", 128) + `"`, ""},
		{`"one"`, `"x` + strings.Repeat("é", 128) + `"`, "bad-field:id"},
		{`"message"`, `""`, "bad-field:kind"},
		{`"recipient":"`, `"recipient":"x`, "bad-recipient"},
		{`"recipient":"uuaid:`, `"recipient":"uuaid:\n`, "bad-recipient"},
		{`"createdAt":"`, `"createdAt":"2026-11-20","x":"`, ""},
		{`"createdAt":"`, `"createdAt":1,"x":"`, "bad-field:createdAt"},
	} {
		_, err := envelope.Open(resigned(t, c.old, c.replacement), time.Now())
		require.Equal(t, c.code, refusal.Code(err), "%.80s", c.replacement)
	}
}

func TestRelayChangesSHAButNotDigest(t *testing.T) {
	sealed := mustSeal(t, testkit.Identity(t, "alice"), envelope.Draft{To: testkit.Identity(t, "bob").Peer()})
	touched := bytes.Replace(sealed.Bytes(), []byte(`"created":`), []byte(`"via": 1, "created":`), 1)
	opened, err := envelope.Open(touched, time.Now())
	require.NoError(t, err)
	require.NotEqual(t, sealed.SHA(), opened.SHA())
	require.Equal(t, sealed.Digest(), opened.Digest())
	require.Equal(t, touched, opened.Bytes())
	require.Equal(t, len(touched), opened.Size())
}

func TestEnvelopeSharesNoMemory(t *testing.T) {
	bob := testkit.Identity(t, "bob")
	data := mustSeal(t, bob, envelope.Draft{To: bob.Peer()}).Bytes()
	env, err := envelope.Open(data, time.Now())
	require.NoError(t, err)
	clear(data)
	clear(env.Bytes())
	_, err = env.Decrypt(bob)
	require.NoError(t, err)
}

func TestDecryptNeedsTheWholeUUAID(t *testing.T) {
	bob := testkit.Identity(t, "bob")
	alias, err := bob.As("pillar", "agent")
	require.NoError(t, err)
	_, err = mustSeal(t, bob, envelope.Draft{To: bob.Peer()}).Decrypt(alias)
	require.ErrorIs(t, err, refusal.ErrWrongRecipient)
}

func TestLogShowsOnlyAddressing(t *testing.T) {
	bob := testkit.Identity(t, "bob")
	var log strings.Builder
	slog.New(slog.NewTextHandler(&log, nil)).Info("", "env", mustSeal(t, bob, envelope.Draft{To: bob.Peer(), ID: "one"}))
	require.Regexp(t, `env.id=one env.kind=message env.sender=\S+ env.recipient=\S+\n$`, log.String())
}

func TestAwkwardValuesAreJudged(t *testing.T) {
	for name, value := range awkwardValues(8 << 10) {
		_, err := envelope.Open(resigned(t, `{`, `{"extra":`+value+`,`), time.Now())
		require.Equal(t, name == "brackets" || name == "underflows", err != nil, name)
	}
}

// FuzzOpen checks that no change to an envelope passes for other signed content.
func FuzzOpen(f *testing.F) {
	now := time.Date(2026, 11, 20, 0, 0, 0, 0, time.UTC)
	alice, bob := testkit.Identity(f, "alice"), testkit.Identity(f, "bob")
	d, err := delegation.Issue(alice, delegation.Draft{Delegate: bob.Peer(), NotBefore: now})
	require.NoError(f, err)
	draft := envelope.Draft{To: bob.Peer(), ID: "one", CreatedAt: now, Payload: []byte("[1]")}
	f.Add(mustSeal(f, alice, draft).Bytes())
	draft.Delegation = d
	f.Add(mustSeal(f, bob, draft).Bytes())

	f.Fuzz(func(t *testing.T, data []byte) {
		env, err := envelope.Open(data, now)
		if err != nil {
			require.NotNil(t, refusal.Lookup(refusal.Code(err)), err)
			return
		}
		require.Equal(t, alice.Peer(), env.SenderPeer())
		payload, err := env.Decrypt(bob)
		require.NoError(t, err)
		require.Equal(t, "[1]", string(payload))
	})
}
