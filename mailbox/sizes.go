package mailbox

import (
	"errors"
	"fmt"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

// The refusals here keep the wire's codes, whose own fixes speak of envelopes, and say
// what to do in terms of the payload.

// fitsNoEnvelope spares sealing a payload only to measure it. Sealing doubles it.
func fitsNoEnvelope(size int) bool { return 2*size > tier.MaxBodyBytes }

func tooLarge(format string, args ...any) error {
	return &refusal.Error{Code: refusal.ErrBlobTooLarge.Code, Fix: fmt.Sprintf(format, args...)}
}

// checkBlobSize refuses a payload that cannot travel in any way.
func checkBlobSize(size int) error {
	if size > blob.MaxSize {
		return tooLarge("The payload is %d bytes, and even a blob holds only %d; split it", size, blob.MaxSize)
	}
	return nil
}

// needsBroker explains the carriers' refusal of a payload that a blob would hold.
func needsBroker(size int, refused error) error {
	const kib = 1 << 10
	inline := tier.Community.Budget().MaxBodyBytes/2 - kib // The rest of the envelope needs room too.
	explained, ok := errors.AsType[*refusal.Error](refused)
	if !ok {
		return refused
	}
	return &refusal.Error{Code: explained.Code, Status: explained.Status, Cause: explained.Cause, Fix: fmt.Sprintf(
		"The payload is %d KiB, and about %d KiB fits inline by default; send less, or give both agents a broker "+
			"(HomeConfig.Brokers or pillar init --broker URL) so that it travels as a blob",
		size/kib, inline/kib)}
}
