package mailbox

import (
	"context"
	"errors"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
)

const (
	// directRoute stands for the transport wherever a carrier's URL would.
	directRoute = "direct"
	// headStart is how long the carriers leave mail to the transport.
	headStart = 250 * time.Millisecond
	// rememberedRecipients bounds what is known about who can be reached.
	rememberedRecipients = 4096
	// topicDirect is woken when the transport has failed to reach someone.
	topicDirect topic = "direct"
)

// directCourier takes the outbox to the transport. A carrier fails as a whole, but
// here each recipient fails alone, so a failure holds up only its line. A nil
// directCourier is that of an agent without a transport.
type directCourier struct {
	agent     *Agent
	transport Transport
	reach     *lru.Cache[keychain.UUAID, reach]
	kicked    chan struct{}

	mu sync.Mutex
	// stuck has the failed job of each line that waits, and retries those that are
	// to run again.
	stuck   map[string]delivery
	retries []job
}

// reach is how the latest direct delivery to a recipient went.
type reach struct {
	at time.Time
	// doubtful is set if it failed or was slow. The carriers then do not wait.
	doubtful bool
}

func newDirectCourier(a *Agent, t Transport) *directCourier {
	known, _ := lru.New[keychain.UUAID, reach](rememberedRecipients) // It fails only for a size below 1.
	return &directCourier{agent: a, transport: t, reach: known, kicked: make(chan struct{}, 1), stuck: map[string]delivery{}}
}

func (d *directCourier) run(ctx context.Context) {
	if d == nil {
		return
	}
	a := d.agent
	changed, stop := a.box.signals.Watch(topicOutbox)
	defer stop()
	ctx, cancel := context.WithCancel(ctx)
	var finishing sync.WaitGroup
	defer finishing.Wait()
	defer cancel()
	finishing.Go(func() { d.cancelSpares(ctx, cancel) })

	jobs, events := a.scheduleCopies(ctx, directRoute), make(chan delivery)
	delays, again, closing := retry.Delays(time.Second, 30*time.Second), time.After(0), a.closing.Done()
	for flying, unfinished := 0, 0; ; {
		for ; flying < maxInFlight; flying, unfinished = flying+1, unfinished+1 {
			j, ok := d.next(ctx, jobs)
			if !ok {
				break
			}
			go d.carry(ctx, j, events)
		}
		if closing == nil && unfinished == 0 {
			return
		}
		select {
		case event := <-events:
			if event.recorded {
				unfinished--
				continue
			}
			if flying--; event.err == nil {
				jobs.release(event.job.line)
			}
		case <-changed:
			if jobs.refresh(); unfinished == 0 && len(jobs.lines) == 0 {
				jobs.rewind() // A blob's reference is queued under its old place.
			}
		case <-d.kicked:
		case <-again:
			if err := a.adoptOutbox(ctx, directRoute); unlessEnded(ctx, err) != nil {
				a.log.Error("cannot take up the outbox for direct delivery; will retry", "error", err)
			}
			if !d.retryAll() {
				delays.Reset()
			}
			jobs.rewind()
			again = time.After(delays.NextBackOff())
		case <-closing:
			closing, again = nil, nil
			jobs.refresh()
		}
	}
}

// cancelSpares keeps Close from waiting for an absent peer whose mail a carrier has.
func (d *directCourier) cancelSpares(ctx context.Context, cancel func()) {
	a := d.agent
	select {
	case <-a.closing.Done():
	case <-ctx.Done():
		return
	}
	sent, stop := a.box.signals.Watch(topicSent)
	defer stop()
	defer cancel()
	for {
		owed, _ := view(ctx, a.box, func(tx *sqlitedb.Tx) (bool, error) {
			return exists(tx, `SELECT 1 FROM outbox WHERE `+owedToCarrier+` LIMIT 1`, directRoute)
		})
		if !owed { // After an error too: what is unsent stays in the outbox.
			return
		}
		select {
		case <-sent:
		case <-ctx.Done():
		}
	}
}

func (d *directCourier) next(ctx context.Context, jobs *schedule) (j job, ok bool) {
	if ctx.Err() != nil {
		return j, false
	}
	d.mu.Lock()
	if ok = len(d.retries) > 0; ok {
		j, d.retries = d.retries[0], d.retries[1:]
	}
	d.mu.Unlock()
	if ok {
		return j, true
	}
	j, ok, err := jobs.next()
	if unlessEnded(ctx, err) != nil {
		d.agent.log.Error("cannot read the outbox for direct delivery; will retry", "error", err)
	}
	return j, ok
}

// carry reports twice, as [round.carry] does.
func (d *directCourier) carry(ctx context.Context, j job, events chan<- delivery) {
	a := d.agent
	defer func() { events <- delivery{recorded: true} }()
	p, err := view(ctx, a.box, func(tx *sqlitedb.Tx) (*parcel, error) { return loadParcel(tx, directRoute, j.position) })
	var verdict error
	if p != nil && err == nil {
		if verdict = d.attempt(ctx, p); !isFinal(verdict) {
			err = verdict
		}
	}
	events <- delivery{job: j, err: err}
	if err != nil {
		d.mu.Lock()
		d.stuck[j.line] = delivery{job: j, err: err}
		d.mu.Unlock()
		a.box.wake(topicCarriers)
	} else if p != nil {
		if err := d.record(ctx, p, verdict); err != nil {
			a.log.Error("cannot record a direct delivery; will repeat it", "id", p.id, "error", err)
		}
	}
}

func (d *directCourier) attempt(ctx context.Context, p *parcel) error {
	began := time.Now()
	err := d.agent.deliver(ctx, directRoute, p)
	if errors.Is(err, errNotWorthSending) {
		return err
	}
	d.reach.Add(p.peer.UUAID, reach{at: time.Now(), doubtful: err != nil || time.Since(began) > headStart})
	if err == nil {
		return nil
	}
	d.agent.box.wake(topicDirect)
	if !p.status.queued && ctx.Err() == nil && !errors.Is(err, ErrNoSharedCarrier) {
		return errNotWorthSending
	}
	return err
}

// record spares the carriers their copies of mail that its recipient has.
func (d *directCourier) record(ctx context.Context, p *parcel, refused error) error {
	a := d.agent
	if refused != nil {
		return a.recordDelivery(ctx, directRoute, p, refused)
	}
	return a.box.note(context.WithoutCancel(ctx), func(tx *sqlitedb.Tx) error {
		for _, route := range a.routes() {
			if err := tx.Exec(`DELETE FROM copies WHERE carrier = ? AND seq = ?`, route, p.seq); err != nil {
				return err
			}
		}
		return tx.Exec(`DELETE FROM outbox WHERE seq = ?`, p.seq)
	}, topicMail(p.id), topicSent)
}

// retryAll reports whether any line was stuck.
func (d *directCourier) retryAll() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer clear(d.stuck)
	for _, failed := range d.stuck {
		d.retries = append(d.retries, failed.job)
	}
	return len(d.stuck) > 0
}

// kick tries a stuck line again now, since its recipient may be back.
func (d *directCourier) kick(line string) {
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if failed, ok := d.stuck[line]; ok {
		delete(d.stuck, line)
		d.retries = append(d.retries, failed.job)
		select {
		case d.kicked <- struct{}{}:
		default:
		}
	}
}

// trouble returns why a line is stuck, or nil.
func (d *directCourier) trouble(line string) error {
	if d == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stuck[line].err
}
