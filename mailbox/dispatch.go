package mailbox

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// writeRetryDelay is the wait before a write that failed is tried again.
const writeRetryDelay = 5 * time.Second

// dispatcher hands the queue to the handlers. Only run's goroutine touches it.
type dispatcher struct {
	agent *Agent
	// handlers is a copy of the agent's, as of handlersVersion.
	handlers        map[string]handler
	handlersVersion int

	jobs   *schedule
	events chan placeEvent
	// active has the tickets whose handlers have not returned, and busy counts those
	// of them that are not waiting in Ask.
	active map[int64]bool
	busy   int
	// started counts the handlers of this Run.
	started int

	// stale is set when the queue may have changed since it was last surveyed.
	stale bool
	wake  *time.Timer
}

func newDispatcher(a *Agent) *dispatcher {
	return &dispatcher{
		agent: a, handlersVersion: -1, events: make(chan placeEvent), active: map[int64]bool{},
		stale: true, wake: time.NewTimer(time.Hour),
	}
}

// run starts handlers under ctx for as long as accepting lasts, and then waits for
// them.
func (d *dispatcher) run(ctx, accepting context.Context) error {
	defer d.wake.Stop()
	changed, stop := d.agent.box.signals.Watch(topicQueue)
	defer stop()
	d.jobs = newSchedule(func(s span) ([]job, int64, error) { return d.load(accepting, s) })
	d.jobs.horizon = 0

	var err error
	for err == nil && accepting.Err() == nil {
		if err = d.advance(ctx, accepting); err != nil {
			break
		}
		if d.stale {
			d.agent.box.wake(topicQueue)
		}
		select {
		case event := <-d.events:
			d.note(event)
		case <-changed:
			d.stale = true
		case <-d.wake.C:
			d.stale = true
		case <-accepting.Done():
		}
	}
	d.agent.setRunningHandlers(nil)
	err = unlessEnded(accepting, err)
	for len(d.active) > 0 {
		d.note(<-d.events)
	}
	return err
}

func (d *dispatcher) advance(ctx, accepting context.Context) error {
	if d.stale {
		d.stale = false
		err := d.survey(accepting)
		if failed, ok := errors.AsType[writeError](err); ok && accepting.Err() == nil {
			d.agent.log.Error("cannot write to the mailbox; will retry", "error", failed.error)
			d.wake.Reset(writeRetryDelay)
		} else if err != nil {
			return err
		}
	}
	for d.busy < d.agent.options.Workers && !d.agent.draining.begun() && accepting.Err() == nil {
		j, ok, err := d.jobs.next()
		if !ok {
			return err
		}
		if d.active[j.position] {
			d.jobs.release(j.line) // A rewind has found it again.
			continue
		}
		d.active[j.position] = true
		d.busy++
		d.started++
		go d.agent.work(ctx, &place{job: j, events: d.events, early: d.started <= d.agent.options.Workers}, d.handlers)
	}
	return nil
}

func (d *dispatcher) note(event placeEvent) {
	d.busy += event.busy
	if event.releasesLine {
		d.jobs.release(event.job.line)
	}
	if event.finished {
		delete(d.active, event.job.position)
	}
}

// writeError is one that room on the disk, or another process's commit, may end.
type writeError struct{ error }

func (d *dispatcher) write(ctx context.Context, apply func(*sqlitedb.Tx) error, topics ...topic) error {
	if err := d.agent.box.write(ctx, apply, topics...); err != nil {
		return writeError{err}
	}
	return nil
}

// survey takes in what has changed: handlers, retries that are due, new requests.
func (d *dispatcher) survey(ctx context.Context) error {
	if err := d.adoptHandlers(ctx); err != nil {
		return err
	}
	var due, newest int64
	var unacked []unackedRequest
	err := d.agent.box.db.Glance(ctx, func(tx *sqlitedb.Tx) (err error) {
		if due, err = tx.Int(`SELECT min(due) FROM queue WHERE due > 0`); err != nil {
			return err
		}
		if newest, err = tx.Int(`SELECT max(ticket) FROM queue`); err != nil {
			return err
		}
		unacked, err = readUnacked(tx, d.jobs.horizon)
		return err
	})
	if err != nil {
		return err
	}
	if err := d.acknowledge(ctx, unacked); err != nil {
		return err
	}
	// A request is not started before its ack is in the outbox.
	if len(unacked) == pageSize {
		newest, d.stale = unacked[pageSize-1].ticket, true
	}
	d.jobs.horizon = max(d.jobs.horizon, newest)
	d.jobs.refresh()

	if due == 0 {
		return nil
	}
	if wait := time.Until(time.UnixMilli(due)); wait > 0 {
		d.wake.Reset(wait)
		return nil
	}
	return d.write(ctx, func(tx *sqlitedb.Tx) error {
		return tx.Exec(`REPLACE INTO queue (seq, sender, kind, unread, unacked, attempts, reason)
			SELECT seq, sender, kind, unread, unacked, attempts, reason FROM queue WHERE due > 0 AND due <= ? ORDER BY due, seq`,
			time.Now().UnixMilli())
	}, topicQueue)
}

func (d *dispatcher) adoptHandlers(ctx context.Context) error {
	a := d.agent
	a.mu.Lock()
	handlers, version := d.handlers, a.handlersVersion
	if version != d.handlersVersion {
		handlers = maps.Clone(a.handlers)
	}
	a.mu.Unlock()
	if version == d.handlersVersion {
		return nil
	}
	err := d.write(ctx, func(tx *sqlitedb.Tx) error { return factHandledKinds.set(tx, slices.Sorted(maps.Keys(handlers))) })
	if err != nil {
		return err
	}
	d.handlers, d.handlersVersion = handlers, version
	a.setRunningHandlers(handlers)
	d.jobs.rewind()
	d.jobs.horizon = 0
	return nil
}

func findHandler(handlers map[string]handler, kind string) (handler, bool) {
	for _, pattern := range patternsFor(kind) {
		if h, ok := handlers[pattern]; ok {
			return h, true
		}
	}
	return handler{}, false
}

func (d *dispatcher) load(ctx context.Context, s span) (jobs []job, last int64, err error) {
	var rows []job
	err = d.agent.box.db.Glance(ctx, func(tx *sqlitedb.Tx) error {
		return tx.Query(`SELECT ticket, sender, kind FROM queue WHERE ticket > ?1 AND ticket <= ?2 AND ?3 IN ('', sender)
			AND due = 0 AND NOT dead ORDER BY ticket`+limitPage, func(row sqlitedb.Row) error {
			j, kind := scanJob(row), row.Text(2)
			rows = append(rows, j)
			if h, ok := findHandler(d.handlers, kind); ok {
				if h.order == Concurrent || h.order == 0 && isRequest(kind) {
					j.line = ""
				}
				jobs = append(jobs, j)
			}
			return nil
		}, s.after, s.upTo, s.line)
	})
	return jobs, pageEnd(rows), err
}
