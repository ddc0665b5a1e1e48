package mailbox

import (
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"

	"github.com/pillar-go/pillar/internal/aesgcm"
	"github.com/pillar-go/pillar/keychain"
)

// vault seals payloads to the mailbox's owner. It is the only way back to a sent
// payload, and spares a received one a second signature check and key exchange:
// the seal covers the entry's sender, id and kind, so they cannot be swapped.
type vault struct {
	aead  cipher.AEAD
	idKey []byte
}

func newVault(id *keychain.Identity) (vault, error) {
	const keySize = 32
	keys, err := hkdf.Key(sha256.New, id.Seed(), nil, "pillar-go mailbox/1", 2*keySize)
	if err != nil {
		return vault{}, err
	}
	aead, err := aesgcm.New(keys[:keySize])
	return vault{aead: aead, idKey: keys[keySize:]}, err
}

// keep seals plaintext into r, whose other fields have to be final.
func (v vault) keep(r *record, plaintext []byte) { r.payload = v.seal(plaintext, r.label()) }

func (v vault) read(r *record) ([]byte, error) {
	plaintext, ok := v.open(r.payload, r.label())
	if !ok {
		return nil, &ChainError{r.seq, "was altered"}
	}
	return plaintext, nil
}

func (v vault) seal(plaintext, label []byte) []byte {
	nonce := make([]byte, v.aead.NonceSize(), v.aead.NonceSize()+len(plaintext)+v.aead.Overhead())
	rand.Read(nonce)
	return v.aead.Seal(nonce, nonce, plaintext, label)
}

func (v vault) open(sealed, label []byte) (plaintext []byte, ok bool) {
	size := v.aead.NonceSize()
	if len(sealed) < size {
		return nil, false
	}
	plaintext, err := v.aead.Open(nil, sealed[:size], sealed[size:], label)
	return plaintext, err == nil
}

// deriveID returns the same envelope id for the same purpose, peer and key. It
// has the usual shape, and tells a carrier nothing about the key.
func (v vault) deriveID(purpose string, peer keychain.UUAID, key string) string {
	mac := hmac.New(sha256.New, v.idKey)
	fmt.Fprintf(mac, "%s %s %s", purpose, peer, key)
	sum := mac.Sum(nil)
	return fmt.Sprintf("env-%x-%x", sum[:4], sum[4:12])
}

// sealedText stands for a text in a mailbox that no agent has opened.
const sealedText = "(sealed)"

// sealText seals what is no payload but may quote one. about says what the text is.
func (v vault) sealText(text, about string) []byte { return v.seal([]byte(text), []byte(about)) }

// openText also works on a nil vault.
func (v *vault) openText(sealed []byte, about string) string {
	if v != nil {
		if text, ok := v.open(sealed, []byte(about)); ok {
			return string(text)
		}
	}
	return sealedText
}
