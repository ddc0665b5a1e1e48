package mailbox

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/refusal"
)

const (
	// maxTransfers is how many blobs move at once in each direction.
	maxTransfers = 4
	// lease is how long a transfer stays with a process that has died.
	lease = 30 * time.Second
)

// porter moves blobs in one direction. It works apart from the couriers and the
// polls, so that a slow or absent broker holds up no other mail. The porters of
// several processes share the work through the table.
type porter struct {
	*Agent
	outbound bool
}

// transfer is a row of transfers.
type transfer struct {
	seq, due, renewAt int64
	attempts          int
}

const transferColumns = `seq, due, renew_at, attempts`

func scanTransfer(row sqlitedb.Row) transfer {
	return transfer{seq: row.Int(0), due: row.Int(1), renewAt: row.Int(2), attempts: int(row.Int(3))}
}

// topic is woken when the porter may have new work.
func (p porter) topic() topic {
	if p.outbound {
		return topicOutbox
	}
	return topicBlobs
}

func (p porter) run(ctx, accepting context.Context, places chan struct{}) {
	changed, stop := p.box.signals.Watch(p.topic())
	defer stop()
	var working sync.WaitGroup
	defer working.Wait()

	for accepting.Err() == nil {
		select {
		case places <- struct{}{}:
		case <-accepting.Done():
			return
		}
		t, wait, err := p.claimNext(accepting)
		if t != nil {
			working.Go(func() {
				defer func() { <-places }()
				p.attempt(ctx, *t)
			})
			continue
		}
		if <-places; unlessEnded(accepting, err) != nil {
			p.log.Error("cannot use the mailbox; will retry", "error", err)
			wait = writeRetryDelay
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-accepting.Done():
		}
	}
}

// claimNext takes a transfer that is due, or says how long to wait for one.
func (p porter) claimNext(ctx context.Context) (claimed *transfer, wait time.Duration, err error) {
	brokers, err := json.Marshal(append([]string{""}, p.brokers...))
	if err != nil {
		return nil, 0, err
	}
	for {
		next, err := view(ctx, p.box, func(tx *sqlitedb.Tx) ([]transfer, error) {
			return collect(tx, `WITH ours AS NOT MATERIALIZED (SELECT * FROM transfers WHERE outbound = ?1 + 0 AND due NOT NULL
					AND broker IN (SELECT value FROM json_each(?2)) AND NOT EXISTS (SELECT 1 FROM outbox o WHERE o.seq = transfers.seq AND refused))
				SELECT `+transferColumns+` FROM ours t
				WHERE NOT EXISTS (SELECT 1 FROM ours WHERE line != '' AND line = t.line AND seq < t.seq)
				ORDER BY due LIMIT 1`, scanTransfer, p.outbound, string(brokers))
		})
		if len(next) == 0 {
			return nil, time.Hour, err
		}
		t := &next[0]
		if wait := time.Until(time.UnixMilli(t.due)); wait > 0 {
			return nil, min(wait, time.Hour), nil
		}
		if won, err := p.extendLease(ctx, t); err != nil {
			return nil, 0, err
		} else if won {
			return t, 0, nil
		}
	}
}

// extendLease reports false if someone else has changed the transfer's due.
func (a *Agent) extendLease(ctx context.Context, t *transfer) (won bool, err error) {
	until := time.Now().Add(lease).UnixMilli()
	err = a.box.write(ctx, func(tx *sqlitedb.Tx) error {
		err := tx.Exec(`UPDATE transfers SET due = ? WHERE seq = ? AND due = ?`, until, t.seq, t.due)
		won = tx.Changes() > 0
		return err
	})
	if won && err == nil {
		t.due = until
	}
	return won, err
}

// holdLease keeps a claimed transfer from other processes until release.
func (a *Agent) holdLease(ctx context.Context, t transfer) (release func()) {
	ctx, cancel := context.WithCancel(ctx)
	var holding sync.WaitGroup
	holding.Go(func() {
		for retry.Sleep(ctx, lease/3) == nil {
			_, _ = a.extendLease(ctx, &t) // At worst the blob is moved twice.
		}
	})
	return func() {
		cancel()
		holding.Wait()
	}
}

// attempt runs a claimed transfer once, and returns how much new mail that made.
func (p porter) attempt(ctx context.Context, t transfer) (unread int) {
	defer p.holdLease(ctx, t)()
	var err error
	if p.outbound {
		err = p.upload(ctx, t)
	} else {
		_, unread, err = p.download(ctx, t, false)
	}
	if err != nil {
		p.recordFailure(ctx, t, err)
	}
	return unread
}

// recordFailure schedules the next attempt, or ends the transfer if none can help.
func (p porter) recordFailure(ctx context.Context, t transfer, failure error) {
	delays := retry.Delays(2*time.Second, maxRetryDelay)
	delay := delays.NextBackOff()
	for range min(t.attempts, 20) {
		delay = delays.NextBackOff()
	}
	if refused, ok := errors.AsType[*refusal.Error](failure); ok {
		delay = max(delay, refused.RetryAfter)
	}
	// One interruption, as by a restart, costs neither time nor the place in the line.
	// Further ones do, or short-lived processes would spend the broker's quota.
	var reason string
	excused := ctx.Err() != nil && t.attempts == 0
	if excused {
		delay = 0
	} else if ctx.Err() == nil {
		reason = printable.Cut(failure.Error(), maxReasonSize)
		p.log.Warn("a blob was not transferred", "entry", t.seq, "outbound", p.outbound, "error", failure)
	}

	var id string
	err := p.box.write(context.WithoutCancel(ctx), func(tx *sqlitedb.Tx) error {
		entry, err := readEntry(tx, t.seq)
		if id = entry.ID; err == nil && !excused {
			err = endLine(tx, t.seq)
		}
		if err == nil {
			err = tx.Exec(`UPDATE transfers SET due = ?, attempts = attempts + 1, reason = ? WHERE seq = ? AND due NOT NULL`,
				time.Now().Add(delay).UnixMilli(), reason, t.seq)
		}
		switch {
		case err != nil || tx.Changes() == 0 || ctx.Err() != nil:
			return err
		case p.outbound && isFinal(failure) && !blob.Temporary(failure):
			return refuseUpload(tx, t.seq, failure)
		case !p.outbound && isLost(failure):
			return quarantineRef(tx, entry, refusal.Code(failure))
		}
		return nil
	}, p.topic(), topicQueue, topicSent)
	if err != nil {
		p.log.Error("cannot write to the mailbox; will retry", "error", err)
	}
	p.box.wake(topicMail(id))
}

// endLine lets what waits behind a transfer go: the line's next transfer and, of an
// inbound one, the sender's mail up to that.
func endLine(tx *sqlitedb.Tx, seq int64) error {
	return execAll(tx, []string{
		`REPLACE INTO queue (seq, sender, kind, unread, unacked)
			SELECT q.seq, sender, kind, unread, unacked FROM transfers t CROSS JOIN queue q INDEXED BY queue_due
			WHERE t.seq = ? AND NOT t.outbound AND q.due > 0 AND q.attempts = 0 AND q.sender = t.line
				AND NOT EXISTS (SELECT 1 FROM transfers WHERE outbound = 0 AND line != '' AND line = t.line AND seq != t.seq AND seq < q.seq)
			ORDER BY q.seq`,
		`UPDATE transfers SET line = '' WHERE seq = ?`,
	}, seq)
}
