// Package keychain holds identities: an Ed25519 key pair and the UUAID that
// derives from it.
//
// Start with [Generate], keep the result with [Identity.Save] and get it back
// with [Load]. Hand [Identity.Peer] to whoever is to write to you; they read it
// with [ParsePeer].
package keychain

import (
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha512"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/pillar-go/pillar/internal/wiretime"
)

// SeedSize is the length of the secret from which an identity derives.
const SeedSize = ed25519.SeedSize

// Identity is a key pair and its UUAID. It is safe for concurrent use, and it
// prints, logs and marshals without its secret.
type Identity struct {
	peer      Peer
	createdAt time.Time
	// The secrets sit behind functions, where no reflection-based printer
	// reaches them.
	signingKey  func() ed25519.PrivateKey
	exchangeKey func() (*ecdh.PrivateKey, error)
}

// Generate mints a new foundation agent.
func Generate() (*Identity, error) {
	seed := make([]byte, SeedSize)
	rand.Read(seed)
	return FromSeed(seed)
}

// FromSeed returns the foundation agent with the given 32-byte Ed25519 seed.
func FromSeed(seed []byte) (*Identity, error) {
	if len(seed) != SeedSize {
		return nil, fmt.Errorf("keychain: a seed is %d raw bytes, got %d", SeedSize, len(seed))
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := PublicKey(private[SeedSize:])
	return &Identity{
		peer:       Peer{UUAID: public.UUAID(), PublicKey: public},
		createdAt:  wiretime.Truncate(time.Now()),
		signingKey: func() ed25519.PrivateKey { return private },
		exchangeKey: sync.OnceValues(func() (*ecdh.PrivateKey, error) {
			digest := sha512.Sum512(private.Seed())
			return ecdh.X25519().NewPrivateKey(digest[:32])
		}),
	}, nil
}

// As returns the same key pair under another namespace and type, such as
// ("pillar", "device").
func (id *Identity) As(namespace, objectType string) (*Identity, error) {
	renamed := *id
	renamed.peer.UUAID = UUAID(scheme + ":" + namespace + ":" + objectType + ":" + id.peer.PublicKey.LocalID())
	if err := renamed.peer.Validate(); err != nil {
		return nil, err
	}
	return &renamed, nil
}

// UUAID returns the identity's name.
func (id *Identity) UUAID() UUAID { return id.peer.UUAID }

// PublicKey returns the identity's public key.
func (id *Identity) PublicKey() PublicKey { return id.peer.PublicKey }

// Peer returns the identity's public half.
func (id *Identity) Peer() Peer { return id.peer }

// CreatedAt returns the time in the identity's keychain file, or else when this
// process made it.
func (id *Identity) CreatedAt() time.Time { return id.createdAt }

// Seed returns the secret that [FromSeed] takes. Whoever has it is this agent,
// and can read all mail that was ever sent to it.
func (id *Identity) Seed() []byte { return id.signingKey().Seed() }

// Sign returns the Ed25519 signature of message.
func (id *Identity) Sign(message []byte) []byte { return ed25519.Sign(id.signingKey(), message) }

// SharedSecret runs X25519 between the identity and a public key on that curve.
// An all-zero result is an error.
func (id *Identity) SharedSecret(x25519Public [32]byte) ([]byte, error) {
	private, err := id.exchangeKey()
	if err != nil {
		return nil, err
	}
	public, err := ecdh.X25519().NewPublicKey(x25519Public[:])
	if err != nil {
		return nil, err
	}
	return private.ECDH(public)
}

// String returns the UUAID.
func (id Identity) String() string { return id.peer.String() }

// LogValue logs the identity as its UUAID.
func (id Identity) LogValue() slog.Value { return slog.StringValue(id.String()) }

// MarshalJSON writes the identity as its [Peer].
func (id Identity) MarshalJSON() ([]byte, error) { return json.Marshal(id.peer) }
