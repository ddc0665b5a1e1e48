package signed

import (
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json/v2"
	"fmt"

	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// Algorithm names Ed25519 on the wire.
const Algorithm = "ed25519"

// Signature is an Ed25519 signature.
type Signature [ed25519.SignatureSize]byte

// Block is the signature member of a document that carries its signer's key.
type Block struct {
	Alg       string             `json:"alg"`
	PublicKey keychain.PublicKey `json:"publicKey"`
	Signature string             `json:"signature"`
}

// Sign marshals document, a struct, and adds its signature as a last member in
// bare hex.
func Sign(signer *keychain.Identity, document any, member string) ([]byte, error) {
	return sign(signer, document, member, func(signature string) any { return signature })
}

// SignBlock is [Sign] with a [Block] as the last member.
func SignBlock(signer *keychain.Identity, document any, member string) ([]byte, error) {
	return sign(signer, document, member, func(signature string) any {
		return Block{Alg: Algorithm, PublicKey: signer.PublicKey(), Signature: signature}
	})
}

func sign(signer *keychain.Identity, document any, member string, wrap func(string) any) ([]byte, error) {
	value, err := marshal(document)
	if err != nil {
		return nil, err
	}
	if len(value.members) == 0 || value.Get(member) != nil {
		return nil, fmt.Errorf("signed: need an object that has members, but no %q", member)
	}
	message, err := value.Canonical()
	if err != nil {
		return nil, err
	}
	signature, err := json.Marshal(wrap(hex.EncodeToString(signer.Sign(message))))
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(value.raw[:len(value.raw)-1], ",%q:%s}", member, signature), nil
}

// Verify checks a document whose named member is key's signature in bare hex.
// It returns [refusal.ErrBadCanonical] or [refusal.ErrBadSignature].
func (v *Value) Verify(member string, key keychain.PublicKey) error {
	var signature Signature
	if !v.Get(member).Hex(signature[:]) {
		return refusal.ErrBadSignature
	}
	return v.VerifySignature(member, key, signature)
}

// VerifyBlock checks a document whose named member is a [Block], and returns the
// key that signed. Whether that key is the right one is for the caller to judge.
func (v *Value) VerifyBlock(member string) (keychain.PublicKey, error) {
	key, signature, ok := v.Get(member).Block()
	if !ok {
		return keychain.PublicKey{}, refusal.ErrBadSignature
	}
	if err := v.VerifySignature(member, key, signature); err != nil {
		return keychain.PublicKey{}, err
	}
	return key, nil
}

// Block reads v as a [Block].
func (v *Value) Block() (key keychain.PublicKey, signature Signature, ok bool) {
	key, ok = v.Get("publicKey").PublicKey()
	ok = ok && v.Get("alg").Is(Algorithm) && v.Get("signature").Hex(signature[:])
	return key, signature, ok
}

// VerifySignature checks signature over v without the named member.
func (v *Value) VerifySignature(without string, key keychain.PublicKey, signature Signature) error {
	var valid bool
	if err := v.UseCanonical(func(message []byte) { valid = key.Verify(message, signature[:]) }, without); err != nil {
		return err
	}
	if !valid {
		return refusal.ErrBadSignature
	}
	return nil
}
