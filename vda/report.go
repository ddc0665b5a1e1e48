package vda

import (
	"encoding/json"
	"time"
)

// Report says in plain data what documents attest.
type Report struct {
	// Verdict is the worst of all.
	Verdict      Verdict       `json:"verdict"`
	DirectoryID  Hash          `json:"directoryId"`
	Attestations []ReportEntry `json:"attestations"`
}

// ReportEntry is one attestation in a [Report].
type ReportEntry struct {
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
	report := Report{DirectoryID: d.ID(), Attestations: []ReportEntry{}}
	var verdicts []Verdict
	for _, document := range documents {
		for _, a := range document.Attestations() {
			entry, err := d.describe(a)
			if err != nil {
				return Report{}, err
			}
			if composite, ok := document.(*Composite); ok {
				entry.Subject = composite.subject
				if entry.Composer, err = d.Signer(composite); err != nil {
					return Report{}, err
				}
			}
			report.Attestations, verdicts = append(report.Attestations, entry), append(verdicts, a.Verdict())
		}
	}
	report.Verdict = worst(verdicts...)
	return report, nil
}

func (d *Directory) describe(a *Attestation) (entry ReportEntry, err error) {
	entry = ReportEntry{ID: a.id, Verdict: a.Verdict(), SignedAt: a.signedAt, ClaimID: a.claimID, Reason: a.Reason()}
	if entry.Verifier, err = d.Signer(a); err == nil && a.claim != nil {
		entry.Claim, err = marshalNormal(a.claim)
	}
	return entry, err
}
