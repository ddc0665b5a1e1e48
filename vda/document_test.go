package vda_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/vda"
)

// change alters one member of o, at any depth.
func change(t *rapid.T, o object) {
	name := rapid.SampledFrom(slices.Sorted(maps.Keys(o))).Draw(t, "member")
	switch rapid.IntRange(0, 5).Draw(t, "how") {
	case 0:
		delete(o, name)
		return
	case 1:
		o[strings.ToUpper(name)] = o[name]
		return
	}
	switch value := o[name].(type) {
	case object:
		change(t, value)
	case []any:
		if i := rapid.IntRange(0, len(value)-1).Draw(t, "part"); rapid.Bool().Draw(t, "drop") {
			o[name] = slices.Delete(value, i, i+1)
		} else {
			change(t, value[i].(object))
		}
	case string:
		runes := []rune(value)
		i := rapid.IntRange(0, len(runes)-1).Draw(t, "at")
		runes[i] = rapid.RuneFrom([]rune("0123456789abcdef")).Filter(func(r rune) bool { return r != runes[i] }).Draw(t, "to")
		o[name] = string(runes)
	}
}

func TestChangingAnySignedMemberFails(t *testing.T) {
	keys := listing(t, "vera", "victor")
	var parts []*vda.Attestation
	var documents []vda.Document
	for _, claim := range oneOfEachKind(t) {
		a := saying(t, "victor", claim, vda.Pending)
		parts, documents = append(parts, a), append(documents, a)
	}
	documents = append(documents, must(vera(t, vda.VerifierConfig{}).Compose("order-7", parts...)))

	for _, document := range documents {
		_, err := keys.Open(canonical(decode(document.Bytes())))
		require.NoError(t, err, "taking it apart is no change")
		rapid.Check(t, func(t *rapid.T) {
			o := decode(document.Bytes())
			change(t, o)
			if o["id"] == document.ID().String() && rapid.Bool().Draw(t, "mend the id") {
				rehash(o)
			}
			_, err := keys.Open(canonical(o))
			if version, _ := o["version"].(string); version == decode(document.Bytes())["version"] {
				require.ErrorIs(t, err, vda.ErrAltered)
			} else {
				require.ErrorIs(t, err, vda.ErrBadDocument)
			}
		})
	}
}

func TestAddingAnAttestationNeverImprovesAComposite(t *testing.T) {
	keys, composer := listing(t, "vera", "victor"), vera(t, vda.VerifierConfig{})
	var pool []*vda.Attestation
	for _, claim := range oneOfEachKind(t) {
		for _, verdict := range worstToBest {
			pool = append(pool, saying(t, "victor", claim, verdict))
		}
	}
	rank := func(parts []*vda.Attestation) int {
		return slices.Index(worstToBest, must(keys.Open(must(composer.Compose("order-7", parts...)).Bytes())).Verdict())
	}
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOfN(rapid.SampledFrom(pool), 1, 4).Draw(t, "parts")
		added := rapid.SampledFrom(pool).Draw(t, "added")
		require.Equal(t, min(rank(parts), slices.Index(worstToBest, added.Verdict())), rank(append(parts, added)))
	})
}

func TestCompositeNeedsGoodParts(t *testing.T) {
	composer, part := vera(t, vda.VerifierConfig{}), saying(t, "victor", payment, vda.Failed)
	composite := must(composer.Compose(" order-7 ", part, part))
	assert.Equal(t, "order-7", composite.Subject())
	assert.Len(t, composite.Attestations(), 1)

	for _, listed := range []string{"vera", "victor"} {
		_, err := listing(t, listed).Open(composite.Bytes())
		require.ErrorIs(t, err, vda.ErrUnknownVerifier)
		_, err = listing(t, listed).Report(composite)
		require.ErrorIs(t, err, vda.ErrUnknownVerifier)
	}
	_, err := composer.Compose("order-7")
	require.ErrorIs(t, err, vda.ErrBadDocument)
	_, err = composer.Compose("", part)
	require.ErrorIs(t, err, vda.ErrBadDocument)

	// Not even the composer can improve a part, empty the list, or nest a composite.
	improved := decode(part.Bytes())
	improved["verdict"] = "verified"
	for refused, lists := range map[error][][]any{
		vda.ErrAltered:     {{improved}},
		vda.ErrBadDocument: {{}, {decode(composite.Bytes())}, slices.Repeat([]any{decode(part.Bytes())}, 1001)},
	} {
		for _, parts := range lists {
			o := decode(composite.Bytes())
			o["attestations"] = parts
			_, err = listing(t, "vera", "victor").Open(resign(testkit.Identity(t, "vera"), o))
			require.ErrorIs(t, err, refused)
		}
	}
}

