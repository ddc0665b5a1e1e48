package mailbox

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/refusal"
)

const (
	// maxInFlight is how many requests one carrier is sent at once.
	maxInFlight = 32
	// rateLimitPause is the least wait after a 429 that names none.
	rateLimitPause = 5 * time.Second
)

// courier takes the outbox to one carrier, so that no carrier waits for another.
type courier struct {
	agent *Agent
	url   string
	// kicked cuts a pause short.
	kicked chan struct{}

	// window is how many requests may be in flight. It is 1 after a failure, and
	// grows with each success.
	window int
	// suspects are the lines that failed last. They go last, so that mail which a
	// carrier chokes on holds up no other.
	suspects map[string]bool

	mu      sync.Mutex
	failure courierFailure
}

// courierFailure is why a courier is pausing. err is nil if it is not.
type courierFailure struct {
	courier *courier
	err     error
	// seq is the newest mail that had been tried.
	seq int64
}

func newCourier(a *Agent, url string) *courier {
	c := &courier{agent: a, url: url, kicked: make(chan struct{}, 1), window: maxInFlight, suspects: map[string]bool{}}
	c.failure.courier = c
	return c
}

func (c *courier) run(ctx context.Context) {
	a := c.agent
	changed, stop := a.box.signals.watch(topicOutbox)
	defer stop()
	delays := retry.Delays(time.Second, time.Minute)
	var pauseEnds time.Time
	for adopt := true; ; {
		last := a.closing.begun()
		r := &round{courier: c, events: make(chan delivery)}
		if adopt {
			r.err = a.adoptOutbox(ctx, c.url)
		}
		adopt = r.err != nil
		r.run(ctx, changed)
		if last || ctx.Err() != nil {
			return
		}
		if r.delivered {
			delays.Reset()
		}
		// A kicked round that fails resumes its pause, or a burst of sends during a
		// short outage would run the delay up to its longest.
		if r.err != nil && (r.delivered || !time.Now().Before(pauseEnds)) {
			pauseEnds = time.Now().Add(delays.NextBackOff())
		}
		if r.err == nil {
			adopt = true
			select {
			case <-changed:
			case <-a.closing.Done():
			}
		} else if !c.pause(r, time.Until(pauseEnds)) {
			return
		}
	}
}

// pause waits after a failed round. It reports false if the agent is closing.
func (c *courier) pause(r *round, delay time.Duration) bool {
	if refused, ok := errors.AsType[*refusal.Error](r.err); ok && refused.RetryAfter > 0 {
		delay = refused.RetryAfter
	} else if asksToSlowDown(r.err) {
		delay = max(delay, rateLimitPause)
	}
	c.agent.log.Warn("sending to a carrier failed; will retry", "carrier", c.url, "in", delay, "error", r.err)
	c.window = 1
	c.setFailure(r.err, r.newest)
	c.agent.box.signals.notify(topicCarriers)
	select {
	case <-time.After(delay):
	case <-c.kicked:
	case <-c.agent.closing.Done():
		return false
	}
	c.setFailure(nil, 0)
	return true
}

func asksToSlowDown(err error) bool { return errors.Is(err, refusal.ErrRateLimited) }

func (c *courier) setFailure(err error, seq int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure.err, c.failure.seq = err, seq
	select {
	case <-c.kicked: // It was meant for the pause that has just ended.
	default:
	}
}

func (c *courier) currentFailure() courierFailure {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure
}

func (c *courier) isDown() bool {
	err := c.currentFailure().err
	return err != nil && !asksToSlowDown(err)
}

func (a *Agent) courierFailures() []courierFailure {
	failures := make([]courierFailure, len(a.couriers))
	for i, c := range a.couriers {
		failures[i] = c.currentFailure()
	}
	return failures
}

