package escrow

import (
	"encoding/json"
	"errors"
	"slices"
)

const evidenceVersion = "pillar-escrow-evidence/1"

// Evidence shows that a seller was paid for a box that does not give the content
// which the seller's own signature promises. The buyer signs it.
type Evidence struct {
	Receipt *Receipt
	// Fault says what happens when the box is opened.
	Fault string

	raw []byte
}

type evidenceBody struct {
	Receipt json.RawMessage `json:"receipt"`
	Key     []byte          `json:"key"`
}

// OpenEvidence verifies evidence offline, by opening the box again with the key
// that it holds. Evidence against an honest seller does not verify.
func OpenEvidence(data, box []byte) (*Evidence, error) {
	doc, err := readDocument[evidenceBody](data, evidenceVersion, 2*maxDocumentSize)
	if err != nil {
		return nil, ErrBadEvidence.WithCause(err)
	}
	body := doc.body
	receipt, err := OpenReceipt(body.Receipt)
	if err != nil {
		return nil, ErrBadEvidence.WithCause(err)
	}
	terms := receipt.Terms
	if err := doc.Verify(signatureMember, terms.Buyer.PublicKey); err != nil {
		return nil, ErrBadEvidence.WithCause(err)
	}
	if !receipt.Settled() || !terms.fitsKey(body.Key) || HashOf(box) != terms.BoxHash {
		return nil, ErrBadEvidence.WithCause(errors.New("the key and the box are not those of a settled trade"))
	}
	_, fault := terms.openBox(body.Key, box)
	if fault == nil {
		return nil, ErrBadEvidence.WithCause(errors.New("the box gives the promised content"))
	}
	return &Evidence{Receipt: receipt, Fault: fault.Error(), raw: slices.Clone(data)}, nil
}

// Bytes returns the signed document, which [OpenEvidence] reads. Do not change it.
func (e *Evidence) Bytes() []byte { return e.raw }

// MarshalJSON returns the signed document.
func (e *Evidence) MarshalJSON() ([]byte, error) { return e.raw, nil }
