// Package testkit holds what the tests and benchmarks of several packages share.
package testkit

import (
	"crypto/ed25519"
	"crypto/sha256"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/keychain"
)

// Identity returns the same identity for the same name, in every run.
func Identity(tb testing.TB, name string) *keychain.Identity {
	tb.Helper()
	seed := sha256.Sum256([]byte(name))
	id, err := keychain.FromSeed(seed[:])
	require.NoError(tb, err)
	return id
}

// Env returns the variable that names a server which the test needs. Without it
// the test is skipped with howToStart, or fails under CI=true.
func Env(tb testing.TB, name, howToStart string) string {
	tb.Helper()
	value := os.Getenv(name)
	if value == "" && os.Getenv("CI") == "true" {
		tb.Fatalf("%s is not set: %s", name, howToStart)
	}
	if value == "" {
		tb.Skipf("%s is not set: %s", name, howToStart)
	}
	return value
}

// Unit returns the time of one crypto/ed25519 verification of 512 bytes, in which
// the speed targets are stated. Each call measures it anew, for a fifth of a second,
// because a shared machine's speed drifts.
func Unit() time.Duration {
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	public, message := ed25519.PublicKey(private[ed25519.SeedSize:]), make([]byte, 512)

	// The time depends on the signature's bits, so a round is a mean over many.
	const perRound = 100
	signatures := make([][]byte, perRound)
	for i := range signatures {
		message[0] = byte(i)
		signatures[i] = ed25519.Sign(private, message)
	}
	rounds := make([]time.Duration, 40)
	for round := range rounds {
		start := time.Now()
		for i, signature := range signatures {
			message[0] = byte(i)
			if !ed25519.Verify(public, message, signature) {
				panic("testkit: a good signature did not verify")
			}
		}
		rounds[round] = time.Since(start) / perRound
	}
	slices.Sort(rounds)
	return rounds[len(rounds)/2]
}

// ReportUnits adds the time of one iteration, in [Unit]s, to a finished
// benchmark.
func ReportUnits(b *testing.B) {
	b.Helper()
	b.StopTimer()
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(Unit()), "units/op")
}
