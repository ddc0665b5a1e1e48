package vda

import (
	"bytes"
	"encoding/json/v2"
	"fmt"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/internal/signed"
)

const maxClaimSize = 64 << 10

// Hash is a SHA-256 digest: of content, or as the id of a claim or a document.
type Hash = escrow.Hash

// Kind names a type of claim.
type Kind string

// The five kinds.
const (
	KindTransfer          Kind = "transfer"
	KindDataDelivery      Kind = "data-delivery"
	KindMessageDelivery   Kind = "message-delivery"
	KindMediaAvailability Kind = "media-availability"
	KindFiatSettlement    Kind = "fiat-settlement"
)

// Claim is a [Transfer], [DataDelivery], [MessageDelivery], [MediaAvailability]
// or [FiatSettlement]. The claims that this package returns are in normal form,
// and compare with ==.
type Claim interface {
	// Kind returns the claim's kind.
	Kind() Kind
	normalise(*speller) Claim
}

// Normalise returns the one spelling of claim, or [ErrBadClaim]. Every function
// that takes a claim does this first.
func Normalise(claim Claim) (Claim, error) {
	if claim == nil {
		return nil, because(ErrBadClaim, "there is no claim")
	}
	var s speller
	if claim = claim.normalise(&s); s.fault != nil {
		return nil, ErrBadClaim.WithCause(s.fault)
	}
	return claim, nil
}

// MarshalClaim returns the canonical JSON of claim's normal form, with its kind.
func MarshalClaim(claim Claim) ([]byte, error) {
	claim, err := Normalise(claim)
	if err != nil {
		return nil, err
	}
	return marshalNormal(claim)
}

func marshalNormal(claim Claim) ([]byte, error) {
	fields, err := json.Marshal(claim)
	if err != nil {
		return nil, err
	}
	value, err := signed.Parse(fmt.Appendf(nil, `{"kind":%q,%s`, claim.Kind(), fields[1:]))
	if err != nil {
		return nil, err
	}
	return value.Canonical()
}

// ClaimID returns the hash of [MarshalClaim], which all spellings of a claim share.
func ClaimID(claim Claim) (Hash, error) {
	data, err := MarshalClaim(claim)
	if err != nil {
		return Hash{}, err
	}
	return escrow.HashOf(data), nil
}

// ParseClaim reads a claim as a person or another program wrote it. It reads
// members' names in any case, and drops those that the kind does not have.
func ParseClaim(data []byte) (Claim, error) {
	value, err := parseObject(data, maxClaimSize)
	if err != nil {
		return nil, ErrBadClaim.WithCause(err)
	}
	var labelled struct {
		Kind string `json:"kind"`
	}
	if err := decodeTyped(value.Raw(), &labelled); err != nil {
		return nil, ErrBadClaim.WithCause(err)
	}
	return readClaim(labelled.Kind, value)
}

func readClaim(kind string, value *signed.Value) (Claim, error) {
	switch Kind(fold(kind)) {
	case "":
		return nil, because(ErrBadClaim, "kind: it is missing")
	case KindTransfer:
		return decodeClaim[Transfer](value)
	case KindDataDelivery:
		return decodeClaim[DataDelivery](value)
	case KindMessageDelivery:
		return decodeClaim[MessageDelivery](value)
	case KindMediaAvailability:
		return decodeClaim[MediaAvailability](value)
	case KindFiatSettlement:
		return decodeClaim[FiatSettlement](value)
	}
	return nil, because(ErrUnknownKind, "got %.64q", kind)
}

func decodeClaim[C Claim](value *signed.Value) (Claim, error) {
	var claim C
	if err := decodeTyped(value.Raw(), &claim); err != nil {
		return nil, ErrBadClaim.WithCause(err)
	}
	return Normalise(claim)
}

// readSignedClaim takes only the normal form, so that a signature never covers a
// member that readers drop. It also returns the claim's id.
func readSignedClaim(value *signed.Value) (Claim, Hash, error) {
	canonical, err := value.Canonical()
	if err != nil {
		return nil, Hash{}, because(ErrBadClaim, "it is missing")
	}
	id := escrow.HashOf(canonical)
	claim, err := readClaim(value.Get("kind").Text(), value)
	if err != nil {
		return nil, id, err
	}
	if normal, err := marshalNormal(claim); err != nil || !bytes.Equal(normal, canonical) {
		return nil, id, because(ErrBadClaim, "it was not signed in normal form")
	}
	return claim, id, nil
}
