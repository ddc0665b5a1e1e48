package protocol

import "github.com/pillar-go/pillar/refusal"

// Faults in the form of a request.
var (
	ErrBodyInvalid      = define("request_body_invalid", 400, "Post one JSON object, as application/json")
	ErrBodyTooLarge     = define("request_body_too_large", 413, "A JSON request may have 128 KiB; the ciphertext belongs in the PUT to upload.url")
	ErrChallengeRequest = define("challenge_request_invalid", 400, "Ask with an action (reserve, finalize or redeem) and your whole UUAID as agent_uuaid")
	ErrObjectIDRequired = define("object_id_required", 400, "To finalize or redeem, name the object in object_id by its 64 lower-case hex digits")
	ErrObjectIDGiven    = define("object_id_not_allowed", 400, "Leave object_id out when you reserve; the challenge brings one")
	ErrSignedMalformed  = define("signed_request_malformed", 400, "Send payload (v, audience, challenge, request), its payloadHash and exactly one ed25519 signature")
	ErrReserveMalformed = define("reserve_request_malformed", 400, "A reserve needs recipient_uuaid, ciphertext_sha256 in hex, a positive ciphertext_bytes and an RFC 3339 expires_at")
	ErrWrongEndpoint    = define("action_endpoint_mismatch", 400, "Post the request to the route that is named after its action")
	ErrMethodNotAllowed = define("method_not_allowed", 405, "An object takes PUT with an upload ticket, or GET with a download ticket")
	ErrNoRoute          = define("not_found", 404, "Check the URL: a broker serves POST /pillar/blobs/<step>, /objects/<id> and GET /healthz")
	ErrInternal         = define("internal_error", 500, "The broker failed; try once more, then give its operator the time and the route")
)

// Faults in the proof of who is asking.
var (
	ErrChallengeUnknown  = define("challenge_unknown", 401, "This broker did not issue that challenge, or has restarted since; get a new one")
	ErrChallengeExpired  = define("challenge_expired", 401, "The challenge is past its expires_at; get a new one and use it at once")
	ErrChallengeConsumed = define("challenge_consumed", 409, "A challenge serves one request; get a new one and sign again")
	ErrChallengeMismatch = define("challenge_mismatch", 401, "Echo the challenge unchanged, in a request with the same action, agent_uuaid and object_id")
	ErrChallengeRate     = define("challenge_rate_limited", 429, "Your network has had its max_per_minute challenges; come back after retry_after_seconds")
	ErrKeyInactive       = define("registry_key_inactive", 401, "No current badge gives this UUAID that key and keyId; use the badge's, or sign as self-certified:ed25519")
	ErrNotSelfCertified  = define("self_certified_uuaid_mismatch", 401, "The key does not self-certify this UUAID; use the agent UUAID that derives from it, or get a badge")
	ErrBadgesOnly        = define("self_certified_disabled", 401, "This broker serves badge holders only; sign with the keyId of your registry badge")
	ErrRegistryDown      = define("registry_unavailable", 503, "The registry gave no usable answer; try again in a minute. A self-certified identity does not need it")
	ErrSignatureInvalid  = define("signature_invalid", 401, "Sign the RFC 8785 form of payload with the key that the signature names")
)

// Limits.
var (
	ErrObjectTooLarge   = define("object_too_large", 413, "This broker takes objects of up to max_bytes; split the file")
	ErrExpiryOutOfRange = define("expiry_out_of_range", 400, "Choose an expires_at from min_ttl_ms to max_ttl_ms ahead, and check your clock")
	ErrTTLExceeded      = define("self_certified_ttl_exceeded", 400, "Without a registry badge a blob is kept for max_ttl_ms at most; choose an earlier expires_at")
	ErrDailyQuota       = define("daily_quota_exceeded", 429, "This identity has used its objects or bytes for 24 hours; come back after retry_after_seconds")
	ErrNetworkQuota     = define("self_certified_ip_quota_exceeded", 429, "Senders without a badge on your network have used their share for 24 hours; come back after retry_after_seconds")
	ErrPoolFull         = define("self_certified_pool_full", 507, "The part of the store for senders without a badge is full; send later, or through another broker")
	ErrStoreFull        = define("store_full", 507, "The broker has no room until some blobs expire; send later, or through another broker")
)

// Faults in sending an object.
var (
	ErrNoReservation      = define("reservation_not_found", 404, "This identity has no reservation with that object_id; reserve first")
	ErrNotFinalizable     = define("reservation_not_finalizable", 409, "The object has been finalized or quarantined before; another send needs a new reservation")
	ErrReservationExpired = define("reservation_expired", 410, "A reservation lasts max_age_ms, and never beyond its expires_at; start again with a new one")
	ErrNotUploaded        = define("upload_not_found", 422, "Nothing was uploaded, so the object is quarantined; reserve again, and PUT before you finalize")
	ErrUploadMismatch     = define("upload_integrity_mismatch", 422, "The bytes do not have the reserved hash and size; upload the right ones, or reserve again")
	ErrUploadTicket       = define("upload_ticket_invalid", 403, "Use upload.url unchanged and within expiresIn seconds; after that, reserve again")
	ErrUploadNotAccepted  = define("upload_not_accepted", 409, "The reservation is finished, quarantined or lapsed; another upload needs a new one")
	ErrContentLength      = define("content_length_mismatch", 411, "Announce the reserved size, expected_bytes, in Content-Length")
	ErrUploadTooLarge     = define("upload_too_large", 413, "The body ran past the reserved size; send expected_bytes and stop")
	ErrUploadFailed       = define("upload_failed", 400, "The upload broke off or took too long; PUT it again while the ticket lasts")
)

// Faults in fetching an object.
var (
	ErrNotRecipient   = define("not_recipient", 403, "Only the UUAID that the sender named can redeem this blob")
	ErrUnavailable    = define("blob_unavailable", 409, "The object was never finalized, or has been quarantined; have it sent again")
	ErrExpired        = define("blob_expired", 410, "The blob's time is up; have it sent again")
	ErrRedeemLimit    = define("redeem_limit_reached", 410, "The blob has had its max_redeems downloads; have it sent again")
	ErrNotFound       = define("blob_not_found", 404, "The broker knows no such object; check the broker's URL, or have the blob sent again")
	ErrStoredMissing  = define("stored_blob_missing", 404, "The broker has lost the object's file; have it sent again")
	ErrStoredCorrupt  = define("stored_blob_corrupt", 422, "The object's file was damaged at the broker; have it sent again")
	ErrDownloadTicket = define("download_ticket_invalid", 403, "The ticket is wrong, lapsed or used up; redeem the blob again")
)

// Refusals holds every refusal of a broker by its code.
var Refusals = map[string]*refusal.Error{}

func define(code string, status int, fix string) *refusal.Error {
	Refusals[code] = &refusal.Error{Code: code, Status: status, Fix: fix}
	return Refusals[code]
}
