package testkit

import (
	"bytes"
	"crypto/rand"
	"slices"
	"testing"
)

// FixRandom makes crypto/rand return exactly the given bytes until the test
// ends. No test may run in parallel with it.
func FixRandom(tb testing.TB, parts ...[]byte) {
	original := rand.Reader
	rand.Reader = bytes.NewReader(slices.Concat(parts...))
	tb.Cleanup(func() { rand.Reader = original })
}
