package mailbox

import (
	"cmp"
	"context"
	"time"

	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// lookBackEvery is how often a round may read the outbox anew, at the most.
const lookBackEvery = time.Second

// round sends until the carrier has everything or something fails.
type round struct {
	*courier
	events chan delivery
	// deferred are the suspects' jobs.
	deferred []job
	// flying counts requests, and unfinished also the recording of their results.
	flying, unfinished int
	// recording has the mail that the carrier has answered for, and the outbox still lists.
	recording map[int64]bool
	// seen is the newest mail that was read, and tried the newest that was posted.
	seen, tried int64
	// long is set if there was more than a page of mail.
	long          bool
	delivered     bool
	outboxChanged bool
	err           error
}

// delivery is reported twice: when the carrier has answered, so that the line
// need not wait for a commit, and when that has been recorded.
type delivery struct {
	job job
	// posted is not set for a copy that was not due.
	posted, recorded bool
	err              error
}

// dueCopies are those for carrier ?1, less the ones that wait for an upload at time ?2.
const dueCopies = `copies c WHERE carrier = ?1 || ''
	AND NOT EXISTS (SELECT 1 FROM transfers t WHERE t.seq = c.seq AND fresh_until <= ?2 + 0)`

func (a *Agent) scheduleCopies(ctx context.Context, url string) *schedule {
	return newSchedule(func(s span) ([]job, int64, error) {
		rows, err := glance(ctx, a.box, func(tx *sqlitedb.Tx) ([]job, error) {
			return collect(tx, `SELECT seq, line FROM `+dueCopies+` AND seq > ?3 + 0 AND seq <= ?4 + 0 AND ?5 IN ('', line)
				ORDER BY seq`+limitPage, scanJob, url, time.Now().UnixMilli(), s.after, s.upTo, s.line)
		})
		return rows, pageEnd(rows), err
	})
}

func (r *round) run(ctx context.Context, changed, requeued <-chan struct{}) {
	jobs := r.agent.scheduleCopies(ctx, r.url)
	defer func() { r.seen, r.long = jobs.scanned, jobs.long }()
	var lookBack <-chan time.Time
	for {
		for r.err == nil && r.flying < r.window {
			if !r.startNext(ctx, jobs) {
				break
			}
		}
		if r.unfinished == 0 {
			return
		}
		select {
		case <-changed:
			r.outboxChanged = true
			jobs.refresh()
		case <-requeued:
			// The next round would find it, but that of a busy agent never comes.
			if lookBack == nil {
				lookBack = time.After(lookBackEvery)
			}
		case <-lookBack:
			lookBack, r.err = nil, cmp.Or(r.err, r.agent.adoptOutbox(ctx, r.url))
			jobs.rewind()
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
	case ok && r.recording[j.position]:
		jobs.release(j.line) // A rewind has found it again.
		return true
	case ok && r.suspects[j.line]:
		r.deferred = append(r.deferred, j)
		return true
	case !ok && len(r.deferred) == 0:
		return false
	case !ok:
		j, r.deferred = r.deferred[0], r.deferred[1:]
		delete(r.suspects, j.line)
	}
	r.flying, r.unfinished, r.tried = r.flying+1, r.unfinished+1, max(r.tried, j.position)
	go r.carry(ctx, j)
	return true
}

func (r *round) carry(ctx context.Context, j job) {
	a := r.agent
	p, err := a.loadAfterHeadStart(ctx, r.url, j.position)
	var verdict error
	if p != nil && err == nil {
		if verdict = a.deliver(ctx, r.url, p); !isFinal(verdict) {
			err = verdict
		}
	}
	r.events <- delivery{job: j, posted: p != nil, err: err}
	if p != nil && err == nil {
		err = a.recordDelivery(ctx, r.url, p, verdict)
	}
	r.events <- delivery{job: j, recorded: true, err: err}
}

func (r *round) note(event delivery, jobs *schedule) {
	r.err = cmp.Or(r.err, event.err)
	if event.recorded {
		r.unfinished--
		delete(r.recording, event.job.position)
		return
	}
	r.recording[event.job.position] = event.posted
	r.flying--
	switch {
	case event.err == nil:
		r.delivered, r.window = true, min(r.window+1, maxInFlight)
		jobs.release(event.job.line)
	case !asksToSlowDown(event.err):
		r.suspects[event.job.line] = true
	}
}
