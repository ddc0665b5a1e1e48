package escrow

import (
	"context"
	"errors"
	"fmt"
)

// Finding is a rail's answer about one transfer.
type Finding string

const (
	// Matches means that the expected movement is final.
	Matches Finding = "matches"
	// Differs means that the transfer is final and is not the expected movement.
	Differs Finding = "differs"
	// Undecided means that the transfer is not final yet, or the rail is down.
	Undecided Finding = "undecided"
	// Unknowable means that this rail cannot see such a movement, now or later.
	Unknowable Finding = "unknowable"
)

// Check is the result of [CheckTransfer].
type Check struct {
	Finding Finding
	// Transfer is what the rail saw, when it [Matches].
	Transfer Transfer
	// Reason explains every other finding.
	Reason string
}

// CheckTransfer asks rail whether id moved exactly want. The handles and the
// asset may be spelled in any way that the rail reads. The caller sees to it
// that rail is the network on which id is claimed.
func CheckTransfer(ctx context.Context, rail Observer, id string, want Movement) Check {
	var err error
	if want.Asset, err = rail.ParseAsset(want.Asset); err != nil {
		return Check{Finding: Unknowable, Reason: err.Error()}
	}
	for _, handle := range []*string{&want.From, &want.To} {
		// A transfer may name what cannot be an account, as a mint names its payer.
		if spelled, err := rail.ParseHandle(*handle); err == nil {
			*handle = spelled
		}
	}

	transfers, err := rail.Lookup(ctx, id, want)
	switch {
	case errors.Is(err, ErrCannotKnow):
		return Check{Finding: Unknowable, Reason: err.Error()}
	case err != nil:
		return Check{Finding: Undecided, Reason: err.Error()}
	}
	reason := "it moved nothing"
	for _, seen := range transfers {
		if seen.Movement == want {
			return Check{Finding: Matches, Transfer: seen}
		}
		reason = fmt.Sprintf("it moved %s of %s from %s to %s", seen.Amount, seen.Asset, seen.From, seen.To)
	}
	return Check{Finding: Differs, Reason: reason}
}
