package vda

import (
	"context"
	"errors"
	"fmt"

	"github.com/pillar-go/pillar/escrow"
)

// rails is the instrument for transfers: a rail for each network.
type rails map[string]escrow.Observer

// respell puts a claim into its rail's spelling, which only the rail knows.
func (r rails) respell(claim Transfer) Transfer {
	rail := r[claim.Network]
	if rail == nil {
		return claim
	}
	respell := func(text *string, parse func(string) (string, error)) {
		if spelled, err := parse(*text); err == nil {
			*text = spelled
		}
	}
	respell(&claim.From, rail.ParseHandle)
	respell(&claim.To, rail.ParseHandle)
	respell(&claim.Asset, rail.ParseAsset)
	return claim
}

func (r rails) observe(ctx context.Context, claim Transfer, _ []byte) (Observation, error) {
	rail := r[claim.Network]
	if rail == nil {
		return blind("the verifier has no rail for this network"), nil
	}
	want := escrow.Movement{From: claim.From, To: claim.To, Asset: claim.Asset, Amount: claim.Amount}
	switch check := escrow.CheckTransfer(ctx, rail, claim.Transaction, want); check.Finding {
	case escrow.Matches:
		seen := check.Transfer
		return Observation{Verdict: Verified, Reason: fmt.Sprintf("the rail shows the final transfer %s at position %d", seen.ID, seen.Position)}, nil
	case escrow.Differs:
		return Observation{Verdict: Failed, Reason: check.Reason}, nil
	case escrow.Unknowable:
		return blind(check.Reason), nil
	default:
		return Observation{}, errors.New(check.Reason)
	}
}
