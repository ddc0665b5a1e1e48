package envelope

import (
	"cmp"
	"encoding/hex"
	"encoding/json/jsontext"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/e2e"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// closing is the last member in canonical order, after the signature's place.
const closing = `,"version":"` + Version + `"}`

// Draft describes an envelope to seal.
type Draft struct {
	// To is the recipient.
	To keychain.Peer
	// Kind labels the payload in 1 to 256 bytes, and is not encrypted. The
	// default is [DefaultKind].
	Kind string
	// Payload is one JSON value, encrypted byte for byte. The default is {}.
	Payload []byte
	// ID is unique among the sender's envelopes. The default is [NewID].
	ID string
	// CreatedAt defaults to now. Carriers refuse a time over 24 hours from
	// theirs.
	CreatedAt time.Time
	// Delegation, if set, makes its principal the sender. It has to name the
	// sealing identity, cover Kind and be valid at CreatedAt.
	Delegation *delegation.Delegation
}

// NewID returns a fresh envelope id, for a payload that has to know its
// envelope's id beforehand.
func NewID() string { return wiretime.NewID("env", time.Now(), 8) }

// Seal encrypts the draft's payload to its recipient and signs the envelope.
func Seal(from *keychain.Identity, draft Draft) (*Envelope, error) {
	draft.CreatedAt = wiretime.Truncate(cmp.Or(draft.CreatedAt, time.Now()))
	return seal(from, draft, wiretime.Format(draft.CreatedAt))
}

func seal(from *keychain.Identity, draft Draft, createdAt string) (*Envelope, error) {
	if from == nil {
		return nil, errors.New("envelope: Seal needs an identity")
	}
	if draft.ID == "" {
		draft.ID = NewID()
	}
	if len(draft.Payload) == 0 {
		draft.Payload = []byte("{}")
	}
	e := &Envelope{
		id:         draft.ID,
		kind:       cmp.Or(draft.Kind, DefaultKind),
		sender:     from.Peer(),
		recipient:  draft.To.UUAID,
		createdAt:  draft.CreatedAt,
		delegation: draft.Delegation,
	}
	_, timeOK := wiretime.Parse(createdAt)
	if err := e.checkFields(timeOK); err != nil {
		return nil, err
	}
	if err := draft.To.Validate(); err != nil {
		return nil, err
	}
	if !isJSON(draft.Payload) {
		return nil, refusal.ErrBadPayload
	}
	delegationDoc, err := e.actForPrincipal(from)
	if err != nil {
		return nil, err
	}
	box, err := e2e.Encrypt(draft.To.PublicKey, draft.Payload, e.id)
	if err != nil {
		return nil, err
	}
	e.layOut(from, box, createdAt, delegationDoc)
	return e, nil
}

// actForPrincipal makes the principal of e's delegation, if it has one, the
// sender, and returns the delegation's document.
func (e *Envelope) actForPrincipal(signer *keychain.Identity) (*signed.Value, error) {
	if e.delegation == nil {
		return nil, nil
	}
	if err := e.delegation.Check(e.createdAt); err != nil {
		return nil, invalidDelegation(refusal.Code(err))
	}
	e.sender = e.delegation.Principal()
	if err := e.checkAuthority(signer.UUAID(), signer.PublicKey() == e.delegation.Delegate().PublicKey); err != nil {
		return nil, err
	}
	return signed.Parse(e.delegation.Bytes())
}

// layOut writes the envelope directly in canonical form, and signs it.
func (e *Envelope) layOut(signer *keychain.Identity, box e2e.Box, createdAt string, delegationDoc *signed.Value) {
	const room = 1024 // Enough for all but the ciphertext and a delegation.
	b := make([]byte, 0, room+hex.EncodedLen(len(box.Ciphertext))+len(delegationDoc.Raw()))

	b = appendText(b, `{"createdAt":`, createdAt)
	signerKey := signer.PublicKey().String()
	if delegationDoc != nil {
		b, _ = delegationDoc.AppendCanonical(append(b, `,"delegation":`...)) // It has verified, so it has one.
		signerKey = e.delegation.DelegateKeyText()
	}
	b = appendHex(b, `,"enc":{"alg":"`+e2e.Algorithm+`","ct":`, box.Ciphertext)
	ciphertextEnd := len(b) - 1
	b = appendHex(b, `,"epk":`, box.EphemeralKey[:])
	b = appendHex(b, `,"iv":`, box.IV[:])
	b = appendText(b, `},"id":`, e.id)
	b = appendText(b, `,"kind":`, e.kind)
	b = appendText(b, `,"recipient":`, e.recipient.String())
	b = appendText(b, `,"sender":`, e.sender.String())

	e.signedEnd = len(b)
	signature := signer.Sign(append(b, closing...))

	b = appendSignatureBlock(b, createdAt, signer.UUAID().String(), signerKey, signature)
	e.raw = append(b, closing...)

	e.ephemeralKey, e.iv = box.EphemeralKey, box.IV
	e.ciphertextHex = e.raw[ciphertextEnd-hex.EncodedLen(len(box.Ciphertext)) : ciphertextEnd]
}

func appendSignatureBlock(b []byte, created, keyID, publicKey string, signature []byte) []byte {
	b = appendText(b, `,"`+signatureMember+`":{"alg":"`+signed.Algorithm+`","created":`, created)
	b = appendText(b, `,"keyId":`, keyID)
	b = appendText(b, `,"publicKey":`, publicKey)
	return append(appendHex(b, `,"signature":`, signature), '}')
}

// appendText relies on the library quoting as RFC 8785 does.
func appendText(b []byte, prefix, text string) []byte {
	b, _ = jsontext.AppendQuote(append(b, prefix...), text) // checkFields has ruled out invalid UTF-8.
	return b
}

func appendHex(b []byte, prefix string, value []byte) []byte {
	b = append(append(b, prefix...), '"')
	return append(hex.AppendEncode(b, value), '"')
}

// checkFields is the last check of Open and the first of Seal.
func (e *Envelope) checkFields(timeOK bool) error {
	switch {
	case !e.recipient.Valid():
		return refusal.ErrBadRecipient
	case !e.sender.UUAID.Valid():
		return refusal.ErrBadField.WithDetail("sender")
	case !isField(e.id):
		return refusal.ErrBadField.WithDetail("id")
	case !isField(e.kind):
		return refusal.ErrBadField.WithDetail("kind")
	case !timeOK:
		return refusal.ErrBadField.WithDetail("createdAt")
	}
	return nil
}

func isField(text string) bool {
	return text != "" && len(text) <= maxFieldSize && utf8.ValidString(text)
}
