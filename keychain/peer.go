package keychain

import (
	"fmt"

	"github.com/pillar-go/pillar/refusal"
)

// Peer is all that it takes to write to an agent: its UUAID and its key.
type Peer struct {
	UUAID     UUAID     `json:"uuaid"`
	PublicKey PublicKey `json:"publicKey"`
}

// ParsePeer reads a UUAID and a key in hex, as [ParseUUAID] and
// [ParsePublicKey] do, and checks that the key owns the UUAID.
func ParsePeer(uuaid, keyHex string) (Peer, error) {
	name, err := ParseUUAID(uuaid)
	if err != nil {
		return Peer{}, err
	}
	key, err := ParsePublicKey(keyHex)
	if err != nil {
		return Peer{}, err
	}
	peer := Peer{UUAID: name, PublicKey: key}
	if err := peer.Validate(); err != nil {
		return Peer{}, err
	}
	return peer, nil
}

// Validate refuses a peer whose UUAID is malformed, or whose key does not own
// the UUAID or is not strict.
func (p Peer) Validate() error {
	switch {
	case !p.UUAID.Valid():
		return refusal.ErrBadUUAID.WithCause(fmt.Errorf("got %.80q", p.UUAID))
	case !p.PublicKey.Owns(p.UUAID):
		return refusal.ErrKeyUUAIDMismatch.WithCause(fmt.Errorf("%s and key %s", p.UUAID, p.PublicKey))
	case !p.PublicKey.Strict():
		return refusal.ErrWeakPublicKey
	}
	return nil
}

// String returns the UUAID.
func (p Peer) String() string { return string(p.UUAID) }
