package directory

import "cmp"

// Unlimited lifts a budget or a count in [Limits].
const Unlimited = -1

// Limits bound enrolment. A field left at zero has its value from [PublicLimits].
// A network is an IPv4 address or an IPv6 /64.
type Limits struct {
	// Seeds is how many records the directory keeps. Default 1,000.
	Seeds int
	// EnrolmentsPerNetwork counts requests over a sliding minute. Default 10.
	EnrolmentsPerNetwork int
	// NewSeedsPerNetwork counts new records over a sliding day. Default 10.
	NewSeedsPerNetwork int
}

// PublicLimits suit a directory that strangers use.
func PublicLimits() Limits { return Limits{}.withDefaults() }

// FleetLimits suit a directory that only its owner's seeds can reach: no rate
// budgets, and 10,000 seeds.
func FleetLimits() Limits {
	return Limits{Seeds: 10_000, EnrolmentsPerNetwork: Unlimited, NewSeedsPerNetwork: Unlimited}
}

func (l Limits) withDefaults() Limits {
	return Limits{
		Seeds:                cmp.Or(l.Seeds, 1000),
		EnrolmentsPerNetwork: cmp.Or(l.EnrolmentsPerNetwork, 10),
		NewSeedsPerNetwork:   cmp.Or(l.NewSeedsPerNetwork, 10),
	}
}
