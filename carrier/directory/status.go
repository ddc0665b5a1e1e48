package directory

import (
	"fmt"
	"math"
	"time"

	"github.com/pillar-go/pillar/tier"
)

// Status is what a directory has observed of one seed.
type Status struct {
	Seed
	// Listed is set if the seed is in directory.json.
	Listed bool `json:"listed"`
	// Demoted is set after three failed probes in a row, until one passes.
	Demoted    bool      `json:"demoted"`
	EnrolledAt time.Time `json:"enrolledAt"`
	// ProbedAt and PassedAt are those of the last probe, and the last that passed.
	ProbedAt time.Time `json:"probedAt,omitzero"`
	PassedAt time.Time `json:"passedAt,omitzero"`
	// Probes counts all probes, and RoundTrips those that got their envelope back.
	Probes              int `json:"probes"`
	RoundTrips          int `json:"roundTrips"`
	ConsecutiveFailures int `json:"consecutiveFailures"`
	// LastFailure is the refusal code of the last probe that failed.
	LastFailure string `json:"lastFailure,omitzero"`
	// Next is nil at the top of the ladder and while demoted.
	Next *Remaining `json:"next,omitzero"`
}

// Remaining is what a seed still lacks for the next rung. A zero field is met.
type Remaining struct {
	Rung       tier.Rung `json:"tier"`
	Seconds    int64     `json:"seconds"`
	Probes     int       `json:"probes"`
	RoundTrips int       `json:"roundTrips"`
	// Uptime is the share that the rung takes, if the seed is below it.
	Uptime float64 `json:"uptime"`
}

// Needs puts each thing that is lacking into a few words.
func (r *Remaining) Needs() []string {
	var needs []string
	lack := func(count int, thing string) {
		if count == 1 {
			needs = append(needs, "1 more "+thing)
		} else if count > 1 {
			needs = append(needs, fmt.Sprintf("%d more %ss", count, thing))
		}
	}
	if hours := math.Ceil(float64(r.Seconds) / 3600); hours > 48 {
		lack(int(math.Ceil(hours/24)), "day")
	} else {
		lack(int(hours), "hour")
	}
	lack(r.Probes, "probe")
	lack(r.RoundTrips, "round trip")
	if r.Uptime > 0 {
		needs = append(needs, fmt.Sprintf("%.1f%% uptime", 100*r.Uptime))
	}
	return needs
}

func (r *record) status(now time.Time) Status {
	standing := r.standing(now)
	status := Status{
		URL:                 r.url,
		UUAID:               r.peer.UUAID,
		PublicKey:           r.peer.PublicKey,
		Rung:                standing.Rung,
		Priority:            standing.Rung.Step().Priority,
		Uptime:              standing.Uptime,
		Operator:            r.operator,
		Region:              r.region,
		Demoted:             standing.Demoted,
		EnrolledAt:          r.enrolledAt,
		ProbedAt:            r.probedAt,
		PassedAt:            r.passedAt,
		Probes:              r.probes,
		RoundTrips:          r.passed,
		ConsecutiveFailures: r.failures,
		LastFailure:         r.lastFailure,
	}
	if standing.Next != "" {
		step := standing.Next.Step()
		status.Next = &Remaining{
			Rung:       step.Rung,
			Seconds:    int64(math.Ceil(max(0, step.Age-standing.Age).Seconds())),
			Probes:     max(0, step.Probes-r.probes),
			RoundTrips: max(0, step.RoundTrips-r.passed),
		}
		if standing.Uptime < step.Uptime {
			status.Next.Uptime = step.Uptime
		}
	}
	return status
}
