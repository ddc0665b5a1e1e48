package blob

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/aesgcm"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// DefaultTTL is how long a blob is kept unless its sender says otherwise.
const DefaultTTL = 24 * time.Hour

// Draft describes a blob to send. Only To is required.
type Draft struct {
	// To is the recipient.
	To keychain.UUAID
	// EnvelopeID is that of the envelope which is to carry the reference. The
	// default is a new one.
	EnvelopeID string
	// TTL is how long the blob is kept. The default is [DefaultTTL].
	TTL time.Duration
	// Mail is set by an agent whose mail the blob carries.
	Mail Mail
}

// Mail says how a blob stands to an agent's mail. Its members are this module's
// additions to a reference, and other implementations ignore them.
type Mail struct {
	// Wraps is the kind of the message whose payload the data is, or "" for a file.
	Wraps string `json:"wraps,omitzero"`
	// InReplyTo is the id of the mail that the message answers.
	InReplyTo string `json:"inReplyTo,omitzero"`
	// Resends is the id under which the same data was sent first.
	Resends string `json:"resends,omitzero"`
}

// Location is where a blob's stored bytes are kept.
type Location struct {
	// Broker is the broker's URL, without a trailing slash.
	Broker string
	// Object is the id that the broker assigned.
	Object string
}

// refDocument is a reference before it is signed.
type refDocument struct {
	V    int    `json:"v"`
	Kind string `json:"kind"`
	Address
	Object        string `json:"object"`
	Hash          string `json:"hash"`
	Size          int    `json:"size"`
	PlaintextSize int    `json:"plaintextSize"`
	DEK           string `json:"dek"`
	Nonce         string `json:"nonce"`
	Broker        string `json:"broker,omitzero"`
	Expiry        string `json:"expiry"`
	CreatedAt     string `json:"createdAt"`
	Mail
}

// Encrypt returns the bytes to store and their signed reference. It is the step of
// [Client.Upload] that needs no network.
//
// The result is written over buffer if that has room for 16 bytes more than data.
// buffer may be nil, or data itself.
func Encrypt(buffer []byte, from *keychain.Identity, draft Draft, at Location, data []byte) (ref *Ref, stored []byte, err error) {
	if err := checkSize(int64(len(data))); err != nil {
		return nil, nil, err
	}
	if draft.EnvelopeID == "" {
		draft.EnvelopeID = envelope.NewID()
	}
	random := make([]byte, keySize+nonceSize)
	rand.Read(random)
	key, nonce, now := random[:keySize], random[keySize:], time.Now()
	document := refDocument{
		V: version, Kind: Kind,
		Address: Address{draft.EnvelopeID, from.UUAID(), draft.To},
		Object:  at.Object, Broker: at.Broker, Mail: draft.Mail,
		Size: len(data) + tagSize, PlaintextSize: len(data),
		DEK: hex.EncodeToString(key), Nonce: hex.EncodeToString(nonce),
		Expiry: wiretime.Format(now.Add(cmp.Or(draft.TTL, DefaultTTL))), CreatedAt: wiretime.Format(now),
	}

	aad, err := associatedData(document.Address, document.Object, document.Expiry)
	if err != nil {
		return nil, nil, err
	}
	aead, err := aesgcm.New(key)
	if err != nil {
		return nil, nil, err
	}
	stored = aead.Seal(buffer[:0], nonce, data, aad)
	document.Hash = hash(stored)

	text, err := signed.SignBlock(from, document, "sig")
	if err != nil {
		return nil, nil, err
	}
	if ref, err = OpenRef(text, document.Address, now); err != nil {
		return nil, nil, err
	}
	return ref, stored, nil
}

// Decrypt checks the size, the hash and the tag of the stored bytes, and returns
// the data or [ErrIntegrity]. It is the step of [Client.Download] that needs no
// network, and leaves [Ref.CheckSender] to the caller.
//
// The result is written over buffer if that has room. buffer may be nil, or stored
// itself.
func (r *Ref) Decrypt(buffer, stored []byte) ([]byte, error) {
	if int64(len(stored)) != r.size+tagSize {
		return nil, r.wrongSize(int64(len(stored)))
	}
	if hash(stored) != r.hash {
		return nil, ErrIntegrity.WithCause(errors.New("the hash differs"))
	}
	aad, err := associatedData(r.address, r.object, r.expiryText)
	if err != nil {
		return nil, err
	}
	aead, err := aesgcm.New(r.secret().key[:])
	if err != nil {
		return nil, err
	}
	data, err := aead.Open(buffer[:0], r.secret().nonce[:], stored, aad)
	if err != nil {
		return nil, ErrIntegrity.WithCause(errors.New("the tag does not verify"))
	}
	return data, nil
}

func (r *Ref) wrongSize(size int64) error {
	return ErrIntegrity.WithCause(fmt.Errorf("%d bytes are stored, not %d", size, r.size+tagSize))
}

func associatedData(address Address, object, expiry string) ([]byte, error) {
	return signed.Canonical(struct {
		Address
		Object string `json:"object"`
		V      int    `json:"v"`
		Expiry string `json:"expiry"`
	}{address, object, version, expiry})
}

func hash(stored []byte) string {
	sum := sha256.Sum256(stored)
	return hex.EncodeToString(sum[:])
}

func checkSize(size int64) error {
	switch {
	case size == 0:
		return ErrEmpty
	case size > MaxSize:
		return refusal.ErrBlobTooLarge.WithCause(fmt.Errorf("a blob holds up to %d bytes", MaxSize))
	}
	return nil
}
