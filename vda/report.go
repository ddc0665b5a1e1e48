package vda

import (
	"encoding/json"
	"time"
)

// Report says in plain data what documents attest.
type Report struct {
	// Verdict is the worst of all.
	Verdict      Verdict   `json:"verdict"`
	DirectoryID  Hash      `json:"directoryId"`
	Attestations []Finding `json:"attestations"`
}

// Finding is one attestation in a [Report].
type Finding struct {
	ID       Hash      `json:"id"`
	Verdict  Verdict   `json:"verdict"`
	Verifier string    `json:"verifier"`
	SignedAt time.Time `json:"signedAt"`
	// Subject and Composer are the subject and the signer of the composite that holds
	// the attestation, if one does.
	Subject  string `json:"subject,omitzero"`
	Composer string `json:"composer,omitzero"`
	ClaimID  Hash   `json:"claimId"`
	// Claim is left out if its kind is unknown.
	Claim  json.RawMessage `json:"claim,omitzero"`
	Reason string          `json:"reason,omitzero"`
}

// Report describes documents. It fails if the directory does not accept a key that
// signed one, or a part of one.
func (d *Directory) Report(documents ...Document) (Report, error) {
	report := Report{DirectoryID: d.ID(), Attestations: []Finding{}}
	var verdicts []Verdict
	for _, document := range documents {
		for _, a := range document.Attestations() {
			finding, err := d.describe(a)
			if err != nil {
				return Report{}, err
			}
			if composite, ok := document.(*Composite); ok {
				finding.Subject = composite.subject
				if finding.Composer, err = d.Signer(composite); err != nil {
					return Report{}, err
				}
			}
			report.Attestations, verdicts = append(report.Attestations, finding), append(verdicts, a.Verdict())
		}
	}
	report.Verdict = worst(verdicts...)
	return report, nil
}

func (d *Directory) describe(a *Attestation) (finding Finding, err error) {
	finding = Finding{ID: a.id, Verdict: a.Verdict(), SignedAt: a.signedAt, ClaimID: a.claimID, Reason: a.Reason()}
	if finding.Verifier, err = d.Signer(a); err == nil && a.claim != nil {
		finding.Claim, err = marshalNormal(a.claim)
	}
	return finding, err
}
