package vda

import (
	"bytes"
	"encoding/json/v2"
	"errors"
	"fmt"
	"time"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
)

// MaxDocumentSize is the most bytes that a composite receipt or a key directory
// may take.
const MaxDocumentSize = 16 << 20

const (
	idMember        = "id"
	signatureMember = "signature"
)

// Document is an [*Attestation] or a [*Composite] whose signatures are good.
type Document interface {
	// ID is the hash of the content.
	ID() Hash
	// Key is the key that signed, and SignedAt when its holder says that it did.
	Key() keychain.PublicKey
	SignedAt() time.Time
	// Verdict is an attestation's own, or the worst in a composite.
	Verdict() Verdict
	// Attestations lists a composite's parts, or the attestation itself.
	Attestations() []*Attestation
	// Bytes is the signed JSON.
	Bytes() []byte
}

// Open checks an attestation or a composite receipt, offline. A nil error means
// that verifiers in the directory signed it; what they found is its verdict.
func (d *Directory) Open(data []byte) (Document, error) {
	if err := checkSize(data); err != nil {
		return nil, ErrBadDocument.WithCause(err)
	}
	value, err := parseObject(data, MaxDocumentSize)
	if err != nil {
		return nil, ErrBadDocument.WithCause(err)
	}
	var document Document
	if value.Get("version").Is(compositeVersion) {
		document, err = d.openComposite(value)
	} else {
		document, err = d.openAttestation(value)
	}
	if err != nil {
		return nil, err
	}
	return document, nil
}

func parseObject(data []byte, limit int) (*signed.Value, error) {
	if len(data) > limit {
		return nil, fmt.Errorf("it is over %d bytes", limit)
	}
	value, err := signed.Parse(bytes.Clone(data))
	if err != nil {
		return nil, errors.Unwrap(err) // The refusal's fix speaks of signed documents only.
	}
	if !value.IsObject() {
		return nil, errors.New("it is not a JSON object")
	}
	return value, nil
}

// header holds the members that every signed document of this package has.
type header struct {
	Version   string             `json:"version"`
	ID        Hash               `json:"id,omitzero"`
	Key       keychain.PublicKey `json:"key"`
	SignedAt  string             `json:"signedAt"`
	Signature string             `json:"signature,omitzero"`
}

func (h *header) head() *header { return h }

// body is a pointer to a struct that embeds a header.
type body interface{ head() *header }

// sealed is what a good signature establishes.
type sealed struct {
	id       Hash
	key      keychain.PublicKey
	signedAt time.Time
	raw      []byte
}

// seal fills in the document's header and signs it.
func seal(signer *keychain.Identity, version string, document body) (sealed, error) {
	now, head := wiretime.Truncate(time.Now()), document.head()
	*head = header{Version: version, Key: signer.PublicKey(), SignedAt: wiretime.Format(now)}
	content, err := signed.Canonical(document)
	if err != nil {
		return sealed{}, err
	}
	head.ID = escrow.HashOf(content)
	raw, err := signed.Sign(signer, document, signatureMember)
	return sealed{id: head.ID, key: head.Key, signedAt: now, raw: raw}, err
}

// unseal checks value's id and signature, and decodes it into document. Whose key
// it is, is for the caller to judge.
func unseal(value *signed.Value, version string, document body) (sealed, error) {
	if got := value.Get("version"); !got.Is(version) {
		return sealed{}, because(ErrBadDocument, "need version %s, got %.64q", version, got.Describe())
	}
	content, err := value.Canonical(idMember, signatureMember)
	if err != nil {
		return sealed{}, ErrBadDocument.WithCause(err)
	}
	s := sealed{id: escrow.HashOf(content), raw: value.Raw()}
	if !value.Get(idMember).Is(s.id.String()) {
		return sealed{}, because(ErrAltered, "the id is not the hash of the content")
	}
	s.key, _ = value.Get("key").PublicKey() // A malformed key verifies nothing.
	if value.Verify(signatureMember, s.key) != nil {
		return sealed{}, because(ErrAltered, "the signature does not fit")
	}

	if err := json.Unmarshal(s.raw, document, json.RejectUnknownMembers(true)); err != nil {
		return sealed{}, ErrBadDocument.WithCause(err)
	}
	var ok bool
	if s.signedAt, ok = wiretime.Parse(document.head().SignedAt); !ok {
		return sealed{}, because(ErrBadDocument, "signedAt is not a time")
	}
	return s, nil
}

// ID returns the hash of the document without its id and signature.
func (s *sealed) ID() Hash { return s.id }

// Key returns the key that signed. [Directory.Signer] says whose it is.
func (s *sealed) Key() keychain.PublicKey { return s.key }

// SignedAt returns when the document was made, by its signer's clock.
func (s *sealed) SignedAt() time.Time { return s.signedAt }

// Bytes returns the signed JSON. Do not change it.
func (s *sealed) Bytes() []byte { return s.raw }

// MarshalJSON returns the signed JSON.
func (s *sealed) MarshalJSON() ([]byte, error) { return s.raw, nil }
