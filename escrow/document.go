package escrow

import (
	"encoding/json/v2"
	"fmt"

	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/keychain"
)

const (
	signatureMember = "signature"
	// The limits leave room for what each document embeds.
	maxTermsSize    = 16 << 10
	maxDocumentSize = 128 << 10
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
	var document frame[Terms]
	err := json.Unmarshal(raw, &document)
	return contract{Terms: document.Body, id: id, raw: raw}, err
}

// readDocument decodes a body, whose signature the caller must then verify. It
// refuses unknown members: nobody should pay under a clause that they cannot read.
func readDocument[T any](data []byte, version string, limit int) (T, *signed.Value, error) {
	var document frame[T]
	if len(data) > limit {
		return document.Body, nil, fmt.Errorf("the document is over %d bytes", limit)
	}
	value, err := signed.Parse(data)
	if err != nil {
		return document.Body, nil, err
	}
	if got := value.Get("version"); !got.Is(version) {
		return document.Body, nil, fmt.Errorf("need version %s, got %.64q", version, got.Describe())
	}
	err = json.Unmarshal(data, &document, json.RejectUnknownMembers(true))
	return document.Body, value, err
}
