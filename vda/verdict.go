package vda

import (
	"cmp"
	"slices"
)

// Verdict is what a verifier found. Only [Verified] says that it saw for itself
// that the claim is true, and only [Failed] that the claim is false.
type Verdict string

// The verdicts, from worst to best.
const (
	// Failed means that the evidence contradicts the claim.
	Failed Verdict = "failed"
	// Unsupported stands for a kind or a verdict that this version does not know.
	Unsupported Verdict = "unsupported"
	// InstrumentBlind means that the verifier has no way to see the answer.
	InstrumentBlind Verdict = "instrument-blind"
	// Pending means that there is no answer yet: the source is down, the transfer
	// is not final, or the proof has not come.
	Pending Verdict = "pending"
	// IssuerAttested means that a party which ought to know says so, and that the
	// verifier could check no more than its signature.
	IssuerAttested Verdict = "issuer-attested"
	// Verified means that the verifier checked the claim and found it true.
	Verified Verdict = "verified"
)

var worstToBest = []Verdict{Failed, Unsupported, InstrumentBlind, Pending, IssuerAttested, Verified}

// Compare returns -1, 0 or 1 as v is worse than, the same as or better than other.
// An unknown verdict ranks as [Unsupported].
func (v Verdict) Compare(other Verdict) int {
	return cmp.Compare(slices.Index(worstToBest, v.known()), slices.Index(worstToBest, other.known()))
}

// worst returns [Unsupported] for no verdicts.
func worst(verdicts ...Verdict) Verdict {
	if len(verdicts) == 0 {
		return Unsupported
	}
	return slices.MinFunc(verdicts, Verdict.Compare).known()
}

func (v Verdict) known() Verdict {
	if slices.Contains(worstToBest, v) {
		return v
	}
	return Unsupported
}

func (v Verdict) isAnswer() bool { return v == Failed || v == IssuerAttested || v == Verified }

// limitedTo returns what v counts for on claim, which is nil if its kind is unknown.
func (v Verdict) limitedTo(claim Claim) Verdict {
	switch {
	case claim == nil:
		return worst(v, Unsupported)
	case claim.Kind() == KindFiatSettlement:
		return worst(v, IssuerAttested)
	}
	return v.known()
}
