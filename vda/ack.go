package vda

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"time"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

const disclosureVersion = "pillar-vda-disclosure/1"

// disclosure needs no signature: the ack's covers the ciphertext, and only the ack's
// author could make a second key fit its tag.
type disclosure struct {
	Version    string         `json:"version"`
	Ack        jsontext.Value `json:"ack"`
	PayloadKey Hash           `json:"payloadKey"` // Not a hash, but as long and also in hex.
}

// DiscloseAck makes the proof of a [MessageDelivery], as its sender, from the ack
// that came back. An ack is encrypted, so the proof holds the key to it, which opens
// nothing else.
func DiscloseAck(sender *keychain.Identity, claim MessageDelivery, ack *envelope.Envelope) ([]byte, error) {
	normal, err := Normalise(claim)
	if err != nil {
		return nil, err
	}
	key, err := ack.DiscloseKey(sender)
	if err == nil {
		err = checkAck(normal.(MessageDelivery), ack, key)
	}
	if err != nil {
		return nil, ErrBadProof.WithCause(err)
	}
	return json.Marshal(disclosure{Version: disclosureVersion, Ack: ack.Bytes(), PayloadKey: key})
}

func observeMessage(_ context.Context, claim MessageDelivery, proof []byte) (Observation, error) {
	if len(proof) == 0 {
		return awaitingProof, nil
	}
	ack, err := openDisclosure(claim, proof)
	if err != nil {
		return Observation{}, ErrBadProof.WithCause(err)
	}
	return Observation{Verified, "the recipient signed an ack for the envelope", ack.Digest()}, nil
}

func openDisclosure(claim MessageDelivery, proof []byte) (*envelope.Envelope, error) {
	value, err := parseObject(proof, maxProofSize)
	if err != nil {
		return nil, err
	}
	if !value.Get("version").Is(disclosureVersion) {
		return nil, fmt.Errorf("need a %s, which the message's sender makes from the ack", disclosureVersion)
	}
	var shown disclosure
	if err := value.Decode(&shown); err != nil {
		return nil, err
	}
	// A delegation has to hold now: one whose time is up could sign with any date.
	ack, err := envelope.Open(shown.Ack, time.Now())
	if err != nil {
		return nil, err
	}
	return ack, checkAck(claim, ack, shown.PayloadKey)
}

func checkAck(claim MessageDelivery, ack *envelope.Envelope, key [32]byte) error {
	if ack.Kind() != mailbox.KindAck || ack.Sender() != claim.Recipient || ack.Recipient() != claim.Sender {
		return errors.New("it is not an ack from the recipient to the sender")
	}
	payload, err := ack.DecryptWithKey(key)
	if err != nil {
		return err
	}
	var members map[string]jsontext.Value
	if json.Unmarshal(payload, &members) != nil {
		return errors.New("the ack is not a JSON object")
	}
	// Disclosing another's ciphertext, signed anew, would let its signer read it.
	if from, named := members["_from"]; named && textOf(from) != string(claim.Recipient) {
		return errors.New("the ack's payload was written by someone else")
	}
	if !acknowledges(members, claim.EnvelopeID) {
		return errors.New("it acknowledges another envelope")
	}
	return nil
}

// acknowledges takes the id under any name only from an ack that lacks ours, since
// other implementations' names for it are not known.
func acknowledges(ack map[string]jsontext.Value, envelopeID string) bool {
	if id, named := ack["inReplyTo"]; named {
		return textOf(id) == envelopeID
	}
	for _, member := range ack {
		if textOf(member) == envelopeID {
			return true
		}
	}
	return false
}
