package push

import "cmp"

// Unlimited lifts a budget or a count in [Limits].
const Unlimited = -1

// Limits bound registration. A field left at zero has its value from [PublicLimits].
// A network is an IPv4 address or an IPv6 /64.
type Limits struct {
	// Identities is how many the relay keeps. Default 10,000.
	Identities int
	// DevicesPerIdentity is how many one identity wakes. A further one replaces the
	// one that registered longest ago. Default 10.
	DevicesPerIdentity int
	// RequestsPerNetwork counts over a sliding minute. Default 60.
	RequestsPerNetwork int
	// NewIdentitiesPerNetwork counts over a sliding day. Default 200.
	NewIdentitiesPerNetwork int
}

// PublicLimits suit a relay that strangers use.
func PublicLimits() Limits { return Limits{}.withDefaults() }

// FleetLimits suit a relay that only its owner's devices can reach: no rate
// budgets, and 50,000 identities.
func FleetLimits() Limits {
	return Limits{Identities: 50_000, RequestsPerNetwork: Unlimited, NewIdentitiesPerNetwork: Unlimited}.withDefaults()
}

func (l Limits) withDefaults() Limits {
	return Limits{
		Identities:              cmp.Or(l.Identities, 10_000),
		DevicesPerIdentity:      cmp.Or(l.DevicesPerIdentity, 10),
		RequestsPerNetwork:      cmp.Or(l.RequestsPerNetwork, 60),
		NewIdentitiesPerNetwork: cmp.Or(l.NewIdentitiesPerNetwork, 200),
	}
}
