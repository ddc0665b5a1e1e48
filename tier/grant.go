package tier

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"time"

	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
)

// Grant is a tier grant whose signature has been verified.
type Grant struct {
	doc      *signed.Value
	holder   keychain.UUAID
	tier     Tier
	budget   Budget
	expires  time.Time
	issuer   keychain.PublicKey
	priority bool
}

// Draft describes a grant to issue.
type Draft struct {
	// Holder is the one UUAID whose budgets are raised.
	Holder keychain.UUAID
	// Tier sets the budget.
	Tier Tier
	// Expires is the last valid moment. It is required.
	Expires time.Time
	// Budget overrides the tier's where a field is set. It is cut to the
	// ceilings.
	Budget Budget
	// Priority admits the holder to the reserves that a loaded carrier keeps.
	Priority bool
	// SeedRung and SeedURL record how a seed earned the grant.
	SeedRung Rung
	SeedURL  string
}

// document has its members in the order that upstream writes.
type document struct {
	V               int                `json:"v"`
	UUAID           keychain.UUAID     `json:"uuaid"`
	Tier            Tier               `json:"tier"`
	EnvelopesPerMin int                `json:"envelopesPerMin"`
	MaxBodyBytes    int                `json:"maxBodyBytes"`
	Expires         string             `json:"expires"`
	Issuer          keychain.PublicKey `json:"issuer"`
	Priority        bool               `json:"priority,omitzero"`
	SeedTier        Rung               `json:"seedTier,omitzero"`
	SeedURL         string             `json:"seedUrl,omitzero"`
}

// Issue signs a grant as issuer.
func Issue(issuer *keychain.Identity, draft Draft) (*Grant, error) {
	if draft.Expires.IsZero() {
		return nil, errors.New("tier: a grant needs an expiry, since it cannot be revoked")
	}
	usual := draft.Tier.Budget()
	data, err := signed.Sign(issuer, document{
		V:               1,
		UUAID:           draft.Holder,
		Tier:            draft.Tier,
		EnvelopesPerMin: min(cmp.Or(draft.Budget.EnvelopesPerMin, usual.EnvelopesPerMin), MaxEnvelopesPerMin),
		MaxBodyBytes:    min(cmp.Or(draft.Budget.MaxBodyBytes, usual.MaxBodyBytes), MaxBodyBytes),
		Expires:         wiretime.Format(draft.Expires),
		Issuer:          issuer.PublicKey(),
		Priority:        draft.Priority,
		SeedTier:        draft.SeedRung,
		SeedURL:         draft.SeedURL,
	}, signatureMember)
	if err != nil {
		return nil, err
	}
	return Parse(data)
}

// Holder returns whose budgets are raised.
func (g *Grant) Holder() keychain.UUAID { return g.holder }

// Tier returns the tier as the issuer spelled it.
func (g *Grant) Tier() Tier { return g.tier }

// Budget returns what the holder may use.
func (g *Grant) Budget() Budget { return g.budget }

// Expires returns the last valid moment.
func (g *Grant) Expires() time.Time { return g.expires }

// Expired reports whether the grant has run out at now.
func (g *Grant) Expired(now time.Time) bool { return wiretime.Truncate(now).After(g.expires) }

// Issuer returns the key that signed the grant.
func (g *Grant) Issuer() keychain.PublicKey { return g.issuer }

// Priority reports whether the holder may use a carrier's reserves.
func (g *Grant) Priority() bool { return g.priority }

// SeedRung returns the rung that earned the grant, or "" if no seed earned it.
func (g *Grant) SeedRung() Rung { return Rung(g.doc.Get("seedTier").Text()) }

// SeedURL returns the seed that earned the grant, or "".
func (g *Grant) SeedURL() string { return g.doc.Get("seedUrl").Text() }

// Bytes returns the signed document.
func (g *Grant) Bytes() []byte { return bytes.Clone(g.doc.Raw()) }

// Header returns the grant as the value of x-pillar-tier-grant.
func (g *Grant) Header() string { return base64.StdEncoding.EncodeToString(g.doc.Raw()) }

// Fingerprint returns 16 hex digits that identify the grant's signed content.
func (g *Grant) Fingerprint() string { return fingerprint(g.doc) }

func fingerprint(doc *signed.Value) string {
	message, err := doc.Canonical(signatureMember)
	if err != nil {
		return ""
	}
	sum := sha256.Sum256(message)
	return hex.EncodeToString(sum[:8])
}
