package keychain

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"uuid"

	"github.com/pillar-go/pillar/internal/edkey"
	"github.com/pillar-go/pillar/refusal"
)

// PublicKey is an Ed25519 public key. In text and JSON it is 64 hex digits.
type PublicKey [32]byte

// ParsePublicKey reads a strict key from 64 hex digits in either case, with
// any space around them.
func ParsePublicKey(text string) (PublicKey, error) {
	var key PublicKey
	if err := key.UnmarshalText([]byte(strings.TrimSpace(text))); err != nil {
		return PublicKey{}, err
	}
	if !key.Strict() {
		return PublicKey{}, refusal.ErrWeakPublicKey
	}
	return key, nil
}

// Strict reports whether k is the canonical encoding of a point of prime
// order. No signature counts under any other key.
func (k PublicKey) Strict() bool { return edkey.Strict(k) != nil }

// Verify reports whether k is strict and signature is its signature of message.
func (k PublicKey) Verify(message, signature []byte) bool {
	key := edkey.Strict(k)
	return key != nil && key.Verify(message, signature)
}

// LocalID returns the last segment of every UUAID that k owns.
func (k PublicKey) LocalID() string {
	sum := sha256.Sum256(k[:])
	return uuid.UUID(sum[:16]).String()
}

// UUAID returns the name that k has by default, that of a foundation agent.
func (k PublicKey) UUAID() UUAID {
	return UUAID(scheme + ":foundation:agent:" + k.LocalID())
}

// Owns reports whether the local id of u derives from k.
func (k PublicKey) Owns(u UUAID) bool { return u.LocalID() == k.LocalID() }

// SelfCertifies reports whether k owns u and u is an agent in one of the
// namespaces that need no registry: foundation, pillar and agentnet.
func (k PublicKey) SelfCertifies(u UUAID) bool {
	switch u.Namespace() {
	case "foundation", "pillar", "agentnet":
		return u.Type() == "agent" && k.Owns(u)
	}
	return false
}

// String returns k in lower-case hex.
func (k PublicKey) String() string { return hex.EncodeToString(k[:]) }

// MarshalText returns k in lower-case hex.
func (k PublicKey) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, k[:]), nil }

// UnmarshalText reads exactly 64 hex digits. It does not ask whether the key is
// strict.
func (k *PublicKey) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(k)) {
		return refusal.ErrBadPublicKey.WithCause(fmt.Errorf("got %d characters", len(text)))
	}
	if _, err := hex.Decode(k[:], text); err != nil {
		return refusal.ErrBadPublicKey.WithCause(err)
	}
	return nil
}
