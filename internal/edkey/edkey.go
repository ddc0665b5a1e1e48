// Package edkey decides whether an Ed25519 public key is strict, and keeps
// what is costly to derive from one in bounded caches.
package edkey

import (
	"bytes"
	"sync/atomic"

	"filippo.io/edwards25519"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/oasisprotocol/curve25519-voi/primitives/ed25519"
	tables "github.com/oasisprotocol/curve25519-voi/primitives/ed25519/extra/cache"
)

// CacheSize is how many keys are remembered. They take about 8 MiB.
const CacheSize = 32768

var cache, _ = lru.New[[32]byte, *Key](CacheSize) // Fails only for a size below 1.

// tableCount is how many frequent signers have a table of 1.5 KiB, which spares
// decoding their keys again.
const tableCount = 2048

var (
	verifier      = tables.NewVerifier(tables.NewLRUCache(tableCount))
	verifications atomic.Int64
)

// stdlibRules give the verdicts of crypto/ed25519. The library's own default
// is cofactored, and accepts signatures that other Pillar peers refuse.
var stdlibRules = &ed25519.Options{Verify: ed25519.VerifyOptionsStdLib}

// Key is a strict public key: the canonical encoding of a point of prime order.
type Key struct {
	encoded [32]byte
	// forms are derived when mail is first sealed to the key. A carrier, which sees
	// the most keys, never needs them.
	forms atomic.Pointer[forms]
	// recentUntil is the count of verifications at which the key's last one is old.
	recentUntil atomic.Int64
}

type forms struct {
	edwards    *edwards25519.Point
	montgomery [32]byte
}

// Strict returns the key with the given encoding, or nil if it is not strict.
func Strict(encoded [32]byte) *Key {
	key, ok := cache.Get(encoded)
	if !ok {
		key = decode(encoded)
		cache.Add(encoded, key)
	}
	return key
}

func decode(encoded [32]byte) *Key {
	point, err := new(edwards25519.Point).SetBytes(encoded[:])
	if err != nil || !bytes.Equal(point.Bytes(), encoded[:]) || !hasPrimeOrder(point) {
		return nil
	}
	return &Key{encoded: encoded}
}

func (k *Key) derived() *forms {
	if k.forms.Load() == nil {
		point, _ := new(edwards25519.Point).SetBytes(k.encoded[:]) // decode has done this before.
		k.forms.Store(&forms{edwards: point, montgomery: [32]byte(point.BytesMontgomery())})
	}
	return k.forms.Load()
}

// hasPrimeOrder checks [L]P = 0 as [L-1]P = -P, since L itself is no scalar.
func hasPrimeOrder(point *edwards25519.Point) bool {
	if point.Equal(edwards25519.NewIdentityPoint()) == 1 {
		return false
	}
	one, _ := edwards25519.NewScalar().SetCanonicalBytes([]byte{0: 1, 31: 0})
	minusOne := edwards25519.NewScalar().Negate(one)
	product := new(edwards25519.Point).VarTimeDoubleScalarBaseMult(minusOne, point, edwards25519.NewScalar())
	return product.Equal(new(edwards25519.Point).Negate(point)) == 1
}

// Verify reports whether signature is the key's signature of message, exactly
// as crypto/ed25519 would.
func (k *Key) Verify(message, signature []byte) bool {
	if now := verifications.Add(1); now < k.recentUntil.Swap(now+tableCount) {
		return verifier.VerifyWithOptions(k.encoded[:], message, signature, stdlibRules)
	}
	// A rare signer's table would be dropped before its next use.
	return ed25519.VerifyWithOptions(k.encoded[:], message, signature, stdlibRules)
}

// Montgomery returns the key as an X25519 public key.
func (k *Key) Montgomery() [32]byte { return k.derived().montgomery }

// Exchange runs X25519 between secret and the key, and returns the public half
// of secret and the shared secret.
//
// It works on the Edwards curve, where the base point has a table. That gives
// X25519's result only because a strict key has prime order, which also rules
// out an all-zero shared secret.
func (k *Key) Exchange(secret [32]byte) (public, shared [32]byte) {
	scalar, _ := edwards25519.NewScalar().SetBytesWithClamping(secret[:]) // Fails only on length.
	public = [32]byte(new(edwards25519.Point).ScalarBaseMult(scalar).BytesMontgomery())
	shared = [32]byte(new(edwards25519.Point).ScalarMult(scalar, k.derived().edwards).BytesMontgomery())
	return public, shared
}
