// Package e2e encrypts a payload so that only the holder of an Ed25519 key can
// read it. Most programs use it through package envelope, which also says who
// wrote the payload; a [Box] alone does not.
package e2e

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"slices"

	"github.com/pillar-go/pillar/internal/aesgcm"
	"github.com/pillar-go/pillar/internal/edkey"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// Algorithm is the scheme's name on the wire.
const Algorithm = "x25519-hkdf-sha256-aes256gcm"

// Box is an encrypted payload.
type Box struct {
	// EphemeralKey is the public half of an X25519 key made for this box alone.
	EphemeralKey [32]byte
	// IV is the AES-GCM nonce.
	IV [12]byte
	// Ciphertext ends in the 16-byte tag.
	Ciphertext []byte
}

// Encrypt seals plaintext to a strict key. The box opens only with the same
// label, which for an envelope is its id.
func Encrypt(to keychain.PublicKey, plaintext []byte, label string) (Box, error) {
	recipient := edkey.Strict(to)
	if recipient == nil {
		return Box{}, refusal.ErrWeakPublicKey
	}
	var secret [32]byte
	var box Box
	rand.Read(secret[:])
	rand.Read(box.IV[:])

	var shared [32]byte
	box.EphemeralKey, shared = recipient.Exchange(secret)
	key, err := deriveKey(shared[:], box.EphemeralKey, recipient.Montgomery())
	if err != nil {
		return Box{}, err
	}
	aead, err := aesgcm.New(key[:])
	if err != nil {
		return Box{}, err
	}
	box.Ciphertext = aead.Seal(nil, box.IV[:], plaintext, []byte(label))
	return box, nil
}

// Decrypt opens a box that was sealed to id under label. Any other box gives
// [refusal.ErrDecryptFailed].
func Decrypt(id *keychain.Identity, box Box, label string) ([]byte, error) {
	key, err := box.key(id)
	if err != nil {
		return nil, err
	}
	return DecryptWithKey(key, box, label)
}

// DiscloseKey returns the key of a box that [Decrypt] opens, for someone who is to
// read just that box.
func DiscloseKey(id *keychain.Identity, box Box, label string) ([32]byte, error) {
	key, err := box.key(id)
	if err != nil {
		return [32]byte{}, err
	}
	// A box that does not open may have borrowed its ephemeral key from another,
	// whose key this would then be.
	if _, err := DecryptWithKey(key, box, label); err != nil {
		return [32]byte{}, err
	}
	return key, nil
}

// DecryptWithKey is [Decrypt] for one who was given the result of [DiscloseKey].
func DecryptWithKey(key [32]byte, box Box, label string) ([]byte, error) {
	aead, err := aesgcm.New(key[:])
	if err != nil {
		return nil, err
	}
	plaintext, err := aead.Open(nil, box.IV[:], box.Ciphertext, []byte(label))
	if err != nil {
		return nil, refusal.ErrDecryptFailed
	}
	return plaintext, nil
}

func (b Box) key(id *keychain.Identity) ([32]byte, error) {
	shared, err := id.SharedSecret(b.EphemeralKey)
	if err != nil {
		return [32]byte{}, refusal.ErrDecryptFailed.WithCause(err)
	}
	return deriveKey(shared, b.EphemeralKey, edkey.Strict(id.PublicKey()).Montgomery())
}

func deriveKey(shared []byte, ephemeral, recipient [32]byte) ([32]byte, error) {
	key, err := hkdf.Key(sha256.New, shared, slices.Concat(ephemeral[:], recipient[:]), "uuaid-pillar-e2e/1", 32)
	if err != nil {
		return [32]byte{}, err
	}
	return [32]byte(key), nil
}
