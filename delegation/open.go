package delegation

import (
	"bytes"
	"fmt"
	"time"

	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

const (
	signatureMember = "signature"
	maxFileSize     = 1 << 20
	fixReissue      = "This is not an intact delegation; have the principal issue it again, and do not edit it"
)

// A sound delegation that is used outside its window. In an envelope or at a
// carrier, these and all other codes of this package follow
// "delegation-invalid:".
var (
	ErrNotYetValid = fault("not-yet-valid", "The delegation has not begun; check your clock, or wait for its notBefore")
	ErrExpired     = fault("expired", "The delegation has run out; have the principal issue a new one")
)

var (
	errNotObject        = fault("not-object", fixReissue)
	errBadVersion       = fault("bad-version", "Use a delegation of version "+Version)
	errBadPrincipalKey  = fault("bad-principal-pubkey", fixReissue)
	errBadDelegateKey   = fault("bad-delegate-pubkey", fixReissue)
	errPrincipalBinding = fault("principal-uuaid-binding", fixReissue)
	errDelegateBinding  = fault("delegate-uuaid-binding", fixReissue)
	errBadKinds         = fault("bad-kinds", "A delegation lists one or more kinds, each a string")
	errBadTime          = fault("bad-time", "A delegation's notBefore and notAfter are RFC 3339 times")
	errEmptyWindow      = fault("empty-window", "A delegation has to end after it begins")
	errSignatureShape   = fault("bad-signature-shape", fixReissue)
)

func fault(code, fix string) *refusal.Error {
	return &refusal.Error{Code: code, Status: refusal.ErrDelegationInvalid.Status, Fix: fix}
}

// Open verifies a delegation and checks that it is valid at now.
func Open(data []byte, now time.Time) (*Delegation, error) {
	return parse(data, func(d *Delegation) error { return d.Check(now) })
}

// Parse verifies a delegation whether or not it is valid at present.
func Parse(data []byte) (*Delegation, error) {
	return parse(data, func(*Delegation) error { return nil })
}

// Load is [Parse] for a file.
func Load(path string) (*Delegation, error) {
	data, err := userfile.Read(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	d, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return d, nil
}

// parse runs the checks in the order that the wire format fixes, which puts the
// window before the signature.
func parse(data []byte, checkWindow func(*Delegation) error) (*Delegation, error) {
	doc, err := signed.Parse(bytes.Clone(data))
	if err != nil {
		return nil, err
	}
	d, err := read(doc)
	if err != nil {
		return nil, err
	}
	if err := checkWindow(d); err != nil {
		return nil, err
	}
	block := doc.Get(signatureMember)
	key, signature, ok := block.Block()
	if !ok || !block.Get("publicKey").Is(doc.Get("principalPublicKey").Text()) {
		return nil, errSignatureShape
	}
	if err := doc.VerifySignature(signatureMember, key, signature); err != nil {
		return nil, err
	}
	return d, nil
}

func read(doc *signed.Value) (*Delegation, error) {
	if !doc.IsObject() {
		return nil, errNotObject
	}
	if version := doc.Get("version"); !version.Is(Version) {
		return nil, errBadVersion.WithDetail(version.Describe())
	}

	d := &Delegation{raw: doc.Raw(), id: doc.Get("id").Text(), delegateKeyText: doc.Get("delegatePublicKey").Text()}
	d.principal.UUAID = keychain.UUAID(doc.Get("principal").Text())
	d.delegate.UUAID = keychain.UUAID(doc.Get("delegate").Text())
	var principalOK, delegateOK, kindsOK, startOK, endOK bool
	d.principal.PublicKey, principalOK = doc.Get("principalPublicKey").PublicKey()
	d.delegate.PublicKey, delegateOK = doc.Get("delegatePublicKey").PublicKey()
	d.kinds, kindsOK = readKinds(doc.Get("kinds"))
	d.notBefore, startOK = doc.Get("notBefore").Time()
	d.notAfter, endOK = doc.Get("notAfter").Time()

	switch {
	case !principalOK:
		return nil, errBadPrincipalKey
	case !delegateOK:
		return nil, errBadDelegateKey
	case !d.principal.PublicKey.Owns(d.principal.UUAID):
		return nil, errPrincipalBinding
	case !d.delegate.PublicKey.Owns(d.delegate.UUAID):
		return nil, errDelegateBinding
	case !kindsOK:
		return nil, errBadKinds
	case !startOK || !endOK:
		return nil, errBadTime
	case !d.notAfter.After(d.notBefore):
		return nil, errEmptyWindow
	}
	return d, nil
}

func readKinds(list *signed.Value) ([]string, bool) {
	var entries []*string // Pointers tell null from "".
	if list.Decode(&entries) != nil || len(entries) == 0 {
		return nil, false
	}
	kinds := make([]string, len(entries))
	for i, entry := range entries {
		if entry == nil {
			return nil, false
		}
		kinds[i] = *entry
	}
	return kinds, true
}
