package mailbox

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// Fetched is the result of [Agent.Fetch].
type Fetched struct {
	// New counts the mail that was stored as unread.
	New int
	// Quarantined counts the mail that was put in quarantine, and Dropped that for
	// which it had no room.
	Quarantined, Dropped int
	// Failures has the error of each carrier that could not be read to its end.
	Failures map[string]error
}

// Fetch stores what the carriers hold, without waiting for more and without
// running handlers. It also downloads their blobs and takes up the outbox. It fails
// only if no carrier could be read, or the mail could not be stored.
func (a *Agent) Fetch(ctx context.Context) (Fetched, error) {
	fetched, err := a.drain(ctx)
	if err != nil {
		return fetched, err
	}
	unread, err := a.downloadDue(ctx)
	fetched.New += unread
	return fetched, err
}

func (a *Agent) drain(ctx context.Context) (Fetched, error) {
	if err := a.goOnline(); err != nil {
		return Fetched{}, err
	}
	r, config, err := a.newReading(ctx)
	if err != nil {
		return Fetched{}, err
	}
	if a.client == nil {
		return r.total, nil
	}
	err = a.client.Drain(ctx, config)
	switch {
	case r.storeErr != nil:
		return r.total, r.storeErr
	case ctx.Err() != nil:
		return r.total, ctx.Err()
	case len(r.total.Failures) == len(a.carriers):
		var all carrier.DeliveryError
		for _, url := range a.carriers {
			all.Outcomes = append(all.Outcomes, carrier.Outcome{Carrier: url, Err: r.total.Failures[url]})
		}
		return r.total, &all
	case len(r.total.Failures) == 0:
		return r.total, err
	}
	return r.total, nil
}

// listen keeps the carriers polled until stop. All listeners share one poll.
func (a *Agent) listen() (stop func(), err error) {
	if err := a.goOnline(); err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closing.begun() {
		return nil, ErrClosed
	}
	if a.listeners++; a.listeners == 1 {
		ctx, cancel := context.WithCancel(a.closing)
		a.stopPolling = cancel
		if a.client != nil {
			a.polling.Go(func() { a.poll(ctx) })
		}
		// A download outlasts the wait that began it, or short waits would never finish one.
		a.polling.Go(func() { a.carryBlobs(a.closing, ctx, false, a.downloads) })
	}
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.listeners--; a.listeners == 0 {
			a.stopPolling()
		}
	}, nil
}

func (a *Agent) poll(ctx context.Context) {
	for delays := retry.Delays(time.Second, time.Minute); ctx.Err() == nil; _ = retry.Sleep(ctx, delays.NextBackOff()) {
		r, config, err := a.newReading(ctx)
		if err == nil && r.backlog.Before != 0 && len(r.backlog.Passed) == 0 {
			config, err = a.findBacklogEnd(ctx, config)
		}
		if err == nil {
			err = a.client.Poll(ctx, config)
		}
		if ctx.Err() == nil {
			a.log.Error("cannot poll the carriers; will retry", "error", err)
		}
	}
}

// findBacklogEnd reads the carriers without waiting, and returns how to go on. A long
// poll would not say where the backlog ends, and would take new mail from a sender
// whose clock is slow for part of it.
func (a *Agent) findBacklogEnd(ctx context.Context, config carrier.PollConfig) (carrier.PollConfig, error) {
	const patience = 5 * time.Second
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = a.client.Drain(brief, config) // The poll meets the same failures, and reports them.
	_, config, err := a.newReading(ctx)
	return config, err
}

// backlog is the mail that a new mailbox was told to pass over.
type backlog struct {
	// Before is when the mailbox was made, or 0.
	Before int64 `json:"before"`
	// Passed lists the carriers whose backlog has been read past. What they bring
	// now is kept whatever its date, which is only its sender's word.
	Passed []string `json:"passed"`
}

const factBacklog fact[backlog] = "backlog"

func (b backlog) remainsAt(url string) bool { return b.Before != 0 && !slices.Contains(b.Passed, url) }

func passBacklog(tx *sqlitedb.Tx, url string) error {
	b, err := factBacklog.get(tx)
	if err != nil || !b.remainsAt(url) {
		return err
	}
	b.Passed = append(b.Passed, url)
	return factBacklog.set(tx, b)
}

// reading is one Poll or Drain of the carriers.
type reading struct {
	agent *Agent

	mu      sync.Mutex
	backlog backlog
	// paged has the carriers whose current read brought a page.
	paged    map[string]bool
	total    Fetched
	storeErr error
}

func (a *Agent) newReading(ctx context.Context) (*reading, carrier.PollConfig, error) {
	r := &reading{agent: a, paged: map[string]bool{}, total: Fetched{Failures: map[string]error{}}}
	config := carrier.PollConfig{
		Handle:  r.store,
		Cursors: map[string]carrier.Cursor{},
		Report:  func(url string, err error) { r.report(ctx, url, err) },
	}
	err := a.box.db.Read(ctx, func(tx *sqlitedb.Tx) (err error) {
		if r.backlog, err = factBacklog.get(tx); err != nil {
			return err
		}
		return tx.Query(`SELECT carrier, seq, mark FROM cursors`, func(row sqlitedb.Row) error {
			config.Cursors[row.Text(0)] = carrier.Cursor{Seq: row.Int(1), Mark: row.Text(2)}
			return nil
		})
	})
	return r, config, err
}

// store commits a page together with its cursor.
func (r *reading) store(ctx context.Context, page *carrier.Page) error {
	r.mu.Lock()
	r.paged[page.Carrier] = true
	skipping, before := r.backlog.remainsAt(page.Carrier), r.backlog.Before
	r.mu.Unlock()

	mail := page.Mail
	if skipping {
		firstNew := slices.IndexFunc(mail, func(m carrier.Mail) bool {
			return m.Envelope != nil && m.Envelope.CreatedAt().UnixMilli() >= before
		})
		if firstNew < 0 {
			firstNew = len(mail)
		}
		mail = mail[firstNew:]
	}
	passed := skipping && len(mail) > 0
	counts, err := r.agent.ingest(ctx, mail, func(tx *sqlitedb.Tx) error {
		if passed {
			if err := passBacklog(tx, page.Carrier); err != nil {
				return err
			}
		}
		return tx.Exec(`REPLACE INTO cursors VALUES (?, ?, ?)`, page.Carrier, page.Cursor.Seq, page.Cursor.Mark)
	})

	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.storeErr = err
		return err
	}
	if passed {
		r.backlog.Passed = append(r.backlog.Passed, page.Carrier)
	}
	r.total.New += counts.New
	r.total.Quarantined += counts.Quarantined
	r.total.Dropped += counts.Dropped
	return nil
}

func (r *reading) report(ctx context.Context, url string, err error) {
	r.agent.noteRead(url, err)
	r.mu.Lock()
	defer r.mu.Unlock()
	wasEmpty := err == nil && !r.paged[url]
	delete(r.paged, url)
	if err != nil {
		r.total.Failures[url] = err
	}
	if wasEmpty && r.backlog.remainsAt(url) {
		r.backlog.Passed = append(r.backlog.Passed, url)
		if err := r.agent.box.write(ctx, func(tx *sqlitedb.Tx) error { return passBacklog(tx, url) }); err != nil {
			r.storeErr = err
		}
	}
}
