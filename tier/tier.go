// Package tier holds what raises a sender's budgets at a carrier: the tiers,
// the signed [Grant] that confers one, and the ladder on which a seed earns it.
//
// An issuer calls [Issue]. The holder gives the grant to its carrier client, and
// a carrier that trusts the issuer checks it with [Open]. A grant is about
// throughput alone: it vouches for no one, and it cannot be revoked.
package tier

import (
	"strings"
)

// Tier names a level of service.
type Tier string

// The tiers, lowest first, and the other names of the first three.
const (
	Community  Tier = "community"
	Supporter  Tier = "supporter"
	Org        Tier = "org"
	Enterprise Tier = "enterprise"
	Foundation Tier = "foundation"

	Doric      Tier = "Doric"
	Ionic      Tier = "Ionic"
	Corinthian Tier = "Corinthian"
)

// The ceilings, above which no grant reaches.
const (
	MaxEnvelopesPerMin = 6000
	MaxBodyBytes       = 2 << 20
)

// Budget is what a sender may use at one carrier.
type Budget struct {
	// EnvelopesPerMin counts over a sliding minute.
	EnvelopesPerMin int
	// MaxBodyBytes bounds a whole envelope, which is over twice its payload.
	MaxBodyBytes int
}

var budgets = map[Tier]Budget{
	Community:  {120, 512 << 10},
	Doric:      {120, 512 << 10},
	Supporter:  {300, 1 << 20},
	Ionic:      {300, 1 << 20},
	Org:        {600, 2 << 20},
	Corinthian: {600, 2 << 20},
	Enterprise: {1200, 2 << 20},
	Foundation: {3000, 2 << 20},
}

// ParseTier reads a tier's name as a person typed it, in any case.
func ParseTier(name string) (Tier, error) {
	for tier := range budgets {
		if strings.EqualFold(string(tier), strings.TrimSpace(name)) {
			return tier, nil
		}
	}
	return "", errUnknownTier
}

// Known reports whether t is, to the letter, one of the names above.
func (t Tier) Known() bool {
	_, ok := budgets[t]
	return ok
}

// Budget returns the tier's usual budget. An unknown tier has [Community]'s.
func (t Tier) Budget() Budget {
	if !t.Known() {
		t = Community
	}
	return budgets[t]
}
