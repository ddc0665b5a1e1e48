package vda_test

import (
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/vda"
)

var update = flag.Bool("update", false, "write the golden files again")

var documentFiles = []string{"transfer", "data-delivery", "message-delivery", "media-availability", "fiat-settlement", "composite"}

func fixturePath(name string) string { return filepath.Join("testdata", name+".json") }

func fixture(tb testing.TB, name string) []byte {
	data, err := os.ReadFile(fixturePath(name))
	require.NoError(tb, err)
	return data
}

func golden(t *testing.T, name string, data []byte) {
	t.Helper()
	text := strings.TrimSpace(string(data)) + "\n"
	if *update {
		require.NoError(t, os.WriteFile(fixturePath(name), []byte(text), 0o644))
	}
	assert.Equal(t, string(fixture(t, name)), text)
}

// cannedServer answers every request with the content, without a socket.
type cannedServer struct{}

func (cannedServer) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(string(content)))}, nil
}

// Signatures are deterministic and the clock is made up, so the bytes never vary.
func TestGoldenFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, 1, 5, 12, 0, 0, 0, time.UTC)))
		keys := must(listing(t, "vera", "victor").Append(
			vda.Record{Action: vda.Rotate, Verifier: "victor", Key: keyOf(t, "victor-2")},
			vda.Record{Action: vda.Revoke, Verifier: "victor", Key: keyOf(t, "victor")},
		))
		golden(t, "directory", keys.Bytes())

		proofs := map[vda.Kind][]byte{
			vda.KindDataDelivery:    must(vda.Confirm(testkit.Identity(t, "bob"), delivery(t))),
			vda.KindFiatSettlement:  must(vda.Confirm(testkit.Identity(t, "bank"), wire)),
			vda.KindMessageDelivery: fixture(t, "disclosure"), // Encrypted, so it cannot be made again.
		}
		golden(t, "confirmation", proofs[vda.KindDataDelivery])

		v := vera(t, vda.VerifierConfig{
			Rails:      []escrow.Observer{railShowing(payment)},
			Issuers:    map[string]keychain.PublicKey{wire.Issuer: keyOf(t, "bank")},
			HTTPClient: &http.Client{Transport: cannedServer{}},
		})
		var parts []*vda.Attestation
		for _, claim := range oneOfEachKind(t) {
			a := attest(t, v, claim, proofs[claim.Kind()])
			golden(t, string(claim.Kind()), a.Bytes())
			parts = append(parts, a)
		}
		composite := must(v.Compose("order-7", parts[:2]...))
		golden(t, "composite", composite.Bytes())
		golden(t, "a2a", must(json.MarshalIndent(vda.ToA2A(parts[0]), "", "  ")))
		golden(t, "report", must(json.MarshalIndent(must(keys.Report(composite)), "", "  ")))
	})
}

func TestGoldenFilesFollowTheDocumentedFormat(t *testing.T) {
	keys := must(vda.ParseDirectory(fixture(t, "directory")))
	assert.Equal(t, escrow.HashOf(canonical(decode(fixture(t, "directory"))["records"])), keys.ID())

	for _, name := range documentFiles {
		data := fixture(t, name)
		assert.Equal(t, canonical(decode(data)), resign(testkit.Identity(t, "vera"), decode(data)))

		document, want := must(keys.Open(data)), vda.Verified
		if name == "fiat-settlement" {
			want = vda.IssuerAttested
		}
		assert.Equal(t, want, document.Verdict())
		if a, ok := document.(*vda.Attestation); ok {
			assert.Contains(t, oneOfEachKind(t), a.Claim())
			assert.Equal(t, escrow.HashOf(canonical(decode(data)["claim"])), a.ClaimID())
		}
	}
}
