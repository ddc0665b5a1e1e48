package escrow

import (
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"

	"github.com/pillar-go/pillar/internal/aesgcm"
	"github.com/pillar-go/pillar/keychain"
)

const (
	boxLabel   = "pillar-escrow-box/1"
	vaultLabel = "pillar-escrow-vault/1"
	keySize    = 32
)

// deriveKey makes K from the seller's secret, so that a seller who restarts can
// build the same box again and stores neither. One key seals only one content.
func deriveKey(seller *keychain.Identity, nonce string, content Hash) ([]byte, error) {
	return hkdf.Key(sha256.New, seller.Seed(), content[:], boxLabel+" "+nonce, keySize)
}

// sealOnce encrypts under a key that never seals anything else, which is why the
// nonce can be zero.
func sealOnce(key, plaintext []byte) ([]byte, error) {
	aead, err := aesgcm.New(key)
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, zeroNonce(aead), plaintext, nil), nil
}

func openOnce(key, sealed []byte) ([]byte, error) {
	aead, err := aesgcm.New(key)
	if err != nil {
		return nil, err
	}
	return aead.Open(nil, zeroNonce(aead), sealed, nil)
}

func zeroNonce(aead cipher.AEAD) []byte { return make([]byte, aead.NonceSize()) }

// fitsKey reports whether key is the K that the terms promise.
func (t *Terms) fitsKey(key []byte) bool { return len(key) == keySize && HashOf(key) == t.KeyHash }

// openBox returns the promised content. If the box and the key are those of the
// terms, an error is the seller's doing.
func (t *Terms) openBox(key, box []byte) ([]byte, error) {
	content, err := openOnce(key, box)
	if err != nil {
		return nil, errors.New("the key does not open the box")
	}
	if HashOf(content) != t.ContentHash {
		return nil, errors.New("the box holds other content than the terms promise")
	}
	return content, nil
}

// sealKey makes a trade's K fit for its holder's disk.
func sealKey(holder *keychain.Identity, trade Hash, key []byte) ([]byte, error) {
	return inVault(holder, trade, key, sealOnce)
}

func unsealKey(holder *keychain.Identity, trade Hash, sealed []byte) ([]byte, error) {
	return inVault(holder, trade, sealed, openOnce)
}

// inVault works under a key for one trade. The trade's id fixes K, so this key too
// seals only one thing.
func inVault(holder *keychain.Identity, trade Hash, data []byte, work func(key, data []byte) ([]byte, error)) ([]byte, error) {
	key, err := hkdf.Key(sha256.New, holder.Seed(), trade[:], vaultLabel, keySize)
	if err != nil {
		return nil, err
	}
	return work(key, data)
}
