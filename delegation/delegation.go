// Package delegation lets one identity, the principal, allow another, the
// delegate, to act for it for a time: to send chosen kinds of mail in its name,
// or to read its inbox.
//
// The principal calls [Issue] and hands the bytes over; the delegate reads them
// with [Open] or [Load]. Mail is always sealed to the principal's key, so a
// delegate that reads the inbox sees only ciphertext. A delegation cannot be
// revoked; it runs out.
package delegation

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
)

const (
	// Version names the document format on the wire.
	Version = "uuaid-delegation/1"
	// KindAny covers every kind of mail, and reading the inbox.
	KindAny = "*"
	// KindInbox covers reading the principal's inbox. No delegate can send mail
	// of this kind.
	KindInbox = "inbox"
	// DefaultLifetime is how long a delegation lasts unless told otherwise.
	DefaultLifetime = 90 * 24 * time.Hour

	// backdating keeps a verifier whose clock is behind from refusing a new
	// delegation. It is the skew that carriers allow.
	backdating = 5 * time.Minute
)

// Delegation is a document whose signature has been verified. Its window is
// judged anew by [Delegation.Check].
type Delegation struct {
	raw                 []byte
	id                  string
	principal, delegate keychain.Peer
	delegateKeyText     string
	kinds               []string
	notBefore, notAfter time.Time
}

// Draft describes a delegation to issue.
type Draft struct {
	// Delegate is who may act for the principal.
	Delegate keychain.Peer
	// Kinds are the kinds of mail that it may send, matched exactly, and
	// [KindInbox] if it may read. The default is [KindAny].
	Kinds []string
	// NotBefore is the first valid moment. The default is five minutes ago.
	NotBefore time.Time
	// NotAfter is the last valid moment. The default is [DefaultLifetime] from
	// NotBefore, or from now.
	NotAfter time.Time
}

// document has its members in the order that upstream writes.
type document struct {
	Version      string             `json:"version"`
	ID           string             `json:"id"`
	Principal    keychain.UUAID     `json:"principal"`
	PrincipalKey keychain.PublicKey `json:"principalPublicKey"`
	Delegate     keychain.UUAID     `json:"delegate"`
	DelegateKey  keychain.PublicKey `json:"delegatePublicKey"`
	Kinds        []string           `json:"kinds"`
	NotBefore    string             `json:"notBefore"`
	NotAfter     string             `json:"notAfter"`
}

// Issue signs a delegation as principal.
func Issue(principal *keychain.Identity, draft Draft) (*Delegation, error) {
	return issue(principal, draft, wiretime.NewID("del", time.Now(), 6))
}

func issue(principal *keychain.Identity, draft Draft, id string) (*Delegation, error) {
	if err := draft.Delegate.Validate(); err != nil {
		return nil, err
	}
	if len(draft.Kinds) == 0 {
		draft.Kinds = []string{KindAny}
	}
	if slices.Contains(draft.Kinds, "") {
		return nil, errBadKinds
	}
	now := time.Now()
	data, err := signed.SignBlock(principal, document{
		Version:      Version,
		ID:           id,
		Principal:    principal.UUAID(),
		PrincipalKey: principal.PublicKey(),
		Delegate:     draft.Delegate.UUAID,
		DelegateKey:  draft.Delegate.PublicKey,
		Kinds:        draft.Kinds,
		NotBefore:    wiretime.Format(cmp.Or(draft.NotBefore, now.Add(-backdating))),
		NotAfter:     wiretime.Format(cmp.Or(draft.NotAfter, cmp.Or(draft.NotBefore, now).Add(DefaultLifetime))),
	}, signatureMember)
	if err != nil {
		return nil, err
	}
	return Parse(data)
}

// ID returns the id that the principal gave the delegation.
func (d *Delegation) ID() string { return d.id }

// Principal returns who is acted for.
func (d *Delegation) Principal() keychain.Peer { return d.principal }

// Delegate returns who may act.
func (d *Delegation) Delegate() keychain.Peer { return d.delegate }

// DelegateKeyText returns the delegate's key as the document spells it. The delegate
// has to present the same spelling, since verifiers compare the two as written.
func (d *Delegation) DelegateKeyText() string { return d.delegateKeyText }

// Kinds returns what the delegation covers.
func (d *Delegation) Kinds() []string { return slices.Clone(d.kinds) }

// NotBefore returns the first valid moment.
func (d *Delegation) NotBefore() time.Time { return d.notBefore }

// NotAfter returns the last valid moment.
func (d *Delegation) NotAfter() time.Time { return d.notAfter }

// Bytes returns the signed document.
func (d *Delegation) Bytes() []byte { return bytes.Clone(d.raw) }

// Covers reports whether the delegation lists kind or [KindAny].
func (d *Delegation) Covers(kind string) bool {
	return slices.Contains(d.kinds, kind) || slices.Contains(d.kinds, KindAny)
}

// Check returns [ErrNotYetValid] or [ErrExpired] if now is outside the window.
func (d *Delegation) Check(now time.Time) error {
	switch now = wiretime.Truncate(now); {
	case now.Before(d.notBefore):
		return ErrNotYetValid
	case now.After(d.notAfter):
		return ErrExpired
	}
	return nil
}
