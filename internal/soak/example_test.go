package soak_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pillar-go/pillar/internal/soak"
)

func ExampleTally() {
	var tally soak.Tally
	for _, story := range []struct {
		message       string
		first, second []soak.What // in one process, and in the next
	}{
		{"lost", nil, nil},
		{"dropped by a crash", []soak.What{soak.Began}, nil},
		{"reply lost", []soak.What{soak.Began, soak.Replied}, nil},
		{"crashed", []soak.What{soak.Began, soak.Finished}, []soak.What{soak.Began, soak.Finished}},
		{"retried", []soak.What{soak.Began, soak.Failed, soak.Began, soak.Finished}, nil},
		{"repeated", []soak.What{soak.Began, soak.Finished, soak.Began, soak.Finished}, nil},
		{"answered", []soak.What{soak.Began, soak.Replied}, []soak.What{soak.Began, soak.Replied}},
	} {
		tally.Add(soak.Event{What: soak.Accepted, Message: story.message})
		for process, events := range [][]soak.What{story.first, story.second} {
			for _, what := range events {
				tally.Add(soak.Event{What: what, Message: story.message, Process: fmt.Sprint(process)})
			}
		}
	}
	result := tally.Result(map[string]bool{"answered": true})
	fmt.Printf("%d %d %d\n%q\n%q\n", result.Accepted, result.AfterCrash, result.AfterError, result.Unhandled, result.Twice)
	// Output:
	// 7 1 1
	// ["dropped by a crash" "lost" "reply lost"]
	// ["repeated: finished in 0, then began in 0" "answered: replied in 0, then began in 1"]
}

func TestPlanFollowsItsSeedAndMeetsEveryFault(t *testing.T) {
	for seed := range uint64(50) {
		plan := func() []soak.Step { return soak.Plan(rand.New(rand.NewPCG(seed, 0)), 9*soak.StepLength) }
		assert.Equal(t, plan(), plan())
		met := map[soak.Fault]bool{}
		for i, step := range plan() {
			met[step.Faults[0]], met[step.Faults[1]] = true, true
			if i == 3 {
				assert.Len(t, met, 7)
			}
		}
		assert.Len(t, met, 8)
	}
}
