// Package aesgcm builds the one cipher that Pillar uses.
package aesgcm

import (
	"crypto/aes"
	"crypto/cipher"
)

// New returns AES-GCM under key, with a 12-byte nonce and a 16-byte tag.
func New(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}
