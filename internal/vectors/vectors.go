// Package vectors gives tests the answers of upstream Pillar 2.2.0, which are in
// testdata with a description of their format.
//
// Set PILLAR_VECTORS to the absolute path of a folder to run another set.
package vectors

import (
	"embed"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io/fs"
	"os"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

//go:embed testdata/*.json
var embedded embed.FS

// Case is what all cases have in common. Embed it in the type of a file's cases.
type Case struct {
	Name   string `json:"name"`
	Op     string `json:"op"`
	Oddity bool   `json:"oddity"`
	OK     bool   `json:"ok"`
	Reason string `json:"reason"`
	Throws bool   `json:"throws"`
}

// Hex is bytes that a vector writes in hex.
type Hex []byte

// UnmarshalText decodes the hex.
func (h *Hex) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(nil, text)
	return err
}

// Load returns the cases of one file, and the time at which they hold.
func Load[T any](tb testing.TB, name string) (cases []T, now time.Time) {
	tb.Helper()
	folder, err := fs.Sub(embedded, "testdata")
	require.NoError(tb, err)
	if dir := os.Getenv("PILLAR_VECTORS"); dir != "" {
		folder = os.DirFS(dir)
	}
	data, err := fs.ReadFile(folder, name)
	require.NoError(tb, err)

	var file struct {
		Now   time.Time `json:"now"`
		Cases []T       `json:"cases"`
	}
	require.NoError(tb, json.Unmarshal(data, &file, jsontext.AllowInvalidUTF8(true)))
	require.NotEmpty(tb, file.Cases)
	return file.Cases, file.Now
}

// Oddities are inputs that upstream accepts though they look wrong. Those that
// neither list names may go either way.
var (
	acceptedOddities = []string{
		"sender-registry-namespace", "sender-other-self-certifying-namespace", "case-variant-signed-field",
		"case-variant-in-signature-block", "proto-key-signed", "signature-created-changed",
		"ct-resigned-by-another-sender", "payload-float", "payload-lone-surrogate",
		"principal-registry-namespace", "envelope-created-before-window", "time-date-only", "expires-date-only",
	}
	refusedOddities = []string{
		"five-segment-sender", "sender-no-scheme", "recipient-missing", "created-at-not-a-time", "duplicate-*",
		"envelope-kind-array-under-wildcard", "tier-constructor", "budgets-null-and-string", "budget-negative",
		"subject-missing", "sig-trailing-text", "tag-cut-to-4-bytes", "signed-by-another-key-unchecked",
		"broker-ftp-localhost",
	}
)

// Named reports whether the case's name matches one of the glob patterns.
func (c Case) Named(patterns ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, c.Name)
		return matched
	})
}

// MustAccept reports whether a case that upstream accepts has to be accepted.
// A mutant need not be, since upstream may have let it pass by a coercion.
func (c Case) MustAccept() bool { return !c.Oddity && !c.mutant() || c.Named(acceptedOddities...) }

func (c Case) mutant() bool { return c.Named("mutant-*", "envelope-mutant-*") }

// MustRefuse reports whether a case that upstream accepts has to be refused.
func (c Case) MustRefuse() bool { return c.Oddity && c.Named(refusedOddities...) }

// AnyRefusal reports whether upstream's code for a refused case is an accident
// of JavaScript, so that any other is right too.
func (c Case) AnyRefusal() bool {
	return c.Throws || c.Reason == "verify-threw" || c.mutant() || c.Named("duplicate-*")
}

// Judge fails the test unless code, which is "" for acceptance, is a right
// verdict on the case. It reports whether the case was accepted.
func (c Case) Judge(tb testing.TB, code string) bool {
	tb.Helper()
	switch {
	case c.OK && c.MustAccept():
		require.Empty(tb, code, "must be accepted")
	case c.MustRefuse(), !c.OK && c.AnyRefusal():
		require.NotEmpty(tb, code, "must be refused")
	case !c.OK:
		require.Equal(tb, c.Reason, code)
	}
	return code == ""
}
