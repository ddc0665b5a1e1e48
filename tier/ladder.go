package tier

import (
	"slices"
	"time"
)

// Rung is how far a seed has proven itself to a directory.
type Rung string

// The rungs, lowest first.
const (
	Probation Rung = "probation"
	Steady    Rung = "steady"
	Durable   Rung = "durable"
	Anchor    Rung = "anchor"
)

// FailuresToDemote is how many failed probes in a row put a seed back on
// probation and out of the directory.
const FailuresToDemote = 3

// Step is one rung of the ladder: what it takes and what it earns.
type Step struct {
	Rung Rung
	// Age, Probes, Uptime and RoundTrips are the least that a seed must show.
	Age        time.Duration
	Probes     int
	Uptime     float64
	RoundTrips int
	// Tier and Priority are what its operator is granted. Probation earns no
	// grant, and has no tier.
	Tier     Tier
	Priority bool
}

const day = 24 * time.Hour

var ladder = []Step{
	{Rung: Probation},
	{Rung: Steady, Age: day, Probes: 20, Uptime: 0.95, RoundTrips: 10, Tier: Supporter},
	{Rung: Durable, Age: 7 * day, Probes: 150, Uptime: 0.99, RoundTrips: 100, Tier: Org, Priority: true},
	{Rung: Anchor, Age: 30 * day, Probes: 700, Uptime: 0.995, RoundTrips: 1000, Tier: Enterprise, Priority: true},
}

// Rank returns the rung's height from 0. An unknown rung ranks as [Probation].
func (r Rung) Rank() int {
	return max(0, slices.IndexFunc(ladder, func(step Step) bool { return step.Rung == r }))
}

// Step returns what the rung takes and earns.
func (r Rung) Step() Step { return ladder[r.Rank()] }

// SeedRecord is what a directory has itself observed of a seed.
type SeedRecord struct {
	// EnrolledAt starts the seed's age. Without it the age is 0.
	EnrolledAt time.Time
	// Probes counts all probes, and ProbesPassed those that the seed passed.
	Probes, ProbesPassed int
	// RoundTrips counts the envelopes that were sent through it and read back.
	RoundTrips int
	// ConsecutiveFailures counts the probes since the last that passed.
	ConsecutiveFailures int
}

// Standing is a seed's place on the ladder.
type Standing struct {
	Rung Rung
	// Next is the rung above, or "" at the top and while demoted.
	Next Rung
	// Demoted is set after [FailuresToDemote] failed probes in a row.
	Demoted bool
	Age     time.Duration
	// Uptime is the share of probes passed, and 0 before the first.
	Uptime float64
}

// Standing climbs the ladder from the bottom, and stops before the first rung
// that the record does not meet at now.
func (r SeedRecord) Standing(now time.Time) Standing {
	standing := Standing{Rung: Probation}
	if !r.EnrolledAt.IsZero() {
		standing.Age = max(0, now.Sub(r.EnrolledAt))
	}
	if r.Probes > 0 {
		standing.Uptime = float64(r.ProbesPassed) / float64(r.Probes)
	}
	if r.ConsecutiveFailures >= FailuresToDemote {
		standing.Demoted = true
		return standing
	}
	for _, step := range ladder[1:] {
		if standing.Age < step.Age || r.Probes < step.Probes || standing.Uptime < step.Uptime || r.RoundTrips < step.RoundTrips {
			standing.Next = step.Rung
			break
		}
		standing.Rung = step.Rung
	}
	return standing
}
