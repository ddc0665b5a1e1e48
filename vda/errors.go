package vda

import (
	"fmt"

	"github.com/pillar-go/pillar/refusal"
)

// Faults in what is to be attested.
var (
	ErrBadClaim    = &refusal.Error{Code: "vda-bad-claim", Fix: "Correct the claim's field that the cause names"}
	ErrUnknownKind = &refusal.Error{Code: "vda-unknown-kind", Fix: "Use transfer, data-delivery, message-delivery, media-availability or fiat-settlement"}
	ErrBadProof    = &refusal.Error{Code: "vda-bad-proof", Fix: "Give the proof that the recipient or the issuer made for this claim, unchanged"}
	ErrBadX402     = &refusal.Error{Code: "vda-bad-x402", Fix: "Give a successful x402 settlement and the one payment requirement that it answers"}
)

// Faults in what is to be checked.
var (
	ErrBadDocument     = &refusal.Error{Code: "vda-bad-document", Fix: "Give a version 1 attestation or composite receipt"}
	ErrAltered         = &refusal.Error{Code: "vda-altered", Fix: "The content is not what was signed; get the document again from its verifier"}
	ErrUnknownVerifier = &refusal.Error{Code: "vda-unknown-verifier", Fix: "Use a key directory that lists the signing key, if you trust its holder"}
	ErrKeyRetired      = &refusal.Error{Code: "vda-key-retired", Fix: "The key signed after it was rotated out; have the verifier attest with its new key"}
	ErrKeyRevoked      = &refusal.Error{Code: "vda-key-revoked", Fix: "Nothing that this key signed counts; have the claim attested again"}
	ErrBadDirectory    = &refusal.Error{Code: "vda-bad-directory", Fix: "Give a key directory, and change it only by appending valid records"}
)

func because(refused *refusal.Error, format string, args ...any) error {
	return refused.WithCause(fmt.Errorf(format, args...))
}
