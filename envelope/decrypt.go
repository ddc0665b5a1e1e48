package envelope

import (
	"encoding/hex"
	"encoding/json/jsontext"

	"github.com/pillar-go/pillar/e2e"
	"github.com/pillar-go/pillar/internal/scratch"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// Decrypt returns the payload, one JSON value, exactly as the sender wrote it.
// The identity's whole UUAID has to be the recipient.
func (e *Envelope) Decrypt(id *keychain.Identity) ([]byte, error) {
	return jsonOnly(withBox(e, id.UUAID(), func(box e2e.Box) ([]byte, error) { return e2e.Decrypt(id, box, e.id) }))
}

// DiscloseKey returns the key to this envelope's payload. The recipient hands it
// over to show a third party what the sender signed, and keeps its own secret.
//
// Read the payload first: a sender can sign a ciphertext that another wrote, in the
// hope of being shown it.
func (e *Envelope) DiscloseKey(id *keychain.Identity) ([32]byte, error) {
	return withBox(e, id.UUAID(), func(box e2e.Box) ([32]byte, error) { return e2e.DiscloseKey(id, box, e.id) })
}

// DecryptWithKey is [Envelope.Decrypt] for one who was given the result of
// [Envelope.DiscloseKey].
func (e *Envelope) DecryptWithKey(key [32]byte) ([]byte, error) {
	return jsonOnly(withBox(e, e.recipient, func(box e2e.Box) ([]byte, error) { return e2e.DecryptWithKey(key, box, e.id) }))
}

// withBox lends the encrypted payload to use.
func withBox[T any](e *Envelope, reader keychain.UUAID, use func(e2e.Box) (T, error)) (result T, err error) {
	if reader != e.recipient {
		return result, refusal.ErrWrongRecipient
	}
	scratch.With(hex.DecodedLen(len(e.ciphertextHex)), func(ciphertext []byte) {
		if ciphertext, err = hex.AppendDecode(ciphertext, e.ciphertextHex); err != nil {
			err = refusal.ErrDecryptFailed.WithCause(err)
			return
		}
		result, err = use(e2e.Box{EphemeralKey: e.ephemeralKey, IV: e.iv, Ciphertext: ciphertext})
	})
	return result, err
}

func jsonOnly(payload []byte, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	if !isJSON(payload) {
		return nil, refusal.ErrBadPayload
	}
	return payload, nil
}

// isJSON is as lenient as a Node recipient: payloads are not signed documents.
func isJSON(payload []byte) bool {
	return jsontext.Value(payload).IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}
