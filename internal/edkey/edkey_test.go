package edkey

import (
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/sha512"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"testing"

	"filippo.io/edwards25519"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var secrets = rapid.SliceOfN(rapid.Byte(), 32, 32)

// torsion returns the nth multiple of a point of order 8.
func torsion(t require.TestingT, n int) *edwards25519.Point {
	encoded, _ := hex.DecodeString("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05")
	generator, err := new(edwards25519.Point).SetBytes(encoded)
	require.NoError(t, err)
	point := edwards25519.NewIdentityPoint()
	for range n {
		point.Add(point, generator)
	}
	return point
}

func drawPair(t *rapid.T, label string) (*edwards25519.Scalar, *edwards25519.Point) {
	scalar, _ := edwards25519.NewScalar().SetBytesWithClamping(secrets.Draw(t, label))
	return scalar, new(edwards25519.Point).ScalarBaseMult(scalar)
}

func TestOnlyPrimeOrderIsStrict(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, public := drawPair(t, "key")
		n := rapid.IntRange(0, 7).Draw(t, "torsion")
		require.Nil(t, Strict([32]byte(torsion(t, n).Bytes())))
		require.Equal(t, n == 0, Strict([32]byte(public.Add(public, torsion(t, n)).Bytes())) != nil)
	})
}

// requireVerdict tries a key both as a rare signer and as a frequent one.
func requireVerdict(t *rapid.T, want bool, public, message, signature []byte) {
	key := decode([32]byte(public))
	require.Equal(t, want, key.Verify(message, signature), "without a table")
	require.Equal(t, want, key.Verify(message, signature), "with a table")
}

// A cofactored verifier accepts all eight of these signatures.
func TestVerifyRefusesTorsionInR(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		private, point := drawPair(t, "key")
		public, message := point.Bytes(), rapid.SliceOf(rapid.Byte()).Draw(t, "message")
		nonce, commitment := drawPair(t, "nonce")
		if rapid.Bool().Draw(t, "R has small order") {
			nonce, commitment = edwards25519.NewScalar(), edwards25519.NewIdentityPoint()
		}
		for n := range 8 {
			r := new(edwards25519.Point).Add(commitment, torsion(t, n)).Bytes()
			digest := sha512.Sum512(slices.Concat(r, public, message))
			challenge, _ := edwards25519.NewScalar().SetUniformBytes(digest[:])
			signature := append(r, challenge.MultiplyAdd(challenge, private, nonce).Bytes()...)
			require.Equal(t, n == 0, ed25519.Verify(public, message, signature))
			requireVerdict(t, n == 0, public, message, signature)
		}
	})
}

func TestVerifyAgreesWithStandardLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		private := ed25519.NewKeyFromSeed(secrets.Draw(t, "seed"))
		public, message := private.Public().(ed25519.PublicKey), rapid.SliceOf(rapid.Byte()).Draw(t, "message")
		good := ed25519.Sign(private, message)
		changed := slices.Clone(good)
		changed[rapid.IntRange(0, 63).Draw(t, "index")] ^= rapid.Byte().Draw(t, "bits")
		for _, signature := range [][]byte{good, changed, good[:63], append(good, 0), nil} {
			requireVerdict(t, ed25519.Verify(public, message, signature), public, message, signature)
		}
	})
}

func TestExchangeAgreesWithECDH(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		theirSecret, ourSecret := secrets.Draw(t, "theirs"), secrets.Draw(t, "ours")
		scalar, _ := edwards25519.NewScalar().SetBytesWithClamping(theirSecret)
		key := Strict([32]byte(new(edwards25519.Point).ScalarBaseMult(scalar).Bytes()))
		public, shared := key.Exchange([32]byte(ourSecret))

		theirs, _ := ecdh.X25519().NewPrivateKey(theirSecret)
		ours, _ := ecdh.X25519().NewPrivateKey(ourSecret)
		want, err := theirs.ECDH(ours.PublicKey())
		require.NoError(t, err)
		require.Equal(t, [32]byte(theirs.PublicKey().Bytes()), key.Montgomery())
		require.Equal(t, ours.PublicKey().Bytes(), public[:])
		require.Equal(t, want, shared[:])
	})
}

func TestCacheDropsTheOldestKey(t *testing.T) {
	var key [32]byte
	for i := range CacheSize + 1 {
		binary.LittleEndian.PutUint32(key[:], uint32(i))
		Strict(key)
	}
	require.Equal(t, CacheSize, cache.Len())
	require.False(t, cache.Contains([32]byte{}))
}

func ExampleStrict() {
	public, _, _ := ed25519.GenerateKey(nil)
	neutral := [32]byte{1}
	fmt.Println(Strict([32]byte(public)) != nil, Strict(neutral) != nil)
	// Output: true false
}