// kickAll has the couriers that failed before they got to the given mail try
// again now, since their carriers may be back. It reports whether any will.
func kickAll(failures []courierFailure, seq int64) (kicked bool) {
	for _, failure := range failures {
		if failure.seq >= seq || asksToSlowDown(failure.err) {
			continue
		}
		c := failure.courier
		c.mu.Lock()
		if c.failure.err != nil && !asksToSlowDown(c.failure.err) {
			c.failure.err = nil
			nudge(c.kicked)
		}
		c.mu.Unlock()
		kicked = true
	}
	return kicked
}

func mostTelling(failures []courierFailure) error {
	var all carrier.DeliveryError
	for _, failure := range failures {
		all.Outcomes = append(all.Outcomes, carrier.Outcome{Carrier: failure.courier.url, Err: failure.err})
	}
	return &all
}

// round sends until the carrier has everything or something fails.
type round struct {
	*courier
	events chan delivery
	// deferred are the suspects' jobs.
	deferred []job
	// flying counts requests, and unfinished also the recording of their results.
	flying, unfinished int
	newest             int64
	delivered          bool
	err                error
}

// delivery is reported twice: when the carrier has answered, so that the line
// need not wait for a commit, and when that has been recorded.
type delivery struct {
	job      job
	recorded bool
	err      error
}

func (r *round) run(ctx context.Context, changed chan struct{}) {
	jobs := newSchedule(func(s span) ([]job, int64, error) {
		rows, err := view(ctx, r.agent.box, func(tx *sqlitedb.Tx) ([]job, error) {
			return collect(tx, `SELECT seq, line FROM copies WHERE carrier = ?1 AND seq > ?2 AND seq <= ?3 AND ?4 IN ('', line)
				ORDER BY seq LIMIT ?5`, scanJob, r.url, s.after, s.upTo, s.line, pageSize)
		})
		return rows, pageEnd(rows), err
	})
	for more := false; ; {
		for r.err == nil && r.flying < r.window && r.startNext(ctx, jobs) {
		}
		if r.unfinished == 0 {
			if more {
				nudge(changed) // Replayed mail is found only by a new round.
			}
			return
		}
		select {
		case <-changed:
			more = true
			jobs.refresh()
		case event := <-r.events:
			r.note(event, jobs)
		}
	}
}

func scanJob(row sqlitedb.Row) job { return job{position: row.Int(0), line: row.Text(1)} }

// startNext reports whether it found anything to do.
func (r *round) startNext(ctx context.Context, jobs *schedule) bool {
	j, ok, err := jobs.next()
	switch {
	case err != nil:
		r.err = err
		return false
	case ok && r.suspects[j.line]:
		r.deferred = append(r.deferred, j)
		return true
	case !ok && len(r.deferred) == 0:
		return false
	case !ok:
		j, r.deferred = r.deferred[0], r.deferred[1:]
		delete(r.suspects, j.line)
	}
	r.flying, r.unfinished, r.newest = r.flying+1, r.unfinished+1, max(r.newest, j.position)
	go r.carry(ctx, j)
	return true
}

func (r *round) carry(ctx context.Context, j job) {
	a := r.agent
	p, err := view(ctx, a.box, func(tx *sqlitedb.Tx) (*parcel, error) { return loadParcel(tx, r.url, j.position) })
	var verdict error
	if p != nil && err == nil {
		if verdict = a.deliver(ctx, r.url, p); !isFinal(verdict) {
			err = verdict
		}
	}
	r.events <- delivery{job: j, err: err}
	if p != nil && err == nil {
		err = a.recordDelivery(ctx, r.url, p, verdict)
	}
	r.events <- delivery{job: j, recorded: true, err: err}
}

func (r *round) note(event delivery, jobs *schedule) {
	r.err = cmp.Or(r.err, event.err)
	if event.recorded {
		r.unfinished--
		return
	}
	r.flying--
	switch {
	case event.err == nil:
		r.delivered, r.window = true, min(r.window+1, maxInFlight)
		jobs.release(event.job.line)
	case !asksToSlowDown(event.err):
		r.suspects[event.job.line] = true
	}
}
