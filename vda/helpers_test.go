package vda_test

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/jcs"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/vda"
)

var (
	content     = []byte("the deliverable")
	contentHash = vda.Hash(sha256.Sum256(content))
	worstToBest = []vda.Verdict{vda.Failed, vda.Unsupported, vda.InstrumentBlind, vda.Pending, vda.IssuerAttested, vda.Verified}

	payment = vda.Transfer{
		Network: "eip155:8453", Transaction: "0x" + strings.Repeat("ab", 32), Amount: escrow.NewAmount(1000),
		From: "0x" + strings.Repeat("c1", 20), To: "0x" + strings.Repeat("d2", 20), Asset: "0x" + strings.Repeat("e3", 20),
	}
	media = vda.MediaAvailability{URL: "https://media.example/a%20b/~c?x=1&y=%C3%A9", ContentHash: contentHash}
	wire  = vda.FiatSettlement{
		Issuer: "bank.example", Reference: "SEPA-17", Payer: "Café Alice", Payee: "Bob", Currency: "EUR", Amount: escrow.NewAmount(1250),
	}
)

func delivery(tb testing.TB) vda.DataDelivery {
	return vda.DataDelivery{
		Sender: testkit.Identity(tb, "alice").UUAID(), Recipient: testkit.Identity(tb, "bob").UUAID(),
		ContentHash: contentHash, Reference: "order-7",
	}
}

func message(tb testing.TB) vda.MessageDelivery {
	return vda.MessageDelivery{Sender: delivery(tb).Sender, Recipient: delivery(tb).Recipient, EnvelopeID: "env-1"}
}

func oneOfEachKind(tb testing.TB) []vda.Claim {
	return []vda.Claim{payment, delivery(tb), message(tb), media, wire}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func keyOf(tb testing.TB, name string) keychain.PublicKey {
	return testkit.Identity(tb, name).PublicKey()
}

// listing returns a directory in which each verifier has the key of its own name.
func listing(tb testing.TB, names ...string) *vda.Directory {
	records := make([]vda.Record, len(names))
	for i, name := range names {
		records[i] = vda.Record{Action: vda.Add, Verifier: name, Key: keyOf(tb, name)}
	}
	return must(new(vda.Directory).Append(records...))
}

// vera returns the verifier of that name.
func vera(tb testing.TB, cfg vda.VerifierConfig) *vda.Verifier {
	cfg.Identity = testkit.Identity(tb, "vera")
	return must(vda.NewVerifier(cfg))
}

// attest observes claim, and returns the attestation as a reader of its bytes sees it.
func attest(tb testing.TB, v *vda.Verifier, claim vda.Claim, proof []byte) *vda.Attestation {
	tb.Helper()
	made, err := v.Attest(tb.Context(), claim, proof)
	require.NoError(tb, err)
	opened, err := listing(tb, "vera").OpenAttestation(made.Bytes())
	require.NoError(tb, err)
	require.Equal(tb, made, opened)
	return opened
}

// saying returns an attestation by the named key, from an instrument that always
// finds verdict.
func saying(tb testing.TB, name string, claim vda.Claim, verdict vda.Verdict) *vda.Attestation {
	instrument := func(context.Context, vda.Claim, []byte) (vda.Observation, error) {
		return vda.Observation{Verdict: verdict, Reason: "seen by a test", Evidence: contentHash}, nil
	}
	v := must(vda.NewVerifier(vda.VerifierConfig{
		Identity: testkit.Identity(tb, name), Instruments: map[vda.Kind]vda.Instrument{claim.Kind(): instrument},
	}))
	return must(v.Attest(tb.Context(), claim, nil))
}

// object is a document that a test takes apart.
type object = map[string]any

func decode(data []byte) (o object) {
	err := json.Unmarshal(data, &o)
	return must(o, err)
}

func canonical(value any) []byte { return must(jcs.Transform(must(json.Marshal(value)))) }

func rehash(o object) {
	signature := o["signature"]
	delete(o, "id")
	delete(o, "signature")
	o["id"], o["signature"] = vda.Hash(sha256.Sum256(canonical(o))), signature
}

// resign follows docs/attestations.md, without the package's own code.
func resign(signer *keychain.Identity, o object) []byte {
	rehash(o)
	delete(o, "signature")
	o["signature"] = hex.EncodeToString(signer.Sign(canonical(o)))
	return canonical(o)
}
