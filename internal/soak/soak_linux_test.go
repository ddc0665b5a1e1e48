package soak_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/soak"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
)

var (
	length = flag.Duration("soak", 4*soak.StepLength, "how long faults are caused")
	seed   = flag.Uint64("seed", 1, "chooses the faults")
	rate   = flag.Int("rate", 40, "messages and requests a second, from all agents together")
)

// patience is how long recovery may take. A courier's longest pause is over a minute.
const patience = 4 * time.Minute

func TestSoak(t *testing.T) {
	if testing.Short() {
		t.Skip("the soak is not short")
	}
	require.True(t, *length >= soak.StepLength && *rate > 0, "-soak is at least %s, and -rate at least 1", soak.StepLength)
	random := rand.New(rand.NewPCG(*seed, 0))
	plan := soak.Plan(random, *length)
	w := newWorld(t, random, *rate)
	ledgers := w.openLedgers()

	// Taken before any load, whose idle connections would leave room for a leak.
	atStart := w.survivors()
	t.Logf("seed %d; at the start: %+v", *seed, atStart)

	w.order("work")
	require.Eventually(t, func() bool { return w.tally.Result(nil).Accepted >= *rate/2 }, patience, 50*time.Millisecond)
	started, caused, halfway := time.Now(), map[soak.Fault]int{}, atStart
	for i, step := range plan {
		w.take(step)
		for _, fault := range step.Faults {
			caused[fault]++
		}
		if i == len(plan)/2 {
			halfway = w.survivors()
		}
		if i%30 == 29 {
			t.Logf("after %s: %+v", time.Since(started).Round(time.Second), w.survivors())
		}
		require.False(t, t.Failed())
	}
	t.Logf("in %s: %v", time.Since(started).Round(time.Second), caused)

	started = time.Now()
	result, answered := w.settle(ledgers)
	t.Logf("settled in %s: %d accepted, %d of them requests, all answered; %d lost, %d handled twice; run again: %d after a crash, %d after an error",
		time.Since(started).Round(time.Second), result.Accepted, answered, len(result.Unhandled), len(result.Twice), result.AfterCrash, result.AfterError)
	w.checkFlat(atStart, halfway)
	w.logRefusals()

	for i, a := range w.agents {
		require.NoError(t, a.orders.Close())
		assert.NoError(t, <-a.ended, a.name)
		head, err := ledgers[i].Mailbox().Verify(t.Context())
		assert.NoError(t, err, a.name)
		status, err := ledgers[i].Mailbox().Stats(t.Context())
		require.NoError(t, err)
		assert.Zero(t, status.DeadLetters+status.Refused+status.Quarantined+status.Backlog, "%s: %+v", a.name, status)
		t.Logf("%s: started %d times; its ledger of %d entries verifies", a.name, a.lives, head.Seq)
	}
	assert.Empty(t, w.tally.Result(nil).Twice)
}

func (w *world) take(step soak.Step) {
	var mends []func()
	for _, fault := range step.Faults {
		mends = append(mends, w.cause(fault))
	}
	time.Sleep(step.Hold)
	for _, mend := range mends {
		mend()
	}
	time.Sleep(soak.StepLength - step.Hold)
}

// ledger reads an agent's home from outside, and contacts no carrier.
type ledger struct {
	*mailbox.Agent
	// read is how far the entries have been read.
	read int64
	// asked has the names of the requests without a reply, by id.
	asked    map[string]string
	answered map[string]bool
}

func (w *world) openLedgers() (ledgers []*ledger) {
	answered := map[string]bool{}
	for _, a := range w.agents {
		agent, err := mailbox.OpenHome(a.config.Home, mailbox.HomeConfig{MustExist: true})
		require.NoError(w.t, err)
		ledgers = append(ledgers, &ledger{Agent: agent, asked: map[string]string{}, answered: answered})
		w.t.Cleanup(func() { agent.Close() })
	}
	return ledgers
}

// catchUp counts all outbound mail as accepted, also if its sender was killed before
// it could say so, and matches the replies to their requests.
func (l *ledger) catchUp(t *testing.T, tally *soak.Tally) {
	for m, err := range l.Messages(t.Context(), mailbox.Query{After: l.read}) {
		require.NoError(t, err)
		var n note
		require.NoError(t, m.Decode(&n))
		l.read = m.Seq
		switch outbound := m.From == l.Peer(); {
		case outbound && m.InReplyTo == "":
			tally.Add(soak.Event{What: soak.Accepted, Message: n.Name})
			if m.IsRequest() {
				l.asked[m.ID] = n.Name
			}
		case !outbound && m.Kind == mailbox.KindReply:
			require.Nil(t, m.Failure)
			require.Equal(t, l.asked[m.InReplyTo], n.Name, "a reply came twice, or to the wrong request")
			delete(l.asked, m.InReplyTo)
			l.answered[n.Name] = true
		}
	}
}

// settle stops the load, and waits until every accepted message has been handled and
// every request has its reply.
func (w *world) settle(ledgers []*ledger) (result soak.Result, answered int) {
	w.order("rest")
	busy := func(a *agentNode) bool { return !a.pulse.Load().Idle }
	for deadline := time.Now().Add(patience); ; {
		time.Sleep(250 * time.Millisecond)
		idle := !slices.ContainsFunc(w.agents, busy)
		for _, l := range ledgers {
			l.catchUp(w.t, &w.tally)
		}
		result = w.tally.Result(ledgers[0].answered)
		if idle && len(result.Unhandled) == 0 {
			return result, len(ledgers[0].answered)
		}
		require.True(w.t, time.Now().Before(deadline), "idle: %t; %d of %d messages are lost, such as %v",
			idle, len(result.Unhandled), result.Accepted, result.Unhandled[:min(len(result.Unhandled), 10)])
	}
}

// checkFlat compares the survivors at rest with how they began. The slack is for
// pools, which fill as they are needed. SQLite's caches are outside Go's heap and
// take long to fill, so resident memory is compared with that at half time.
func (w *world) checkFlat(atStart, halfway map[string]vitals) {
	var now map[string]vitals
	grown := func() (names []string) {
		now = w.survivors()
		for name, v := range now {
			before := atStart[name]
			if v.Goroutines > before.Goroutines+10 || v.OpenFiles > before.OpenFiles+16 || v.FilesOnDisk > before.FilesOnDisk ||
				v.HeapGoalMiB > before.HeapGoalMiB+24 || v.ResidentMiB > halfway[name].ResidentMiB+48 {
				names = append(names, name)
			}
		}
		return names
	}
	for deadline := time.Now().Add(patience); len(grown()) > 0; time.Sleep(500 * time.Millisecond) {
		require.True(w.t, time.Now().Before(deadline), "%v grew: %+v", grown(), now)
		for _, c := range w.carriers() {
			c.proxy.Cut() // Idle connections would otherwise stay for minutes.
		}
	}
	w.t.Logf("at rest again: %+v", now)
}

// logRefusals shows that the faults were felt.
func (w *world) logRefusals() {
	for name, c := range map[string]*carrierNode{"sqlite": w.sqlite[0], "replica": w.replicas[0]} {
		for series, count := range testkit.Metrics(w.t, c.server.Log()) {
			if strings.Contains(series, "refusals_total") || strings.HasSuffix(series, "accepted_total") || strings.HasSuffix(series, "duplicates_total") {
				w.t.Logf("%s: %s %.0f", name, series, count)
			}
		}
	}
}
