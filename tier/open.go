package tier

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

const (
	signatureMember = "sig"
	maxFileSize     = 1 << 20
)

// Reasons for which a carrier passes over a sound grant.
var (
	ErrUntrustedIssuer = &refusal.Error{Code: "untrusted-issuer", Fix: "The grant's issuer is not among the trusted keys; get a grant from one that is"}
	ErrExpired         = &refusal.Error{Code: "expired", Fix: "The grant has run out, or its date is unreadable; ask its issuer for a new one"}
)

var (
	errBadVersion  = &refusal.Error{Code: "bad-version", Fix: "This is not a tier grant of version 1"}
	errUnknownTier = &refusal.Error{Code: "unknown-tier", Fix: "Name one of the tiers community, supporter, org, enterprise and foundation"}
	errOverCeiling = &refusal.Error{Code: "over-ceiling", Fix: "A grant allows from 0 to 6,000 envelopes a minute and up to 2 MiB each"}
	errBadPriority = &refusal.Error{Code: "bad-priority", Fix: "A grant's priority is either true or left out"}
)

// Open verifies a grant as a carrier does: one of the trusted keys has signed
// it and it has not expired at now.
func Open(data []byte, trusted []keychain.PublicKey, now time.Time) (*Grant, error) {
	return parse(data, func(g *Grant) error {
		// The issuer compares as written, and a trusted key is in lower case.
		if !slices.Contains(trusted, g.issuer) || !g.doc.Get("issuer").Is(g.issuer.String()) {
			return ErrUntrustedIssuer
		}
		if g.Expired(now) {
			return ErrExpired
		}
		return nil
	})
}

// Parse verifies a grant as its holder can: it is intact, whoever issued it and
// whenever it expires.
func Parse(data []byte) (*Grant, error) {
	return parse(data, func(*Grant) error { return nil })
}

// Load is [Parse] for a file.
func Load(path string) (*Grant, error) {
	data, err := userfile.Read(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	grant, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return grant, nil
}

// parse runs the checks in the order that the wire format fixes, which puts
// trust and expiry in the middle.
func parse(data []byte, checkStanding func(*Grant) error) (*Grant, error) {
	doc, err := signed.Parse(bytes.Clone(data))
	if err != nil {
		return nil, err
	}
	if version, _ := doc.Get("v").Int(); version != 1 {
		return nil, errBadVersion
	}
	g := &Grant{
		doc:      doc,
		holder:   keychain.UUAID(doc.Get("uuaid").Text()),
		tier:     Tier(doc.Get("tier").Text()),
		priority: doc.Get("priority").IsTrue(),
	}
	if !g.tier.Known() {
		return nil, errUnknownTier
	}
	var dateOK, rateOK, sizeOK bool
	g.issuer, _ = doc.Get("issuer").PublicKey() // An unreadable key is trusted by no one and verifies nothing.
	g.expires, dateOK = doc.Get("expires").Time()
	g.budget.EnvelopesPerMin, rateOK = readBudget(doc.Get("envelopesPerMin"))
	g.budget.MaxBodyBytes, sizeOK = readBudget(doc.Get("maxBodyBytes"))

	if err := checkStanding(g); err != nil {
		return nil, err
	}
	switch {
	case !dateOK:
		return nil, ErrExpired
	case exceeds(doc.Get("envelopesPerMin"), MaxEnvelopesPerMin), exceeds(doc.Get("maxBodyBytes"), MaxBodyBytes):
		return nil, errOverCeiling
	case doc.Get("priority") != nil && !g.priority:
		return nil, errBadPriority
	}
	if err := doc.Verify(signatureMember, g.issuer); err != nil {
		return nil, err
	}
	// Upstream has neither of these checks, so they come last.
	switch {
	case !rateOK || !sizeOK:
		return nil, errOverCeiling
	case !g.holder.Valid():
		return nil, refusal.ErrBadUUAID
	}
	return g, nil
}

func exceeds(value *signed.Value, ceiling float64) bool {
	n, _ := strconv.ParseFloat(string(value.Raw()), 64) // 0 for what is no number, infinite on overflow.
	return n > ceiling
}

func readBudget(value *signed.Value) (int, bool) {
	n, ok := value.Int()
	return int(n), ok && n >= 0
}
