package vda

import (
	"cmp"
	"fmt"
)

// Tally is how the verifiers stand on one claim.
type Tally struct {
	// Verdict is [Failed] if any vote is. Otherwise it is the best verdict that
	// enough votes reach, with each missing vote taken as [Pending].
	Verdict Verdict `json:"verdict"`
	// Votes holds one verdict for each verifier's name.
	Votes map[string]Verdict `json:"votes"`
}

// Quorum asks whether need distinct verifiers of this directory agree on claim.
// Attestations on other claims, or by keys that the directory does not accept,
// count for nothing.
//
// A verifier has one vote, however many keys and attestations it has: its latest
// answer, or if it has given none, its latest other verdict.
func (d *Directory) Quorum(claim Claim, need int, attestations ...*Attestation) (Tally, error) {
	if need < 1 {
		return Tally{}, fmt.Errorf("vda: a quorum needs at least 1 verifier, not %d", need)
	}
	claimID, err := ClaimID(claim)
	if err != nil {
		return Tally{}, err
	}
	standing := make(map[string]*Attestation, len(attestations))
	for _, a := range attestations {
		if a.claimID != claimID {
			continue
		}
		name, err := d.Signer(a)
		if err == nil && (standing[name] == nil || a.supersedes(standing[name])) {
			standing[name] = a
		}
	}

	tally := Tally{Verdict: Failed, Votes: make(map[string]Verdict, len(standing))}
	counts := map[Verdict]int{Pending: max(need-len(standing), 0)}
	for name, a := range standing {
		tally.Votes[name] = a.Verdict()
		counts[a.Verdict()]++
	}
	for i := len(worstToBest) - 1; need > 0 && counts[Failed] == 0; i-- {
		tally.Verdict = worstToBest[i]
		need -= counts[tally.Verdict]
	}
	return tally, nil
}

// supersedes lets no outage undo an answer, and the worse of two verdicts from one
// moment stand.
func (a *Attestation) supersedes(other *Attestation) bool {
	if a.Verdict().isAnswer() != other.Verdict().isAnswer() {
		return a.Verdict().isAnswer()
	}
	return cmp.Or(a.signedAt.Compare(other.signedAt), other.Verdict().Compare(a.Verdict())) > 0
}
