package refusal

import "slices"

const fixReseal = "Seal the envelope again with a Pillar library and send its bytes unchanged"

// Faults in an envelope.
var (
	ErrBadJSON                 = define("bad-json", 400, "Send one JSON object in UTF-8, with no repeated member name and at most 64 levels of nesting")
	ErrNotObject               = define("not-object", 400, fixReseal)
	ErrBadVersion              = define("bad-version", 400, "Use envelope version uuaid-pillar-envelope/2")
	ErrMissingOrBadAlg         = define("missing-or-bad-alg", 400, fixReseal)
	ErrAlgNotActive            = define("alg-not-active", 400, "The verifier has switched this signature algorithm off; ask its operator which to use")
	ErrKeyIDSenderMismatch     = define("keyId-sender-mismatch", 400, "Put the sender's UUAID in transportSignature.keyId, or attach a delegation from the sender")
	ErrBadPublicKey            = define("bad-publicKey", 400, "Write the Ed25519 public key as 64 hex digits")
	ErrWeakPublicKey           = define("weak-publicKey", 400, "Use the key of a normally generated identity; this one is not a point of prime order")
	ErrBadSignatureEncoding    = define("bad-signature-encoding", 400, fixReseal)
	ErrMissingEnc              = define("missing-enc", 400, fixReseal)
	ErrEncAlgNotSupported      = define("enc-alg-not-supported", 400, "Encrypt the payload with x25519-hkdf-sha256-aes256gcm")
	ErrEncAlgNotActive         = define("enc-alg-not-active", 400, "The verifier has switched this encryption algorithm off; ask its operator which to use")
	ErrBadEPK                  = define("bad-epk", 400, fixReseal)
	ErrBadIV                   = define("bad-iv", 400, fixReseal)
	ErrBadCT                   = define("bad-ct", 400, fixReseal)
	ErrBadCanonical            = define("bad-canonical", 400, "Keep fractions and out-of-range numbers out of a signed document")
	ErrBadSignature            = define("bad-signature", 400, "The signature does not fit this content and key; sign again and change nothing afterwards")
	ErrVerifyThrew             = define("verify-threw", 400, "The verifier could not process the signature; sign again and change nothing afterwards")
	ErrPublicKeySenderMismatch = define("publicKey-sender-mismatch", 400, "Sign with the key that owns the sender's UUAID, or attach a delegation from the sender")
	ErrBadRecipient            = define("bad-recipient", 400, "Name the recipient by its whole UUAID, uuaid:<namespace>:<type>:<local id>")
	ErrBadField                = define("bad-field", 400, "An envelope needs a UUAID as sender, an id and a kind of 1 to 256 bytes, and an RFC 3339 createdAt")
	ErrDelegationInvalid       = define("delegation-invalid", 403, "Get a current delegation from the principal that names this key and covers this use")
)

// A carrier's reasons for not taking a sound envelope.
var (
	ErrRateLimited        = define("rate-limited", 429, "Slow down: a budget counts the last 60 s, so wait 5 s and double the wait up to 60 s")
	ErrBodyTooLarge       = define("body-too-large", 413, "The envelope is over this carrier's limit for your tier; a blob carries larger payloads")
	ErrStaleEnvelope      = define("stale-envelope", 400, "Check your clock and seal again; createdAt has to be within 24 h of the carrier's time")
	ErrCarrierFull        = define("carrier-full", 503, "This carrier has no room for your mail until some expires; rely on your other carriers meanwhile")
	ErrEnvelopeIDConflict = define("envelope-id-conflict", 409, "The carrier holds other content from this sender under this id; give new mail a new id")
	ErrUploadIncomplete   = define("upload-incomplete", 408, "The request body broke off or came too slowly; send it again")
)

