package envelope

import (
	"bytes"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/e2e"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// minCiphertextHex is the length of a bare tag.
const minCiphertextHex = 32

// Open verifies an envelope. now matters only to a delegation, which has to be
// valid then. Every error is a [*refusal.Error].
func Open(data []byte, now time.Time) (*Envelope, error) {
	return Policy{}.Open(data, now)
}

// Policy opens envelopes with some algorithms switched off, for the day when one
// is retired.
type Policy struct {
	// Inactive names algorithms to refuse: "ed25519" or [e2e.Algorithm].
	Inactive []string
}

// Open is the package's [Open] under the policy. The checks run in the order
// that the wire format fixes, and the first failure is reported.
func (p Policy) Open(data []byte, now time.Time) (*Envelope, error) {
	doc, err := signed.Parse(bytes.Clone(data))
	if err != nil {
		return nil, err
	}
	signerKey, signature, err := p.readSignature(doc)
	if err != nil {
		return nil, err
	}
	e := &Envelope{
		raw:       doc.Raw(),
		doc:       doc,
		id:        doc.Get("id").Text(),
		kind:      doc.Get("kind").Text(),
		sender:    keychain.Peer{UUAID: keychain.UUAID(doc.Get("sender").Text()), PublicKey: signerKey},
		recipient: keychain.UUAID(doc.Get("recipient").Text()),
	}
	if err := p.readCiphertext(doc.Get("enc"), e); err != nil {
		return nil, err
	}
	if doc.Get("delegation") == nil {
		err = e.verifyPlain(signature)
	} else {
		err = e.verifyDelegated(signerKey, signature, now)
	}
	if err != nil {
		return nil, err
	}

	var timeOK bool
	e.createdAt, timeOK = doc.Get("createdAt").Time()
	if err := e.checkFields(timeOK); err != nil {
		return nil, err
	}
	return e, nil
}

func (p Policy) readSignature(doc *signed.Value) (key keychain.PublicKey, signature signed.Signature, err error) {
	block := doc.Get(signatureMember)
	key, keyOK := block.Get("publicKey").PublicKey()
	switch {
	case !doc.IsObject():
		err = refusal.ErrNotObject
	case !doc.Get("version").Is(Version):
		err = refusal.ErrBadVersion.WithDetail(doc.Get("version").Describe())
	case !block.Get("alg").Is(signed.Algorithm):
		err = refusal.ErrMissingOrBadAlg
	case slices.Contains(p.Inactive, signed.Algorithm):
		err = refusal.ErrAlgNotActive.WithDetail(signed.Algorithm)
	case doc.Get("delegation") == nil && !bytes.Equal(block.Get("keyId").Bytes(), doc.Get("sender").Bytes()):
		err = refusal.ErrKeyIDSenderMismatch
	case !keyOK:
		err = refusal.ErrBadPublicKey
	case !key.Strict():
		err = refusal.ErrWeakPublicKey
	case !block.Get("signature").Hex(signature[:]):
		err = refusal.ErrBadSignatureEncoding
	}
	return key, signature, err
}

func (p Policy) readCiphertext(enc *signed.Value, e *Envelope) error {
	e.ciphertextHex = enc.Get("ct").Bytes()
	switch {
	case !enc.IsObject() && !enc.IsArray(): // Upstream takes an array for an object without an alg.
		return refusal.ErrMissingEnc
	case !enc.Get("alg").Is(e2e.Algorithm):
		return refusal.ErrEncAlgNotSupported.WithDetail(enc.Get("alg").Describe())
	case slices.Contains(p.Inactive, e2e.Algorithm):
		return refusal.ErrEncAlgNotActive.WithDetail(e2e.Algorithm)
	case !enc.Get("epk").Hex(e.ephemeralKey[:]):
		return refusal.ErrBadEPK
	case !enc.Get("iv").Hex(e.iv[:]):
		return refusal.ErrBadIV
	case len(e.ciphertextHex) < minCiphertextHex || !isHex(e.ciphertextHex):
		return refusal.ErrBadCT
	}
	return nil
}

func (e *Envelope) verifyPlain(signature signed.Signature) error {
	if err := e.doc.VerifySignature(signatureMember, e.sender.PublicKey, signature); err != nil {
		return err
	}
	if !e.sender.PublicKey.Owns(e.sender.UUAID) {
		return refusal.ErrPublicKeySenderMismatch
	}
	return nil
}

func (e *Envelope) verifyDelegated(signerKey keychain.PublicKey, signature signed.Signature, now time.Time) error {
	document, block := e.doc.Get("delegation"), e.doc.Get(signatureMember)
	var err error
	if e.delegation, err = delegation.Open(document.Raw(), now); err != nil {
		return invalidDelegation(refusal.Code(err))
	}
	e.sender.PublicKey = e.delegation.Principal().PublicKey

	sameKey := block.Get("publicKey").Is(e.delegation.DelegateKeyText())
	if err := e.checkAuthority(keychain.UUAID(block.Get("keyId").Text()), sameKey); err != nil {
		return err
	}
	err = e.doc.VerifySignature(signatureMember, signerKey, signature)
	if errors.Is(err, refusal.ErrBadSignature) {
		return invalidDelegation("bad-envelope-signature")
	}
	return err
}

// checkAuthority asks whether e's delegation lets signer send e.
func (e *Envelope) checkAuthority(signer keychain.UUAID, hasDelegateKey bool) error {
	switch {
	case e.sender.UUAID != e.delegation.Principal().UUAID:
		return invalidDelegation("sender-not-principal")
	case signer != e.delegation.Delegate().UUAID:
		return invalidDelegation("signer-not-delegate")
	case !hasDelegateKey:
		return invalidDelegation("signer-key-mismatch")
	case e.kind == delegation.KindInbox:
		return invalidDelegation("kind-reserved-capability")
	case !e.delegation.Covers(e.kind):
		return invalidDelegation("kind-not-covered")
	}
	return nil
}

func invalidDelegation(why string) error { return refusal.ErrDelegationInvalid.WithDetail(why) }

// isHex decodes through a small buffer, so that a carrier, which never
// decrypts, allocates nothing for it. An odd count passes, as it does upstream.
func isHex(digits []byte) bool {
	var scratch [512]byte
	for chunk := range slices.Chunk(digits, hex.EncodedLen(len(scratch))) {
		if _, err := hex.Decode(scratch[:], chunk); err != nil && !errors.Is(err, hex.ErrLength) {
			return false
		}
	}
	return true
}
