package mailbox

import (
	"context"
	"errors"
	"math"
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
	changed, stop := a.box.signals.Watch(topicOutbox)
	defer stop()
	requeued, stop := a.box.signals.Watch(topicRequeued)
	defer stop()
	delays := retry.Delays(time.Second, time.Minute)
	var pauseEnds time.Time
	for adopt := true; ; {
		last := a.closing.begun()
		r := &round{courier: c, events: make(chan delivery), recording: map[int64]bool{}}
		if adopt {
			r.err = a.adoptOutbox(ctx, c.url)
		}
		adopted := adopt && r.err == nil
		r.run(ctx, changed, requeued)
		if last || ctx.Err() != nil {
			return
		}
		if r.delivered {
			delays.Reset()
		}
		if r.err != nil {
			// A kicked round that fails resumes its pause, or a burst of sends during a
			// short outage would run the delay up to its longest.
			if r.delivered || !time.Now().Before(pauseEnds) {
				pauseEnds = time.Now().Add(delays.NextBackOff())
			}
			if !c.pause(ctx, r, time.Until(pauseEnds), changed) {
				return
			}
			c.setFailure(nil, 0)
		} else if adopted && !r.outboxChanged { // Replayed mail is found only by adopting.
			select {
			case <-changed:
			case <-a.closing.Done():
			}
		}
		// Adopting reads the whole outbox, which is too much for each new mail in an outage.
		adopt = r.err == nil || !time.Now().Before(pauseEnds) || adopt && !adopted
	}
}

// pause waits after a failed round. It reports false if the agent is closing.
func (c *courier) pause(ctx context.Context, r *round, delay time.Duration, changed <-chan struct{}) bool {
	if refused, ok := errors.AsType[*refusal.Error](r.err); ok && refused.RetryAfter > 0 {
		delay = refused.RetryAfter
	} else if asksToSlowDown(r.err) {
		delay = max(delay, rateLimitPause)
	}
	if c.agent.isNews("sending to " + c.url) {
		c.agent.log.Warn("sending to a carrier failed; will retry", "carrier", c.url, "in", delay, "error", r.err)
	}
	c.window = 1
	if r.long {
		r.tried = math.MaxInt64 // Each try reads it all, so new mail waits for the next.
	}
	c.setFailure(r.err, r.tried)
	c.agent.box.wake(topicCarriers)
	for over := time.After(delay); ; {
		if r.seen != 0 && c.hasUnseenMail(ctx, max(r.seen, r.tried)) {
			c.kick()
		}
		select {
		case <-changed:
		case <-over:
			return true
		case <-c.kicked:
			return true
		case <-c.agent.closing.Done():
			return false
		}
	}
}

// hasUnseenMail reports whether mail has come after seen that no other carrier is
// taking. The failure may have been about one recipient, and nobody waits on an ack
// or a reply who could ask for another try.
func (c *courier) hasUnseenMail(ctx context.Context, seen int64) bool {
	if len(c.agent.courierFailuresIfAllDown()) == 0 {
		return false
	}
	newest, err := view(ctx, c.agent.box, func(tx *sqlitedb.Tx) (int64, error) {
		return tx.Int(`SELECT seq FROM `+dueCopies+` ORDER BY seq DESC LIMIT 1`, c.url, time.Now().UnixMilli())
	})
	return err == nil && newest > seen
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

// kick ends a pause, unless the carrier asked for it.
func (c *courier) kick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure.err != nil && !asksToSlowDown(c.failure.err) {
		c.failure.err = nil
		c.kicked <- struct{}{} // There is room: setFailure has emptied it.
	}
}

// kickAll has the couriers that failed before they got to the given mail try
// again now, since their carriers may be back. It reports whether any will.
func kickAll(failures []courierFailure, seq int64) (kicked bool) {
	for _, failure := range failures {
		if failure.seq >= seq || asksToSlowDown(failure.err) {
			continue
		}
		failure.courier.kick()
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