// A carrier's reasons for not serving an inbox. A bad signature or delegation
// is [ErrBadSignature] or [ErrDelegationInvalid] with status 401.
var (
	ErrMissingAuthHeaders            = define("missing-auth-headers", 401, "An inbox read needs the headers x-pillar-pubkey, x-pillar-ts and x-pillar-sig")
	ErrBadPubkey                     = define("bad-pubkey", 401, "Put the 64 hex digits of your Ed25519 public key in x-pillar-pubkey")
	ErrBadSigEncoding                = define("bad-sig-encoding", 401, "Put the 128 hex digits of the signature in x-pillar-sig")
	ErrClockSkew                     = define("clock-skew", 401, "Set your clock: it has to be within 5 min of the server's, and no retry passes until it is")
	ErrUUAIDPubkeyMismatch           = define("uuaid-pubkey-mismatch", 401, "This key does not own the inbox; read your own, or attach the owner's delegation")
	ErrDelegationUnparseable         = define("delegation-unparseable", 401, "Put the delegation's JSON text, not an encoding of it, in x-pillar-delegation")
	ErrDelegationTooLarge            = define("delegation-too-large", 401, "Use a delegation of at most 8,192 bytes")
	ErrDelegationPrincipalMismatch   = define("delegation-principal-mismatch", 401, "Attach a delegation that the owner of this inbox issued")
	ErrDelegationDelegateKeyMismatch = define("delegation-delegate-key-mismatch", 401, "The delegation was issued to another key; sign the request with that one")
	ErrDelegationInboxDenied         = define("delegation-inbox-denied", 401, `Get a delegation whose kinds include "inbox" or "*"`)
	ErrBadQuery                      = define("bad-query", 400, "Give since as a whole number from 0 to 2^53-1, and wait as seconds from 0 up")
	ErrBusy                          = define("busy", 503, "All long-poll slots are taken; read with wait=0, or try again in 2 s or more")
)

// Refusals that are not about one route.
var (
	ErrNotAdmitted = define("not-admitted", 403, "This carrier is private; ask its operator to admit the agent, or use another")
	ErrNotFound    = define("not-found", 404, "Check the URL: a carrier serves POST /v1/envelopes, GET /v1/inbox/<uuaid> and GET /v1/health")
	ErrNotASeed    = define("not-a-seed", 404, "This carrier has no seed identity, so it cannot be enrolled as a seed")
	ErrUnavailable = define("unavailable", 503, "The server is stopping or cannot reach its store; try again shortly")
	ErrInternal    = define("internal-error", 500, "The server failed; try again, and tell its operator if it keeps failing")
)

// Refusals that a client makes itself.
var (
	ErrCarrierUnreachable = define("carrier-unreachable", 0, "No carrier answered; check their URLs and your network, and try again")
	ErrCarrierBadResponse = define("carrier-bad-response", 0, "The answer was not a carrier's; check the URL and any proxy, or use another carrier")
	ErrOverTierLimit      = define("over-tier-limit", 0, "The envelope is over your tier's size limit; use a blob, or install a larger grant")
	ErrBlobTooLarge       = define("blob-too-large", 0, "Split what is over 50 MiB, and send a blob in place of an envelope over 2 MiB")
	ErrBlobKeyUnproven    = define("blob-key-unproven", 0, "Use a self-certified identity such as pillar init mints, or get a registry badge for this key")
	ErrSenderKeyNotActive = define("sender-key-not-active", 0, "Nothing vouches for the sender's key; it has to be self-certified or named in a registry badge")
	ErrBadUUAID           = define("bad-uuaid", 0, "Write the whole UUAID, uuaid:<namespace>:<type>:<local id>")
	ErrKeyUUAIDMismatch   = define("key-uuaid-mismatch", 0, "This public key does not own that UUAID; copy both again from their owner")
	ErrBadPayload         = define("bad-payload", 0, "A payload has to be exactly one JSON value")
	ErrWrongRecipient     = define("wrong-recipient", 0, "The envelope is addressed to another UUAID; only that identity can read it")
	ErrDecryptFailed      = define("decrypt-failed", 0, "The ciphertext was not made for this key and envelope; have its sender seal it anew")
)

var known []*Error

func define(code string, status int, fix string) *Error {
	refused := &Error{Code: code, Status: status, Fix: fix}
	known = append(known, refused)
	return refused
}

// All lists the refusals of this package.
func All() []*Error { return slices.Clone(known) }

// Lookup returns the refusal of this package that has the given code, any
// detail aside, or nil.
func Lookup(code string) *Error {
	code = family(code)
	for _, refused := range known {
		if refused.Code == code {
			return refused
		}
	}
	return nil
}
