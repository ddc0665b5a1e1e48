package vda

import (
	"context"
	"encoding/json/jsontext"

	"github.com/pillar-go/pillar/keychain"
)

const confirmationVersion = "pillar-vda-confirmation/1"

type confirmationBody struct {
	header
	Claim jsontext.Value `json:"claim"`
}

// Confirm signs the proof of a claim: as the recipient of a [DataDelivery], who has
// hashed what it got, or as the issuer of a [FiatSettlement].
func Confirm(signer *keychain.Identity, claim Claim) ([]byte, error) {
	claim, err := Normalise(claim)
	if err != nil {
		return nil, err
	}
	switch claim := claim.(type) {
	case FiatSettlement:
	case DataDelivery:
		if !signer.PublicKey().Owns(claim.Recipient) {
			return nil, because(ErrBadClaim, "recipient: only %s can confirm this", claim.Recipient)
		}
	default:
		return nil, because(ErrBadClaim, "kind: only a data-delivery or a fiat-settlement is confirmed")
	}
	canonical, err := marshalNormal(claim)
	if err != nil {
		return nil, err
	}
	confirmation, err := seal(signer, confirmationVersion, &confirmationBody{Claim: canonical})
	return confirmation.raw, err
}

func openConfirmation[C Claim](proof []byte) (confirmed C, s sealed, err error) {
	value, err := parseObject(proof, maxProofSize)
	if err == nil {
		s, err = unseal(value, confirmationVersion, &confirmationBody{})
	}
	if err != nil {
		return confirmed, s, ErrBadProof.WithCause(err)
	}
	claim, _, err := readSignedClaim(value.Get("claim"))
	if err != nil {
		return confirmed, s, ErrBadProof.WithCause(err)
	}
	confirmed, ok := claim.(C)
	if !ok {
		return confirmed, s, because(ErrBadProof, "it confirms a %s", claim.Kind())
	}
	return confirmed, s, nil
}

var awaitingProof = Observation{Verdict: Pending, Reason: "no proof has been shown"}

func observeData(_ context.Context, claim DataDelivery, proof []byte) (Observation, error) {
	if len(proof) == 0 {
		return awaitingProof, nil
	}
	got, confirmation, err := openConfirmation[DataDelivery](proof)
	switch {
	case err != nil:
		return Observation{}, err
	case !confirmation.key.Owns(claim.Recipient):
		return Observation{}, because(ErrBadProof, "the recipient did not sign it")
	case got == claim:
		return Observation{Verified, "the recipient signed the content's hash", confirmation.id}, nil
	// Without a reference, other content may well be another delivery.
	case claim.Reference == "" || got.Reference != claim.Reference || got.Sender != claim.Sender || got.Recipient != claim.Recipient:
		return Observation{}, because(ErrBadProof, "it confirms another delivery")
	}
	return Observation{Failed, "the recipient signed for content with the hash " + got.ContentHash.String(), confirmation.id}, nil
}

// issuers is the instrument for fiat settlements: a key for each issuer's name.
type issuers map[string]keychain.PublicKey

func (i issuers) observe(_ context.Context, claim FiatSettlement, proof []byte) (Observation, error) {
	key, trusted := i[claim.Issuer]
	if !trusted {
		return blind("the verifier has no key for this issuer"), nil
	}
	if len(proof) == 0 {
		return awaitingProof, nil
	}
	got, confirmation, err := openConfirmation[FiatSettlement](proof)
	switch {
	case err != nil:
		return Observation{}, err
	case confirmation.key != key:
		return Observation{}, because(ErrBadProof, "the issuer did not sign it")
	case got == claim:
		return Observation{IssuerAttested, "the issuer signed the settlement", confirmation.id}, nil
	case got.Issuer != claim.Issuer || got.Reference != claim.Reference:
		return Observation{}, because(ErrBadProof, "it confirms another settlement")
	}
	return Observation{Failed, "the issuer signed other details under this reference", confirmation.id}, nil
}
