package protocol

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
)

// Wrapper is the signed form of a broker request and of a registry badge.
type Wrapper struct {
	// Payload is canonical, and so exactly what was signed.
	Payload     jsontext.Value `json:"payload"`
	PayloadHash string         `json:"payloadHash"`
	Signatures  []Signature    `json:"signatures"`
}

// Signature is one of a wrapper's signatures, under any algorithm.
type Signature struct {
	Alg       string `json:"alg"`
	KeyID     string `json:"keyId"`
	PublicKey string `json:"publicKey"`
	Signature string `json:"signature"`
	Created   string `json:"created"`
}

// Wrap signs payload.
func Wrap(signer *keychain.Identity, keyID string, payload any) ([]byte, error) {
	canonical, err := signed.Canonical(payload)
	if err != nil {
		return nil, err
	}
	return json.Marshal(Wrapper{
		Payload:     canonical,
		PayloadHash: payloadHash(canonical),
		Signatures: []Signature{{
			Alg:       signed.Algorithm,
			KeyID:     keyID,
			PublicKey: signer.PublicKey().String(),
			Signature: hex.EncodeToString(signer.Sign(canonical)),
			Created:   wiretime.Format(time.Now()),
		}},
	})
}

// Unwrap reads a wrapper and checks its hash. It verifies no signature.
func Unwrap(document *signed.Value) (*Wrapper, error) {
	var w Wrapper
	err := document.Decode(&w)
	if err != nil {
		return nil, err
	}
	if !document.Get("payload").IsObject() {
		return nil, errors.New("it has no payload")
	}
	if w.Payload, err = document.Get("payload").Canonical(); err != nil {
		return nil, errors.New("its payload holds a fraction")
	}
	if !strings.EqualFold(w.PayloadHash, payloadHash(w.Payload)) {
		return nil, errors.New("its payloadHash is not that of its payload")
	}
	return &w, nil
}

// Signer returns the key of s if s is a valid Ed25519 signature of the payload.
func (w *Wrapper) Signer(s Signature) (key keychain.PublicKey, ok bool) {
	signature, err := hex.DecodeString(s.Signature)
	if err != nil || s.Alg != signed.Algorithm || key.UnmarshalText([]byte(s.PublicKey)) != nil {
		return key, false
	}
	return key, key.Verify(w.Payload, signature)
}

func payloadHash(canonical []byte) string { return fmt.Sprintf("0x%x", sha256.Sum256(canonical)) }
