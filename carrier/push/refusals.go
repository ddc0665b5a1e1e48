package push

import (
	"net/http"

	"github.com/pillar-go/pillar/refusal"
)

// A relay's reasons for refusing a registration. Besides these it sends bad-json,
// clock-skew, bad-signature, rate-limited and body-too-large.
var (
	ErrBadRegistration     = &refusal.Error{Code: "bad-registration", Status: http.StatusBadRequest, Fix: "Send a registration of version " + registrationVersion + " for this route; the code names the member at fault"}
	ErrTooManyUUAIDs       = &refusal.Error{Code: "too-many-uuaids", Status: http.StatusBadRequest, Fix: "Register at most 50 UUAIDs in one request"}
	ErrPlatformUnsupported = &refusal.Error{Code: "platform-unsupported", Status: http.StatusBadRequest, Fix: "This relay has no provider for that platform; its /v1/health lists those that it has"}
	ErrPollTokenInvalid    = &refusal.Error{Code: "polltoken-invalid", Status: http.StatusBadRequest, Fix: `A poll token is a current delegation from a registered UUAID to this relay that grants only "inbox"`}
	ErrUUAIDNotProven      = &refusal.Error{Code: "uuaid-not-proven", Status: http.StatusUnauthorized, Fix: "The key that owns each UUAID has to sign, as publicKey or in authExtra"}
	ErrWrongRelay          = &refusal.Error{Code: "wrong-relay", Status: http.StatusUnauthorized, Fix: "The registration is for another relay's key; this one's is in its /v1/health"}
	ErrReplayed            = &refusal.Error{Code: "registration-replayed", Status: http.StatusConflict, Fix: "The relay has seen this request already; sign a new one, with a new nonce"}
	ErrFull                = &refusal.Error{Code: "relay-full", Status: http.StatusServiceUnavailable, Fix: "The relay holds all the identities that it takes; tell its operator, or use another"}
)

// Failures that no relay sends.
var (
	ErrUnreachable         = &refusal.Error{Code: "relay-unreachable", Fix: "The push relay did not serve this request; check its URL and your network, and try again"}
	ErrProviderUnreachable = &refusal.Error{Code: "provider-unreachable", Fix: "The push provider did not answer; check its URL and your network"}
	ErrDeadToken           = &refusal.Error{Code: "device-token-dead", Fix: "The provider no longer knows this device; it has to register again with a new token"}
)

var (
	errNotFound = &refusal.Error{Code: refusal.ErrNotFound.Code, Status: http.StatusNotFound, Fix: "Check the URL: a push relay serves POST /v1/push/register, POST /v1/push/unregister and GET /v1/health"}
	errTooMany  = &refusal.Error{Code: refusal.ErrRateLimited.Code, Status: http.StatusTooManyRequests, Fix: "Your network has registered its share of new identities for a day; try again after Retry-After"}
)
