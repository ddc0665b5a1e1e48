package keychain

import (
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/bits"

	"golang.org/x/crypto/scrypt"

	"github.com/pillar-go/pillar/internal/aesgcm"
)

const (
	versionHKDF   = 1
	versionScrypt = 2

	fileKeySize     = 32
	maxScryptMemory = 512 << 20
)

type scryptParams struct {
	Name string `json:"name"`
	N    int64  `json:"N"`
	R    int64  `json:"r"`
	P    int64  `json:"p"`
}

// cipher derives the key that protects the seed.
func (f *file) cipher(passphrase string, salt []byte) (cipher.AEAD, error) {
	var key []byte
	var err error
	if f.Version == versionHKDF {
		key, err = hkdf.Key(sha256.New, []byte(passphrase), salt, "uuaid-pillar-keychain-v1", fileKeySize)
	} else {
		key, err = f.KDF.derive(passphrase, salt)
	}
	if err != nil {
		return nil, ErrMalformed.WithCause(err)
	}
	return aesgcm.New(key)
}

// derive bounds the parameters first, because the file chooses its own cost.
func (p *scryptParams) derive(passphrase string, salt []byte) ([]byte, error) {
	if p == nil || p.Name != "scrypt" {
		return nil, errors.New(`version 2 needs a "kdf" named scrypt`)
	}
	inRange := p.N >= 1<<14 && p.N <= 1<<20 && bits.OnesCount64(uint64(p.N)) == 1 &&
		p.R >= 1 && p.R <= 32 && p.P >= 1 && p.P <= 16
	if !inRange || 128*p.N*p.R > maxScryptMemory {
		return nil, fmt.Errorf("scrypt with N=%d, r=%d, p=%d is outside the allowed range", p.N, p.R, p.P)
	}
	return scrypt.Key([]byte(passphrase), salt, int(p.N), int(p.R), int(p.P), fileKeySize)
}
