package vda

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
)

// decodeAtMost is json.Unmarshal that stops at the first T past the limit. A list of
// tiny items would otherwise take many times its size in memory.
func decodeAtMost[T any](limit int, what string, data []byte, out any, options json.Options) error {
	count := 0
	counting := json.UnmarshalFromFunc(func(*jsontext.Decoder, *T) error {
		if count++; count > limit {
			return errors.New("too many")
		}
		return errors.ErrUnsupported // It is decoded as usual.
	})
	err := json.Unmarshal(data, out, options, json.WithUnmarshalers(counting))
	if count > limit {
		return fmt.Errorf("it has over %d %s", limit, what)
	}
	return err
}

// byteCount reads any JSON value as its length.
type byteCount int

func (n *byteCount) UnmarshalJSON(value []byte) error {
	*n = byteCount(len(value))
	return nil
}

// checkSize lets only a composite's parts make a document larger than an attestation.
// It keeps nothing, and so can come before the parsing that a signature needs.
func checkSize(document []byte) error {
	if len(document) <= maxAttestationSize {
		return nil
	}
	if len(document) > MaxDocumentSize {
		return fmt.Errorf("it is over %d bytes", MaxDocumentSize)
	}
	var whole struct {
		List byteCount `json:"attestations"`
	}
	var listed struct {
		Parts []byteCount `json:"attestations"`
	}
	untracked := jsontext.AllowDuplicateNames(true)
	if err := json.Unmarshal(document, &whole, untracked); err != nil {
		return err
	}
	if len(document)-int(whole.List) > maxAttestationSize {
		return fmt.Errorf("it is over %d bytes, apart from any attestations in it", maxAttestationSize)
	}
	if err := decodeAtMost[byteCount](maxParts, "attestations", document, &listed, untracked); err != nil {
		return err
	}
	for i, size := range listed.Parts {
		if size > maxAttestationSize {
			return fmt.Errorf("attestation %d is over %d bytes", i+1, maxAttestationSize)
		}
	}
	return nil
}
