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

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/keychain"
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
	var sum [32]byte
	if e.doc == nil {
		sum = sha256.Sum256(e.raw)
	} else {
		sum = e.hashCanonical()
	}
	return hex.EncodeToString(sum[:])
}

// Digest identifies the signed content: two envelopes have the same digest
// exactly when one sender signed the same bytes, however a relay respelled them.
func (e *Envelope) Digest() [32]byte {
	if e.doc == nil {
		return sha256.Sum256(slices.Concat(e.raw[:e.signedEnd], []byte(closing)))
	}
	return e.hashCanonical(signatureMember)
}

func (e *Envelope) hashCanonical(without ...string) (sum [32]byte) {
	_ = e.doc.UseCanonical(func(canonical []byte) { sum = sha256.Sum256(canonical) }, without...) // Open refuses what has none.
	return sum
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
