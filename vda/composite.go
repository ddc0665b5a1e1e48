package vda

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"slices"

	"github.com/pillar-go/pillar/internal/signed"
)

const (
	compositeVersion = "pillar-vda-composite/1"
	maxParts         = 1000
)

// Composite is a receipt made of several attestations, whose verdict is the worst
// of theirs. It is signed as a whole, so no part can be taken out.
type Composite struct {
	sealed
	subject string
	parts   []*Attestation
}

type compositeBody struct {
	header
	Subject      string           `json:"subject"`
	Attestations []jsontext.Value `json:"attestations"`
}

// Compose signs a receipt of 1 to 1,000 attestations, by any verifiers. subject
// says what they are about, such as an order. Order and repeats make no difference.
func (v *Verifier) Compose(subject string, attestations ...*Attestation) (*Composite, error) {
	parts := slices.Clone(attestations)
	slices.SortFunc(parts, byID)
	parts = slices.CompactFunc(parts, func(a, b *Attestation) bool { return a.id == b.id })

	subject, err := checkComposite(subject, len(parts))
	if err != nil {
		return nil, err
	}
	body := compositeBody{Subject: subject}
	for _, part := range parts {
		body.Attestations = append(body.Attestations, part.raw)
	}
	signedBody, err := seal(v.identity, compositeVersion, &body)
	if err != nil {
		return nil, err
	}
	if len(signedBody.raw) > MaxDocumentSize {
		return nil, because(ErrBadDocument, "it would be over %d bytes", MaxDocumentSize)
	}
	return &Composite{sealed: signedBody, subject: subject, parts: parts}, nil
}

func byID(a, b *Attestation) int { return bytes.Compare(a.id[:], b.id[:]) }

// checkComposite returns the subject in normal form.
func checkComposite(subject string, parts int) (string, error) {
	var s speller
	if subject = s.text("subject", subject); parts < 1 || parts > maxParts {
		s.refuse("attestations", "need 1 to %d, got %d", maxParts, parts)
	}
	if s.fault != nil {
		return "", ErrBadDocument.WithCause(s.fault)
	}
	return subject, nil
}

func (d *Directory) openComposite(value *signed.Value) (c *Composite, err error) {
	var body compositeBody
	c = &Composite{}
	if c.sealed, err = unseal(value, compositeVersion, &body); err != nil {
		return nil, err
	}
	if _, err := d.Signer(c); err != nil {
		return nil, err
	}
	if c.subject, err = checkComposite(body.Subject, len(body.Attestations)); err != nil {
		return nil, err
	}
	for i, data := range body.Attestations {
		part, err := d.OpenAttestation(data)
		if err != nil {
			return nil, fmt.Errorf("attestation %d: %w", i+1, err)
		}
		c.parts = append(c.parts, part)
	}
	return c, nil
}

// Subject returns what the receipt is about, in its signer's words.
func (c *Composite) Subject() string { return c.subject }

// Attestations returns the parts.
func (c *Composite) Attestations() []*Attestation { return slices.Clone(c.parts) }

// Verdict returns the worst verdict among the parts.
func (c *Composite) Verdict() Verdict {
	verdicts := make([]Verdict, len(c.parts))
	for i, part := range c.parts {
		verdicts[i] = part.Verdict()
	}
	return worst(verdicts...)
}
