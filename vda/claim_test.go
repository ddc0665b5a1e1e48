package vda_test

import (
	"crypto/sha256"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/vda"
)

// with returns claim's JSON with one member set, or taken out for nil.
func with(claim vda.Claim, name string, value any) []byte {
	o := decode(must(vda.MarshalClaim(claim)))
	if o[name] = value; value == nil {
		delete(o, name)
	}
	return canonical(o)
}

var tip = vda.Transfer{Network: "ledger:abc", Transaction: "7", From: "alice", To: "bob", Asset: "gon", Amount: escrow.NewAmount(5)}

func TestSpellingsOfOneClaimHaveOneID(t *testing.T) {
	for _, c := range []struct {
		claim  vda.Claim
		member string
		value  any
	}{
		{payment, "kind", " Transfer "},
		{payment, "network", "EIP155:08453"},
		{payment, "transaction", strings.ToUpper(payment.Transaction) + ":3"},
		{payment, "from", " " + payment.From[2:]},
		{payment, "asset", strings.ToUpper(payment.Asset)},
		{payment, "amount", 1000},
		{payment, "amount", " 001000"},
		{payment, "note", object{"unknown": 1.5}},
		{tip, "network", "Ledger:ABC"},
		{tip, "transaction", "007"},
		{tip, "to", "Bob"},
		{tip, "asset", "Gons"},
		{delivery(t), "contentHash", "sha256:" + strings.ToUpper(contentHash.String())},
		{delivery(t), "reference", "order-7\r\n"},
		{message(t), "sender", " " + message(t).Sender},
		{media, "url", "HTTPS://Media.Example:443/x/../a b/%7ec?x=1&y=é#top"},
		{wire, "payer", "Cafe\u0301 Alice"},
		{wire, "payer", "Café\u00a0Alice"},
		{wire, "currency", "eur"},
		{wire, "issuer", "Bank.Example"},
	} {
		parsed, err := vda.ParseClaim(with(c.claim, c.member, c.value))
		require.NoError(t, err, c.value)
		assert.Equal(t, c.claim, parsed)
		assert.Equal(t, must(vda.ClaimID(c.claim)), must(vda.ClaimID(parsed)))
	}

	shouted := strings.NewReplacer(`"kind"`, `"Kind"`, `"reference"`, `"REFERENCE"`, `"contentHash"`, `"content_hash"`)
	assert.Equal(t, delivery(t), must(vda.ParseClaim([]byte(shouted.Replace(string(must(vda.MarshalClaim(delivery(t)))))))))
}

func TestDifferentClaimsHaveDifferentIDs(t *testing.T) {
	solana := vda.Transfer{Network: "solana:Abc", Transaction: "Tx", From: "Aa", To: "Bb", Asset: "Mint", Amount: tip.Amount}
	for _, c := range []struct {
		claim         vda.Claim
		member, value string
	}{
		{solana, "to", "bb"},
		{solana, "network", "solana:abc"},
		{payment, "asset", "native"},
		{delivery(t), "reference", ""},
		{media, "url", "https://media.example/a%20b%2F~c?x=1&y=%C3%A9"},
		{media, "url", "https://media.example/A%20b/~c?x=1&y=%C3%A9"},
		{media, "url", "https://media.example:80/a%20b/~c?x=1&y=%C3%A9"},
	} {
		other := must(vda.ParseClaim(with(c.claim, c.member, c.value)))
		assert.NotEqual(t, must(vda.ClaimID(c.claim)), must(vda.ClaimID(other)), c.value)
	}
}

func TestBadClaimNamesItsField(t *testing.T) {
	for _, c := range []struct {
		claim  vda.Claim
		member string
		value  any
	}{
		{payment, "kind", nil},
		{payment, "kind", 3},
		{payment, "network", "eip155:base"},
		{payment, "transaction", "0x12"},
		{payment, "to", nil},
		{payment, "asset", "USDC"},
		{payment, "amount", "1,000"},
		{payment, "amount", 10.5},
		{payment, "amount", "-1"},
		{payment, "amount", "0"},
		{payment, "amount", strings.Repeat("9", 79)},
		{tip, "transaction", "seven"},
		{delivery(t), "recipient", "bob"},
		{delivery(t), "contentHash", "abc"},
		{delivery(t), "contentHash", nil},
		{delivery(t), "reference", "a\x1b[2Jb"},
		{delivery(t), "reference", strings.Repeat("x", 257)},
		{message(t), "envelopeId", string(message(t).Recipient)},
		{media, "url", "file:///etc/hosts"},
		{media, "url", "https://user:secret@media.example/"},
		{media, "url", "https://bücher.example/"},
		{media, "url", "https://media.example/" + strings.Repeat("é", 400)},
		{wire, "currency", "€"},
		{wire, "payee", []int{1}},
	} {
		_, err := vda.ParseClaim(with(c.claim, c.member, c.value))
		require.ErrorIs(t, err, vda.ErrBadClaim, c.value)
		assert.ErrorContains(t, err, "("+c.member)
	}

	_, err := vda.ParseClaim(with(payment, "kind", "teleport"))
	require.ErrorIs(t, err, vda.ErrUnknownKind)
	for _, data := range [][]byte{nil, []byte("[]"), with(payment, "Amount", "1"), with(payment, "note", strings.Repeat("x", 64<<10))} {
		_, err = vda.ParseClaim(data)
		require.ErrorIs(t, err, vda.ErrBadClaim)
	}
	_, err = vda.ClaimID(nil)
	require.ErrorIs(t, err, vda.ErrBadClaim)
}

// requireStable checks what signing relies on: a normal form reads back as itself.
func requireStable(t require.TestingT, claim vda.Claim) {
	data, err := vda.MarshalClaim(claim)
	require.NoError(t, err)
	again, err := vda.ParseClaim(data)
	require.NoError(t, err)
	require.Equal(t, claim, again)
	require.Equal(t, vda.Hash(sha256.Sum256(data)), must(vda.ClaimID(claim)))
}

func TestNormalFormIsStable(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"/", "//", ".", "..", "%2e", "%2F", "%", "%25", "41", "?", "#", " ", "é", "\u0301", "\u2000", "+", "[", "*", ":", "@", "\\", "İ"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 0, 10).Draw(t, "text"), "")
		settlement := wire
		settlement.Issuer, settlement.Payer = "I"+text, text+"a"
		for _, claim := range []vda.Claim{settlement, vda.MediaAvailability{URL: "https://media.example/" + text, ContentHash: contentHash}} {
			normal, err := vda.Normalise(claim)
			require.NoError(t, err)
			requireStable(t, normal)
		}
	})
}

func FuzzParseClaim(f *testing.F) {
	for _, claim := range append(oneOfEachKind(f), tip) {
		f.Add(must(vda.MarshalClaim(claim)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if claim, err := vda.ParseClaim(data); err == nil {
			requireStable(t, claim)
		}
	})
}

func FuzzURL(f *testing.F) {
	f.Add(media.URL)
	f.Add("HTTP://[::A]:80//a/./%2e%2E/b?%zz#c")
	f.Fuzz(func(t *testing.T, url string) {
		if claim, err := vda.Normalise(vda.MediaAvailability{URL: url, ContentHash: contentHash}); err == nil {
			requireStable(t, claim)
		}
	})
}
