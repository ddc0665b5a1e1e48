// Package soak runs agents, carriers and PostgreSQL as real processes on loopback,
// harms them by a seeded [Plan], and judges what the agents did with a [Tally].
//
//	source .ci/postgres.sh
//	go test ./internal/soak -v
//	go test ./internal/soak -v -timeout 30m -soak 10m -seed 7 -rate 100
//
// The seed fixes the faults and their timing, but not how the processes interleave.
package soak

import (
	"math/rand/v2"
	"slices"
	"time"
)

// Fault is a kind of harm.
type Fault string

// The faults.
const (
	Cut           Fault = "cut connections"
	Delay         Fault = "delay connections"
	Silence       Fault = "silence the database's connections"
	FillCarrier   Fault = "fill a carrier's disk"
	FillAgent     Fault = "fill an agent's disk"
	CrashDatabase Fault = "crash PostgreSQL"
	KillCarrier   Fault = "kill a carrier"
	KillAgent     Fault = "kill an agent"
)

// faults is in the order of mending: a process is started only once its disk, its
// network and its database work.
var faults = []Fault{Cut, Delay, Silence, FillCarrier, FillAgent, CrashDatabase, KillCarrier, KillAgent}

// StepLength is how long a step takes, apart from restarts.
const StepLength = 2 * time.Second

// Step is two faults that hold together, and then a calm.
type Step struct {
	// Faults are in the order in which to cause and to mend them.
	Faults []Fault
	Hold   time.Duration
}

// Plan returns the steps that fill length. Faults are dealt from a shuffled deck, so
// that even four steps meet each. The first deck has another Cut for Silence, which
// takes long to pass.
func Plan(random *rand.Rand, length time.Duration) []Step {
	var steps []Step
	for count := int(length / StepLength); len(steps) < count; {
		for pair := range slices.Chunk(random.Perm(len(faults)), 2) {
			slices.Sort(pair)
			step := Step{Hold: StepLength/10 + time.Duration(random.Int64N(int64(StepLength/2)))}
			for _, i := range pair {
				if faults[i] == Silence && len(steps) < len(faults)/2 {
					i = 0
				}
				step.Faults = append(step.Faults, faults[i])
			}
			steps = append(steps, step)
		}
	}
	return steps[:length/StepLength]
}
