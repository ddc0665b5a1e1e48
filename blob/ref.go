package blob

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

const (
	// Kind is the kind of an envelope whose payload is a [Ref].
	Kind = "blob-ref"
	// MaxSize is the most data that one blob holds: 50 MiB less the tag.
	MaxSize = 50<<20 - tagSize
)

const (
	tagSize      = 16
	version      = 1
	maxInline    = 256_000
	maxRefBytes  = 4096
	maxLabelSize = 256
	keySize      = 32
	nonceSize    = 12
)

// Needed reports whether a payload of this size should travel as a blob: one of
// up to 256,000 bytes fits the envelope limit of every default carrier.
func Needed(size int) bool { return size > maxInline }

// Address is the envelope that a reference belongs in.
type Address struct {
	EnvelopeID string         `json:"envelopeId"`
	Sender     keychain.UUAID `json:"sender"`
	Recipient  keychain.UUAID `json:"recipient"`
}

// Ref is a verified reference to a blob. It never changes, and prints and logs
// without the blob's key.
type Ref struct {
	address      Address
	object, hash string
	size         int64
	broker       string
	mail         Mail
	expiry       time.Time
	// expiryText is part of the AAD, and so kept as it was spelled.
	expiryText string
	signer     keychain.PublicKey
	// secret sits behind a function, where no reflection-based printer reaches it.
	secret func() *secret
}

type secret struct {
	document []byte
	key      [keySize]byte
	nonce    [nonceSize]byte
}

// Open returns the reference in an envelope of kind [Kind], checked as by
// [OpenRef].
func Open(recipient *keychain.Identity, env *envelope.Envelope, now time.Time) (*Ref, error) {
	if env.Kind() != Kind {
		return nil, invalid("the envelope's kind is %.80q", env.Kind())
	}
	payload, err := env.Decrypt(recipient)
	if err != nil {
		return nil, err
	}
	return OpenRef(payload, Address{EnvelopeID: env.ID(), Sender: env.Sender(), Recipient: env.Recipient()}, now)
}

// OpenRef checks a reference that came in the given envelope: its shape, its
// expiry, its signature and its address, in that order. It fails with
// [ErrRefInvalid] or [ErrExpired], and makes no request.
func OpenRef(data []byte, in Address, now time.Time) (*Ref, error) {
	if len(data) > maxRefBytes {
		return nil, invalid("it has more than %d bytes", maxRefBytes)
	}
	document, err := signed.Parse(slices.Clone(data))
	if err != nil {
		return nil, invalid("%v", errors.Unwrap(err))
	}
	r, err := readRef(document)
	if err != nil {
		return nil, err
	}
	if err := r.checkExpiry(now); err != nil {
		return nil, err
	}
	r.signer, err = document.VerifyBlock("sig")
	switch {
	case err != nil:
		return nil, invalid("its signature does not verify")
	case r.address.Recipient != in.Recipient:
		return nil, invalid("it is for %s", r.address.Recipient)
	case r.address.EnvelopeID != in.EnvelopeID:
		return nil, invalid("it belongs in envelope %.80q", r.address.EnvelopeID)
	case r.address.Sender != in.Sender:
		return nil, invalid("it is from %s, who did not send the envelope", r.address.Sender)
	}
	return r, nil
}

