package escrow

import (
	"bytes"
	"encoding/json/v2"
	"fmt"

	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/keychain"
)

const (
	signatureMember = "signature"
	// These bound a document's canonical form, and leave room for what each embeds. An
	// encoder on the way may add escapes, so a bound on the text would let the escrow
	// take terms whose receipt the buyer then refuses.
	maxTermsSize    = 4 << 10
	maxDocumentSize = 64 << 10
	// maxTextSize holds any spelling of the largest document.
	maxTextSize = 1 << 20
)

// frame is what every signed document of this package has around its body.
type frame[T any] struct {
	Version   string `json:"version"`
	Body      T      `json:"body"`
	Signature string `json:"signature,omitzero"`
}

func signDocument[T any](signer *keychain.Identity, version string, body T) ([]byte, error) {
	return signed.Sign(signer, frame[T]{Version: version, Body: body}, signatureMember)
}

// journalledTerms reads terms that were verified before they were journalled.
func journalledTerms(id Hash, raw []byte) (contract, error) {
	var whole frame[Terms]
	err := json.Unmarshal(raw, &whole)
	return contract{Terms: whole.Body, id: id, raw: raw}, err
}

// document is a signed document whose signature has yet to be verified.
type document[T any] struct {
	*signed.Value
	body      T
	canonical []byte
}

// readDocument refuses unknown members: nobody should pay under a clause that they
// cannot read.
func readDocument[T any](data []byte, version string, limit int) (doc document[T], err error) {
	if len(data) > maxTextSize {
		return doc, fmt.Errorf("the document is over %d bytes", limit)
	}
	if doc.Value, err = signed.Parse(data); err != nil {
		return doc, err
	}
	if got := doc.Get("version"); !got.Is(version) {
		return doc, fmt.Errorf("need version %s, got %.64q", version, got.Describe())
	}
	// Canonical would keep a buffer of the text's size, which padding can make huge.
	if err := doc.UseCanonical(func(lent []byte) { doc.canonical = bytes.Clone(lent) }); err != nil {
		return doc, err
	}
	if len(doc.canonical) > limit {
		return doc, fmt.Errorf("the document is over %d bytes", limit)
	}
	var whole frame[T]
	err = json.Unmarshal(doc.canonical, &whole, json.RejectUnknownMembers(true))
	doc.body = whole.Body
	return doc, err
}
