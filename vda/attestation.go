package vda

import (
	"encoding/json/jsontext"
	"errors"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/keychain"
)

const (
	attestationVersion = "pillar-vda-attestation/1"
	maxAttestationSize = 16 << 10
	maxReasonSize      = 512
)

// Attestation is one verifier's signed verdict on one claim. It never changes, and
// is safe for concurrent use.
type Attestation struct {
	sealed
	claim   Claim
	claimID Hash
	found   Observation
}

type attestationBody struct {
	header
	Claim    jsontext.Value `json:"claim"`
	Verdict  Verdict        `json:"verdict"`
	Reason   string         `json:"reason,omitzero"`
	Evidence Hash           `json:"evidence,omitzero"`
}

// signAttestation takes a claim in normal form.
func signAttestation(signer *keychain.Identity, claim Claim, found Observation) (*Attestation, error) {
	canonical, err := marshalNormal(claim)
	if err != nil {
		return nil, err
	}
	body := attestationBody{Claim: canonical, Verdict: found.Verdict, Reason: found.Reason, Evidence: found.Evidence}
	a := &Attestation{claim: claim, claimID: escrow.HashOf(canonical), found: body.observation(claim)}
	body.Verdict, body.Reason = a.found.Verdict, a.found.Reason
	if a.sealed, err = seal(signer, attestationVersion, &body); err != nil {
		return nil, err
	}
	return a, nil
}

func (b *attestationBody) observation(claim Claim) Observation {
	return Observation{Verdict: b.Verdict.limitedTo(claim), Reason: printable.Cut(b.Reason, maxReasonSize), Evidence: b.Evidence}
}

// OpenAttestation is [Directory.Open] for a single attestation.
func (d *Directory) OpenAttestation(data []byte) (*Attestation, error) {
	value, err := parseObject(data, maxAttestationSize)
	if err != nil {
		return nil, ErrBadDocument.WithCause(err)
	}
	return d.openAttestation(value)
}

func (d *Directory) openAttestation(value *signed.Value) (a *Attestation, err error) {
	if len(value.Raw()) > maxAttestationSize {
		return nil, because(ErrBadDocument, "it is no composite, and over %d bytes", maxAttestationSize)
	}
	var body attestationBody
	a = &Attestation{}
	if a.sealed, err = unseal(value, attestationVersion, &body); err != nil {
		return nil, err
	}
	if _, err := d.Signer(a); err != nil {
		return nil, err
	}
	a.claim, a.claimID, err = readSignedClaim(value.Get("claim"))
	if err != nil && !errors.Is(err, ErrUnknownKind) {
		return nil, err
	}
	a.found = body.observation(a.claim)
	return a, nil
}

// Claim returns what was attested, or nil if this version does not know its kind.
func (a *Attestation) Claim() Claim { return a.claim }

// ClaimID returns the claim's [ClaimID].
func (a *Attestation) ClaimID() Hash { return a.claimID }

// Verdict returns what the verifier found. An unknown verdict is [Unsupported], a
// claim of an unknown kind at best that, and a fiat settlement at best
// [IssuerAttested], whatever was signed.
func (a *Attestation) Verdict() Verdict { return a.found.Verdict }

// Reason returns the verifier's explanation, as one printable line.
func (a *Attestation) Reason() string { return a.found.Reason }

// Evidence returns the hash of what the verifier judged by, or the zero hash.
func (a *Attestation) Evidence() Hash { return a.found.Evidence }

// Attestations returns a itself, as a [Document].
func (a *Attestation) Attestations() []*Attestation { return []*Attestation{a} }
