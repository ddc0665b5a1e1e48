package carrier

import (
	"encoding/hex"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// authenticate checks that a request is signed by the inbox's owner, or by a
// delegate who may read it, whose key it returns. Every refusal is a 401.
func authenticate(header http.Header, inbox keychain.UUAID, since int64, now time.Time) (delegate *keychain.PublicKey, err error) {
	keyHex, timestamp, signatureHex := header.Get(headerPublicKey), header.Get(headerTimestamp), header.Get(headerSignature)
	if keyHex == "" || timestamp == "" || signatureHex == "" {
		return nil, refusal.ErrMissingAuthHeaders
	}
	var key keychain.PublicKey
	if key.UnmarshalText([]byte(keyHex)) != nil {
		return nil, refusal.ErrBadPubkey
	}
	signature, err := hex.DecodeString(signatureHex)
	if err != nil || len(signature) != len(signed.Signature{}) {
		return nil, refusal.ErrBadSigEncoding
	}
	millis, err := strconv.ParseInt(timestamp, 10, 54)
	if err != nil || now.Sub(time.UnixMilli(millis)).Abs() > wiretime.MaxSkew {
		return nil, refusal.ErrClockSkew
	}
	if !key.Owns(inbox) {
		if err := checkInboxDelegation(header.Get(headerDelegation), keyHex, inbox, now); err != nil {
			return nil, err
		}
		delegate = new(key)
	}
	if !key.Verify(inboxText(inbox, since, timestamp), signature) {
		return nil, refusal.ErrBadSignature.WithStatus(http.StatusUnauthorized)
	}
	return delegate, nil
}

func checkInboxDelegation(document, keyHex string, inbox keychain.UUAID, now time.Time) error {
	if document == "" {
		return refusal.ErrUUAIDPubkeyMismatch
	}
	if len(document) > maxHeaderDocument {
		return refusal.ErrDelegationTooLarge
	}
	granted, err := delegation.Open([]byte(document), now)
	switch {
	case errors.Is(err, refusal.ErrBadJSON):
		return refusal.ErrDelegationUnparseable
	case err != nil:
		return refusal.ErrDelegationInvalid.WithDetail(refusal.Code(err)).WithStatus(http.StatusUnauthorized)
	case granted.Principal().UUAID != inbox:
		return refusal.ErrDelegationPrincipalMismatch
	case granted.DelegateKeyText() != keyHex:
		return refusal.ErrDelegationDelegateKeyMismatch
	case !granted.Covers(delegation.KindInbox):
		return refusal.ErrDelegationInboxDenied
	}
	return nil
}
