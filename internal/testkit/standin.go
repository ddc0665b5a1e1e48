package testkit

import (
	"context"
	"io"
	"slices"
	"testing"
)

// StandIn returns a testing.TB for an example, which gets none. done runs its
// cleanups.
func StandIn() (t testing.TB, done func()) {
	s := &standIn{TB: new(testing.T)}
	return s, func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
	}
}

type standIn struct {
	testing.TB
	cleanups []func()
}

func (s *standIn) Cleanup(f func())  { s.cleanups = append(s.cleanups, f) }
func (s *standIn) Output() io.Writer { return io.Discard }

func (s *standIn) Context() context.Context { return context.Background() }
