// Package protocol holds what a blob broker and its clients have to agree on:
// the routes' documents, the signed wrapper and the refusals.
package protocol

import (
	"encoding/json/jsontext"
	"strings"

	"github.com/pillar-go/pillar/keychain"
)

const (
	// Audience keeps a signed request from counting as any other document.
	Audience = "uuaid:pillar-blob:v1"
	// SelfCertifiedKeyID is the keyId of a signer that presents no badge.
	SelfCertifiedKeyID = "self-certified:ed25519"
	// MaxObjectBytes is the size of the largest object.
	MaxObjectBytes = 50 << 20
	// MaxDocumentBytes bounds a JSON request or reply.
	MaxDocumentBytes = 128 << 10

	// ChallengePath is the route that issues challenges.
	ChallengePath = "/pillar/blobs/challenge"
)

// Action is what a signed request asks for.
type Action string

// The actions.
const (
	Reserve  Action = "reserve"
	Finalize Action = "finalize"
	Redeem   Action = "redeem"
)

// Path returns the action's route.
func (a Action) Path() string { return "/pillar/blobs/" + string(a) }

// Subject says who wants to do what. It is the body of a request for a challenge.
type Subject struct {
	Action Action         `json:"action"`
	Agent  keychain.UUAID `json:"agent_uuaid"`
	Object string         `json:"object_id,omitzero"`
}

// Challenge entitles its subject to one signed request.
type Challenge struct {
	Subject
	ExpiresAt string `json:"expires_at"`
	Nonce     string `json:"nonce"`
}

// Terms are what a sender reserves.
type Terms struct {
	Recipient keychain.UUAID `json:"recipient_uuaid,omitzero"`
	SHA256    string         `json:"ciphertext_sha256,omitzero"`
	Bytes     int64          `json:"ciphertext_bytes,omitzero"`
	ExpiresAt string         `json:"expires_at,omitzero"`
}

// Request is what a signed request asks. Only a reserve has terms.
type Request struct {
	Subject
	Terms
}

// Payload is the signed part of a request.
type Payload struct {
	V         int            `json:"v"`
	Audience  string         `json:"audience"`
	Challenge jsontext.Value `json:"challenge"`
	Request   Request        `json:"request"`
}

// Ticket admits its bearer to one object for a while.
type Ticket struct {
	URL       string `json:"url"`
	ExpiresIn int64  `json:"expiresIn"`
	// Path is URL less the broker's own address. A broker adds it when it had to
	// guess that address, which a proxy may hide from it.
	Path string `json:"path,omitzero"`
}

// Object describes a finalized object.
type Object struct {
	ID     string         `json:"object_id"`
	Sender keychain.UUAID `json:"sender_uuaid"`
	Terms
}

// Reserved is the reply to a reserve.
type Reserved struct {
	Object    string `json:"object_id"`
	ExpiresAt string `json:"expires_at"`
	Upload    Ticket `json:"upload"`
}

// Finalized is the reply to a finalize.
type Finalized struct {
	Blob Object `json:"blob_ref"`
}

// Redeemed is the reply to a redeem.
type Redeemed struct {
	Blob     Object `json:"blob"`
	Download Ticket `json:"download"`
}

// Refusal is the body of every reply that is not a success.
type Refusal struct {
	Error string `json:"error"`
	Code  string `json:"code"`
	Fix   string `json:"fix"`
	Numbers
}

// Numbers are the limits that a refusal's fix names.
type Numbers struct {
	RetryAfterSeconds int64 `json:"retry_after_seconds,omitzero"`
	MaxPerMinute      int64 `json:"max_per_minute,omitzero"`
	MaxBytes          int64 `json:"max_bytes,omitzero"`
	MaxObjects        int64 `json:"max_objects,omitzero"`
	MinTTLMillis      int64 `json:"min_ttl_ms,omitzero"`
	MaxTTLMillis      int64 `json:"max_ttl_ms,omitzero"`
	MaxAgeMillis      int64 `json:"max_age_ms,omitzero"`
	ExpectedBytes     int64 `json:"expected_bytes,omitzero"`
	MaxRedeems        int64 `json:"max_redeems,omitzero"`
}

// IsID reports whether text is 64 hex digits in lower case, as an object's id and
// its hash are.
func IsID(text string) bool {
	return len(text) == 64 && strings.Trim(text, "0123456789abcdef") == ""
}
