package blob

import (
	"errors"
	"net/http"
	"slices"

	"github.com/pillar-go/pillar/refusal"
)

// Faults of a blob. Match them with [errors.Is]. A blob may also meet
// [refusal.ErrBlobTooLarge], [refusal.ErrBlobKeyUnproven] and
// [refusal.ErrSenderKeyNotActive].
var (
	ErrRefInvalid    = &refusal.Error{Code: "blob-ref-invalid", Fix: "The reference is malformed, altered or meant for other mail; have its sender make a new one"}
	ErrExpired       = &refusal.Error{Code: "blob-expired", Fix: "The blob's time at the broker has run out; have its sender upload it anew"}
	ErrNotFound      = &refusal.Error{Code: "blob-not-found", Fix: "The broker does not hold the blob; have its sender upload it anew"}
	ErrIntegrity     = &refusal.Error{Code: "blob-integrity-failed", Fix: "The stored bytes are not those that the sender signed for; have the blob uploaded anew"}
	ErrEmpty         = &refusal.Error{Code: "blob-empty", Fix: "A blob holds at least one byte; there is nothing to send"}
	ErrNoBroker      = &refusal.Error{Code: "blob-no-broker", Fix: "Blobs go through a broker and none is configured; name one, or run one with pillar-blob serve"}
	ErrForeignBroker = &refusal.Error{Code: "blob-foreign-broker", Fix: "The sender chose a broker that you have not configured; add it to yours, or fetch this blob explicitly"}
)

// Failures of a broker that gave no code of its own. One that does gives a
// [*refusal.Error] with that code.
var (
	ErrBrokerUnreachable = &refusal.Error{Code: "blob-broker-unreachable", Status: http.StatusServiceUnavailable, Fix: "No broker's answer came back; check its URL and your network, and try again"}
	ErrBrokerNotFound    = &refusal.Error{Code: "blob-broker-not-found", Status: http.StatusNotFound, Fix: "The broker has no such object or route; check its URL, or have the blob sent again"}
	ErrBrokerExpired     = &refusal.Error{Code: "blob-broker-expired", Status: http.StatusGone, Fix: "The object or the reservation has lapsed at the broker; send the blob again"}
	ErrBrokerReplay      = &refusal.Error{Code: "blob-broker-replay", Status: http.StatusConflict, Fix: "The broker has had this request before; start again"}
	ErrBrokerRejected    = &refusal.Error{Code: "blob-broker-rejected", Fix: "The broker or its proxy refused without a code; show its operator the HTTP status"}
)

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