func TestSignedOddities(t *testing.T) {
	for _, c := range []struct {
		name    string
		claim   vda.Claim
		edit    func(o, claim object)
		verdict vda.Verdict
		code    string
	}{
		{"nothing", payment, func(_, _ object) {}, vda.Verified, ""},
		{"unknown verdict", payment, func(o, _ object) { o["verdict"] = "very-verified" }, vda.Unsupported, ""},
		{"no verdict", payment, func(o, _ object) { delete(o, "verdict") }, vda.Unsupported, ""},
		{"unknown kind", payment, func(_, c object) { c["kind"] = "teleport" }, vda.Unsupported, ""},
		{"unknown kind that failed", payment, func(o, c object) { c["kind"], o["verdict"] = "teleport", "failed" }, vda.Failed, ""},
		{"verified fiat", wire, func(o, _ object) { o["verdict"] = "verified" }, vda.IssuerAttested, ""},
		{"claim with a rider", payment, func(_, c object) { c["unless"] = "it rains" }, "", "vda-bad-claim"},
		{"claim in another spelling", payment, func(_, c object) { c["amount"] = "01000" }, "", "vda-bad-claim"},
		{"no claim", payment, func(o, _ object) { delete(o, "claim") }, "", "vda-bad-claim"},
		{"unknown member", payment, func(o, _ object) { o["expires"] = "soon" }, "", "vda-bad-document"},
		{"no time", payment, func(o, _ object) { o["signedAt"] = "today" }, "", "vda-bad-document"},
		{"newer version", payment, func(o, _ object) { o["version"] = "pillar-vda-attestation/2" }, "", "vda-bad-document"},
		{"too large", payment, func(o, _ object) { o["reason"] = strings.Repeat("x", 16<<10) }, "", "vda-bad-document"},
		{"another's key", payment, func(o, _ object) { o["key"] = keyOf(t, "victor") }, "", "vda-altered"},
	} {
		t.Run(c.name, func(t *testing.T) {
			o := decode(saying(t, "vera", c.claim, vda.Verified).Bytes())
			c.edit(o, o["claim"].(object))
			keys := listing(t, "vera", "victor")
			document, err := keys.Open(resign(testkit.Identity(t, "vera"), o))
			require.Equal(t, c.code, refusal.Code(err))
			if err == nil {
				assert.Equal(t, c.verdict, document.Verdict())
				assert.Equal(t, c.verdict, must(keys.Report(document)).Verdict)
			}
		})
	}
}

func TestReasonStaysText(t *testing.T) {
	o := decode(saying(t, "vera", payment, vda.Failed).Bytes())
	o["reason"] = "x\nverified\x1b[1A" + strings.Repeat("y", 600)
	reason := must(listing(t, "vera").OpenAttestation(resign(testkit.Identity(t, "vera"), o))).Reason()
	assert.Equal(t, "x verified [1A"+strings.Repeat("y", 498), reason)
}

func TestDocumentSurvivesReformatting(t *testing.T) {
	a := saying(t, "vera", media, vda.Verified)
	pretty := bytes.ReplaceAll(must(json.MarshalIndent(decode(a.Bytes()), "", "\t")), []byte("\n"), []byte("\r\n"))
	opened := must(listing(t, "vera").Open(pretty))
	assert.Equal(t, a.ID(), opened.ID())
	clear(pretty)
	assert.Equal(t, a.ID(), must(listing(t, "vera").Open(opened.Bytes())).ID(), "it keeps a copy")
}

func TestOpenRefusesOtherData(t *testing.T) {
	twice := bytes.Replace(saying(t, "vera", payment, vda.Failed).Bytes(), []byte("{"), []byte(`{"verdict":"verified",`), 1)
	confirmation := must(vda.Confirm(testkit.Identity(t, "vera"), wire))
	for _, data := range [][]byte{nil, []byte("null"), []byte("{}"), twice, confirmation, make([]byte, vda.MaxDocumentSize+1)} {
		document, err := listing(t, "vera").Open(data)
		require.ErrorIs(t, err, vda.ErrBadDocument)
		require.True(t, document == nil)
	}
}

func FuzzOpen(f *testing.F) {
	keys, signedByVera := listing(f, "vera"), map[vda.Hash]bool{}
	for _, name := range documentFiles {
		f.Add(fixture(f, name))
		signedByVera[must(keys.Open(fixture(f, name))).ID()] = true
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if document, err := keys.Open(data); err == nil {
			require.True(t, signedByVera[document.ID()])
		} else {
			require.NotEmpty(t, refusal.Code(err))
		}
	})
}
