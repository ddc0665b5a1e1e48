package vda_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
	"github.com/pillar-go/pillar/vda"
)

// refused stands in a table for [vda.ErrBadProof].
const refused vda.Verdict = "refused"

func judge(t *testing.T, v *vda.Verifier, claim vda.Claim, proof []byte) vda.Verdict {
	t.Helper()
	a, err := v.Attest(t.Context(), claim, proof)
	if err != nil {
		require.ErrorIs(t, err, vda.ErrBadProof)
		return refused
	}
	return a.Verdict()
}

func TestConfirmations(t *testing.T) {
	v := vera(t, vda.VerifierConfig{Issuers: map[string]keychain.PublicKey{"Bank.Example": keyOf(t, "bank")}})
	by := func(name string, claim vda.Claim) []byte { return must(vda.Confirm(testkit.Identity(t, name), claim)) }
	but := func(claim vda.Claim, member, value string) vda.Claim {
		return must(vda.ParseClaim(with(claim, member, value)))
	}
	sent, otherHash := delivery(t), strings.Repeat("11", 32)
	unnamed := but(sent, "reference", "")
	forged := decode(by("bob", sent))
	forged["key"] = keyOf(t, "alice")

	for name, c := range map[string]struct {
		claim vda.Claim
		proof []byte
		want  vda.Verdict
	}{
		"delivered":                 {sent, by("bob", sent), vda.Verified},
		"not confirmed yet":         {sent, nil, vda.Pending},
		"other content arrived":     {sent, by("bob", but(sent, "contentHash", otherHash)), vda.Failed},
		"perhaps another delivery":  {unnamed, by("bob", but(unnamed, "contentHash", otherHash)), refused},
		"another order":             {sent, by("bob", but(sent, "reference", "order-8")), refused},
		"from another sender":       {sent, by("bob", but(sent, "sender", string(keyOf(t, "carol").UUAID()))), refused},
		"confirmed by the sender":   {sent, resign(testkit.Identity(t, "alice"), forged), refused},
		"an attestation":            {sent, saying(t, "bob", sent, vda.Verified).Bytes(), refused},
		"another kind":              {sent, by("bob", wire), refused},
		"settled":                   {wire, by("bank", wire), vda.IssuerAttested},
		"no word from the bank yet": {wire, nil, vda.Pending},
		"another amount":            {wire, by("bank", but(wire, "amount", "1")), vda.Failed},
		"another settlement":        {wire, by("bank", but(wire, "reference", "SEPA-18")), refused},
		"not the bank's key":        {wire, by("alice", wire), refused},
		"an unknown bank":           {but(wire, "issuer", "other"), by("bank", but(wire, "issuer", "other")), vda.InstrumentBlind},
	} {
		assert.Equal(t, c.want, judge(t, v, c.claim, c.proof), name)
	}

	for _, claim := range []vda.Claim{sent, payment} {
		_, err := vda.Confirm(testkit.Identity(t, "alice"), claim)
		require.ErrorIs(t, err, vda.ErrBadClaim)
	}
}

func TestNoInstrumentVerifiesFiat(t *testing.T) {
	assert.Equal(t, "issuer-attested", decode(saying(t, "vera", wire, vda.Verified).Bytes())["verdict"])
}

func TestAnAgentsAckProvesDelivery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := mailboxtest.New(t)
		alice, bob := network.Agent(), network.Agent()
		bob.Handle(mailbox.KindRequest, func(ctx context.Context, m *mailbox.Message) error { return m.Reply(ctx, nil) })
		var ack *mailbox.Message
		must(alice.Ask(t.Context(), bob.Peer(), mailbox.Text("hello"), mailbox.OnAck(func(m *mailbox.Message) { ack = m })))

		claim := vda.MessageDelivery{Sender: alice.Peer().UUAID, Recipient: bob.Peer().UUAID, EnvelopeID: ack.InReplyTo}
		sealed := must(ack.Envelope())
		a := attest(t, vera(t, vda.VerifierConfig{}), claim, must(vda.DiscloseAck(alice.Identity(), claim, sealed)))
		assert.Equal(t, vda.Verified, a.Verdict())
		assert.Equal(t, vda.Hash(sealed.Digest()), a.Evidence())
	})
}

func TestAcks(t *testing.T) {
	v, alice, claim := vera(t, vda.VerifierConfig{}), testkit.Identity(t, "alice"), message(t)
	for name, c := range map[string]struct {
		from, to, kind, payload string
		want                    vda.Verdict
	}{
		"ours":                  {"bob", "alice", "ack", `{"inReplyTo":"env-1"}`, vda.Verified},
		"another member's name": {"bob", "alice", "ack", `{"re":"env-1"}`, vda.Verified},
		"another envelope":      {"bob", "alice", "ack", `{"inReplyTo":"env-2"}`, refused},
		"a passing mention":     {"bob", "alice", "ack", `{"inReplyTo":"env-2","missing":"env-1"}`, refused},
		"no ack":                {"bob", "alice", "message", `{"inReplyTo":"env-1"}`, refused},
		"from a stranger":       {"carol", "alice", "ack", `{"inReplyTo":"env-1"}`, refused},
		"to a stranger":         {"bob", "carol", "ack", `{"inReplyTo":"env-1"}`, refused},
		"no object":             {"bob", "alice", "ack", `"env-1"`, refused},
		"another's ciphertext":  {"bob", "alice", "ack", fmt.Sprintf(`{"inReplyTo":"env-1","_from":%q}`, keyOf(t, "carol").UUAID()), refused},
	} {
		reader := testkit.Identity(t, c.to)
		ack := must(envelope.Seal(testkit.Identity(t, c.from), envelope.Draft{To: reader.Peer(), Kind: c.kind, Payload: []byte(c.payload)}))
		_, err := vda.DiscloseAck(alice, claim, ack)
		assert.Equal(t, c.want == refused, err != nil, name)

		// A sender need not use DiscloseAck, so the verifier checks all of it again.
		proof := object{"version": "pillar-vda-disclosure/1", "ack": decode(ack.Bytes()), "payloadKey": vda.Hash(must(ack.DiscloseKey(reader)))}
		assert.Equal(t, c.want, judge(t, v, claim, canonical(proof)), name)
		proof["payloadKey"] = contentHash
		assert.Equal(t, refused, judge(t, v, claim, canonical(proof)), name)
	}
	assert.Equal(t, vda.Pending, judge(t, v, claim, nil))
}

func FuzzProof(f *testing.F) {
	f.Add(fixture(f, "confirmation"))
	f.Add(fixture(f, "disclosure"))
	v := vera(f, vda.VerifierConfig{})
	genuine := map[vda.Claim]vda.Hash{
		delivery(f): attest(f, v, delivery(f), fixture(f, "confirmation")).Evidence(),
		message(f):  attest(f, v, message(f), fixture(f, "disclosure")).Evidence(),
	}
	f.Fuzz(func(t *testing.T, proof []byte) {
		for claim, evidence := range genuine {
			if a, err := v.Attest(t.Context(), claim, proof); err != nil {
				require.ErrorIs(t, err, vda.ErrBadProof)
			} else if len(proof) > 0 {
				require.Equal(t, evidence, a.Evidence())
			}
		}
	})
}
