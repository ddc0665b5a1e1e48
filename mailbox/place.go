package mailbox

import (
	"context"
	"sync"
	"time"

	"github.com/pillar-go/pillar/internal/retry"
)

// place is a running handler's claim on the pool and on its sender's line.
type place struct {
	job    job
	events chan<- placeEvent
	// early is set for the handlers that first fill the pool.
	early bool
	// endTurn is set if the handler has the turn of mail that runs one at a time.
	endTurn func()

	mu       sync.Mutex
	waits    int
	leftLine bool
	finished bool
}

// placeEvent tells the dispatcher what became of a place.
type placeEvent struct {
	job job
	// busy is the change in the number of workers that are taken.
	busy                   int
	releasesLine, finished bool
}

type placeKey struct{}

// yieldPlace frees the place of the handler that ctx belongs to, if any, until
// resume. The handler then goes on even if the pool is full: it may hold a lock
// that those in the pool are waiting for.
func yieldPlace(ctx context.Context) (resume func()) {
	p, ok := ctx.Value(placeKey{}).(*place)
	if !ok {
		return func() {}
	}
	p.change(1, false)
	var patience *time.Timer
	if p.endTurn != nil {
		patience = time.AfterFunc(suspectPatience, p.endTurn)
	}
	return func() {
		if patience != nil {
			patience.Stop()
		}
		p.change(-1, false)
	}
}

// Pause sleeps for d, or until ctx ends and then returns its error. A handler that
// passes its own ctx gives up its place meanwhile, as it does in [Agent.Ask].
func Pause(ctx context.Context, d time.Duration) error {
	defer yieldPlace(ctx)()
	return retry.Sleep(ctx, d)
}

func (p *place) finish() { p.change(0, true) }

func (p *place) change(waits int, finished bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.finished {
		return // The handler has left a goroutine behind.
	}
	before := p.workers()
	p.waits, p.finished = p.waits+waits, finished
	p.events <- placeEvent{job: p.job, busy: p.workers() - before, releasesLine: !p.leftLine, finished: finished}
	p.leftLine = true
}

// workers is how many of the pool's workers the place takes up.
func (p *place) workers() int {
	if p.finished || p.waits > 0 {
		return 0
	}
	return 1
}