func readRef(document *signed.Value) (*Ref, error) {
	text := func(name string) string { return document.Get(name).Text() }
	number := func(name string) int64 {
		n, _ := document.Get(name).Int() // No member may be 0.
		return n
	}
	absent := func(name string) bool { return document.Get(name) == nil }
	absentOrLabel := func(name string) bool { return absent(name) || text(name) != "" && len(text(name)) <= maxLabelSize }

	s := &secret{document: document.Raw()}
	r := &Ref{
		address: Address{text("envelopeId"), keychain.UUAID(text("sender")), keychain.UUAID(text("recipient"))},
		object:  text("object"), hash: text("hash"), size: number("plaintextSize"),
		broker: text("broker"), expiryText: text("expiry"),
		mail:   Mail{Wraps: text("wraps"), InReplyTo: text("inReplyTo"), Resends: text("resends")},
		secret: func() *secret { return s },
	}
	var expires bool
	r.expiry, expires = wiretime.Parse(r.expiryText)
	_, created := document.Get("createdAt").Time()

	for _, member := range []struct {
		name string
		ok   bool
	}{
		{"v", number("v") == version},
		{"kind", text("kind") == Kind},
		{"envelopeId", r.address.EnvelopeID != ""},
		{"sender", r.address.Sender.Valid()},
		{"recipient", r.address.Recipient.Valid()},
		{"object", protocol.IsID(r.object)},
		{"hash", protocol.IsID(strings.ToLower(r.hash))},
		{"plaintextSize", r.size > 0 && r.size <= MaxSize},
		{"size", number("size") == r.size+tagSize},
		{"dek", document.Get("dek").Hex(s.key[:])},
		{"nonce", document.Get("nonce").Hex(s.nonce[:])},
		{"broker", absent("broker") || isBrokerURL(r.broker)},
		{"challengeId", absent("challengeId") || document.Get("challengeId").IsString()},
		{"wraps", absentOrLabel("wraps")},
		{"resends", absentOrLabel("resends")},
		{"expiry", expires},
		{"createdAt", created},
	} {
		if !member.ok {
			return nil, invalid("its %s is missing or wrong", member.name)
		}
	}
	return r, nil
}

func isBrokerURL(text string) bool {
	parsed, err := url.Parse(text)
	if err != nil {
		return false
	}
	host := strings.ToLower(parsed.Hostname())
	return parsed.Scheme == "https" && host != "" || parsed.Scheme == "http" && (host == "127.0.0.1" || host == "localhost")
}

func invalid(format string, args ...any) error {
	return ErrRefInvalid.WithCause(fmt.Errorf(format, args...))
}

func (r *Ref) checkExpiry(now time.Time) error {
	if wiretime.Truncate(now).After(r.expiry) {
		return ErrExpired.WithCause(fmt.Errorf("it was kept until %s", wiretime.Format(r.expiry)))
	}
	return nil
}

// SelfCertified reports whether the sender's UUAID derives from the key that
// signed. That proves who holds the key, and nothing about who they are.
func (r *Ref) SelfCertified() bool { return r.signer.SelfCertifies(r.address.Sender) }

// CheckSender fails with [refusal.ErrSenderKeyNotActive] unless the sender is
// self-certified or has a badge for the key that signed. registry may be nil.
func (r *Ref) CheckSender(ctx context.Context, registry Registry) error {
	if r.SelfCertified() {
		return nil
	}
	_, err := badgeOf(ctx, registry, r.address.Sender, r.signer)
	if errors.Is(err, ErrNoBadge) {
		return refusal.ErrSenderKeyNotActive.WithCause(err)
	}
	return err
}

// Seal returns the envelope that carries the reference to its recipient.
func (r *Ref) Seal(from *keychain.Identity, to keychain.Peer) (*envelope.Envelope, error) {
	if from.UUAID() != r.address.Sender || to.UUAID != r.address.Recipient {
		return nil, invalid("it is from %s to %s", r.address.Sender, r.address.Recipient)
	}
	return envelope.Seal(from, envelope.Draft{To: to, ID: r.address.EnvelopeID, Kind: Kind, Payload: r.secret().document})
}

// Bytes returns the reference as it travels. It holds the blob's key.
func (r *Ref) Bytes() []byte { return slices.Clone(r.secret().document) }

// Address returns the envelope that the reference belongs in.
func (r *Ref) Address() Address { return r.address }

// Object returns the broker's id for the blob, 64 hex digits.
func (r *Ref) Object() string { return r.object }

// Size returns the length of the data, without the tag.
func (r *Ref) Size() int64 { return r.size }

// Broker returns the URL that the sender wrote, or "" if it wrote none.
func (r *Ref) Broker() string { return r.broker }

// Expiry returns the last moment at which the blob can be fetched.
func (r *Ref) Expiry() time.Time { return r.expiry }

// Mail returns what the sender's agent says about the data.
func (r *Ref) Mail() Mail { return r.mail }

// String names the blob, its size and its sender.
func (r *Ref) String() string {
	return fmt.Sprintf("blob %s of %d bytes from %s", r.object, r.size, r.address.Sender)
}

// LogValue logs the reference as its [Ref.String].
func (r *Ref) LogValue() slog.Value { return slog.StringValue(r.String()) }
