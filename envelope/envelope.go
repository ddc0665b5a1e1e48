// Package envelope seals and opens Pillar's unit of mail: a signed, addressed
// JSON document around an encrypted payload.
//
// The sender calls [Seal]. Anyone can [Open] the bytes, which verifies them; only
// the recipient can [Envelope.Decrypt]. There is no way to hold an [Envelope]
// that has not been verified.
package envelope

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/e2e"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

const (
	// Version names the envelope format on the wire.
	Version = "uuaid-pillar-envelope/2"
	// DefaultKind is the kind of an envelope whose draft names none.
	DefaultKind = "message"

	signatureMember = "transportSignature"
	maxFieldSize    = 256
)

// Envelope is a verified envelope. It never changes, and is safe for concurrent
// use.
type Envelope struct {
	raw []byte
	// doc is nil if this process sealed raw, which is then canonical.
	doc *signed.Value
	// signedEnd is where a sealed envelope's signature member begins.
	signedEnd int

	id, kind   string
	sender     keychain.Peer
	recipient  keychain.UUAID
	createdAt  time.Time
	delegation *delegation.Delegation

	ephemeralKey  [32]byte
	iv            [12]byte
	ciphertextHex []byte
}

// ID returns the id that the sender chose. Only together with the sender does
// it identify an envelope.
func (e *Envelope) ID() string { return e.id }

// Sender returns who the mail is from: the principal, under a delegation.
func (e *Envelope) Sender() keychain.UUAID { return e.sender.UUAID }

// SenderPeer returns the sender with its key, which is enough to answer it.
func (e *Envelope) SenderPeer() keychain.Peer { return e.sender }

// Recipient returns who the mail is for.
func (e *Envelope) Recipient() keychain.UUAID { return e.recipient }

// Kind returns the sender's label for the payload. Carriers can read it.
func (e *Envelope) Kind() string { return e.kind }

// CreatedAt returns when the sender says that it sealed the envelope.
func (e *Envelope) CreatedAt() time.Time { return e.createdAt }

// Delegation returns the delegation under which a delegate signed, or nil if the
// sender signed.
func (e *Envelope) Delegation() *delegation.Delegation { return e.delegation }

// Bytes returns a copy of the envelope as it was sealed or as it arrived.
func (e *Envelope) Bytes() []byte { return bytes.Clone(e.raw) }

// Size returns the length of [Envelope.Bytes].
func (e *Envelope) Size() int { return len(e.raw) }

// SHA returns, in hex, the SHA-256 of the whole envelope's canonical form. A
// relay can change it by touching what is not signed, so it is no identity.
func (e *Envelope) SHA() string {
	canonical := e.raw
	if e.doc != nil {
		canonical, _ = e.doc.Canonical() // Open refuses what has none.
	}
	sum := sha256.Sum256(canonical)
	return hex.EncodeToString(sum[:])
}

// Digest identifies the signed content: two envelopes have the same digest
// exactly when one sender signed the same bytes, however a relay respelled them.
func (e *Envelope) Digest() [32]byte {
	if e.doc == nil {
		return sha256.Sum256(slices.Concat(e.raw[:e.signedEnd], []byte(closing)))
	}
	message, _ := e.doc.Canonical(signatureMember) // Open refuses what has none.
	return sha256.Sum256(message)
}

// Decrypt returns the payload, one JSON value, exactly as the sender wrote it.
// The identity's whole UUAID has to be the recipient.
func (e *Envelope) Decrypt(id *keychain.Identity) ([]byte, error) {
	box, err := e.boxFor(id.UUAID())
	if err != nil {
		return nil, err
	}
	return jsonOnly(e2e.Decrypt(id, box, e.id))
}

// DiscloseKey returns the key to this envelope's payload. The recipient hands it
// over to show a third party what the sender signed, and keeps its own secret.
//
// Read the payload first: a sender can sign a ciphertext that another wrote, in the
// hope of being shown it.
func (e *Envelope) DiscloseKey(id *keychain.Identity) ([32]byte, error) {
	box, err := e.boxFor(id.UUAID())
	if err != nil {
		return [32]byte{}, err
	}
	return e2e.DiscloseKey(id, box, e.id)
}

// DecryptWithKey is [Envelope.Decrypt] for one who was given the result of
// [Envelope.DiscloseKey].
func (e *Envelope) DecryptWithKey(key [32]byte) ([]byte, error) {
	box, err := e.boxFor(e.recipient)
	if err != nil {
		return nil, err
	}
	return jsonOnly(e2e.DecryptWithKey(key, box, e.id))
}

func (e *Envelope) boxFor(reader keychain.UUAID) (e2e.Box, error) {
	if reader != e.recipient {
		return e2e.Box{}, refusal.ErrWrongRecipient
	}
	ciphertext, err := hex.AppendDecode(nil, e.ciphertextHex)
	if err != nil {
		return e2e.Box{}, refusal.ErrDecryptFailed.WithCause(err)
	}
	return e2e.Box{EphemeralKey: e.ephemeralKey, IV: e.iv, Ciphertext: ciphertext}, nil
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

// LogValue logs the envelope's addressing, without its ciphertext.
func (e *Envelope) LogValue() slog.Value {
	return slog.GroupValue(
		slog.String("id", e.id),
		slog.String("kind", e.kind),
		slog.String("sender", e.sender.String()),
		slog.String("recipient", e.recipient.String()),
	)
}

// isJSON is as lenient as a Node recipient: payloads are not signed documents.
func isJSON(payload []byte) bool {
	return jsontext.Value(payload).IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}
