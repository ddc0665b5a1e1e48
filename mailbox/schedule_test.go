package mailbox

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func scheduleOf(table []job) *schedule {
	return newSchedule(func(s span) (rows []job, last int64, err error) {
		for _, j := range table[s.after:min(s.upTo, int64(len(table)))] {
			if (s.line == "" || s.line == j.line) && len(rows) < pageSize {
				rows = append(rows, j)
			}
		}
		return rows, pageEnd(rows), nil
	})
}

// Lines are made long enough to overflow what a schedule keeps in memory.
func TestScheduleRunsEachJobOnceAndEachLineInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var table []job
		for range rapid.IntRange(1, 5).Draw(t, "runs") {
			name := rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "line")
			for range rapid.SampledFrom([]int{1, pageSize, maxWaiting + 2}).Draw(t, "length") {
				table = append(table, job{position: int64(len(table) + 1), line: name})
			}
		}
		s := scheduleOf(table)

		workers := rapid.IntRange(1, 4).Draw(t, "workers")
		var running []job
		started, latest, taken := map[int64]bool{}, map[string]int64{}, map[string]bool{}
		for {
			if len(running) < workers {
				if j, ok, _ := s.next(); ok {
					if started[j.position] || j.line != "" && (taken[j.line] || j.position < latest[j.line]) {
						t.Fatalf("%v started again, early or out of order", j)
					}
					running, started[j.position], latest[j.line], taken[j.line] = append(running, j), true, j.position, true
					continue
				}
			}
			if len(running) == 0 {
				break
			}
			done := running[len(running)-1] // The oldest is the slowest.
			running, taken[done.line] = running[:len(running)-1], false
			s.release(done.line)
		}
		require.Equal(t, len(table), len(started))
		require.Empty(t, s.lines)
	})
}
