package directory

import (
	"net/http"

	"github.com/pillar-go/pillar/refusal"
)

// A directory's reasons for not enrolling a seed. Besides these it sends
// address-not-public, bad-signature, clock-skew, rate-limited and
// body-too-large.
var (
	ErrBadEnrolment    = &refusal.Error{Code: "bad-enrolment", Status: http.StatusBadRequest, Fix: "POST one JSON object with the seed's http or https url of up to 256 bytes, and an operator and a region of up to 64 printable bytes"}
	ErrSeedUnreachable = &refusal.Error{Code: "seed-unreachable", Status: http.StatusUnprocessableEntity, Fix: "The directory got no seed-info from that URL in time; check that the seed runs, and that its proxy serves /v1/ without a redirect"}
	ErrSeedInfoInvalid = &refusal.Error{Code: "seed-info-invalid", Status: http.StatusUnprocessableEntity, Fix: "GET /v1/seed-info at that URL has to answer with a seed's signed document"}
	ErrSeedURLMismatch = &refusal.Error{Code: "seed-url-mismatch", Status: http.StatusUnprocessableEntity, Fix: "The seed-info there names another URL; announce the seed's public URL as it is configured"}
	ErrSeedMoved       = &refusal.Error{Code: "seed-moved", Status: http.StatusConflict, Fix: "This key is enrolled at another URL; only a newer announcement that it has signed moves the record"}
	ErrFull            = &refusal.Error{Code: "directory-full", Status: http.StatusServiceUnavailable, Fix: "The directory holds all the seeds that it takes; try again another day, or join another"}
)

// A directory's reasons for not answering about a seed.
var (
	ErrUnknownSeed = &refusal.Error{Code: "unknown-seed", Status: http.StatusNotFound, Fix: "No seed of this UUAID is enrolled here; announce it first"}
	ErrNoGrant     = &refusal.Error{Code: "no-grant", Status: http.StatusNotFound, Fix: "A seed earns a grant from the rung steady up, while it passes its probes; see its status"}
)

var (
	errNotFound = &refusal.Error{Code: refusal.ErrNotFound.Code, Status: http.StatusNotFound, Fix: "Check the URL: a directory serves GET /directory.json, POST /v1/seeds and GET /v1/seeds[/<uuaid>[/grant]]"}
	errBusy     = &refusal.Error{Code: refusal.ErrBusy.Code, Status: http.StatusServiceUnavailable, Fix: "The directory is checking many other seeds; try again in a few seconds"}
	errTooMany  = &refusal.Error{Code: refusal.ErrRateLimited.Code, Status: http.StatusTooManyRequests, Fix: "Your network has enrolled its share of new seeds for a day; try again after Retry-After"}
)

// Why a probe fails, beside the refusals of enrolment and of the seed itself.
// Only the codes are published.
var (
	errUnhealthy  = &refusal.Error{Code: "seed-unhealthy", Fix: "GET /v1/health did not answer with ok: true"}
	errKeyChanged = &refusal.Error{Code: "seed-key-changed", Fix: "Another key signs the seed-info at this URL"}
	errMailLost   = &refusal.Error{Code: "probe-mail-lost", Fix: "The seed accepted an envelope and did not serve it back"}
	errRefused    = &refusal.Error{Code: "probe-refused", Fix: "The seed refused the probe with a code of its own"}
)
