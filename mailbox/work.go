package mailbox

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/sqlitedb"
)

const (
	maxRetryDelay = time.Hour
	maxReasonSize = 1000
	aboutFailure  = "handler error"
)

var (
	errTooLate     = Reject(CodeDeadlineExceeded, "The request's deadline passed before it could be answered")
	failureDefault = ReplyError{Code: CodeHandlerFailed, Message: "The recipient's handler failed; its operator can see why, and replay the request"}
)

// task is a message that is due for its handler.
type task struct {
	*record
	ticket   int64
	attempts int
	deaths   int
}

// work runs one job and records the verdict.
func (a *Agent) work(ctx context.Context, p *place, handlers map[string]handler) {
	defer p.finish()
	var tasks []task
	a.persist(ctx, func() (err error) {
		tasks, err = glance(ctx, a.box, func(tx *sqlitedb.Tx) ([]task, error) { return loadTask(tx, p.job.position) })
		return err
	})
	if len(tasks) == 0 {
		return
	}
	t := tasks[0]
	h, _ := findHandler(handlers, t.kind)
	if t.deaths >= maxDeaths {
		h.handle = func(context.Context, *Message) error { return errDeadly }
	} else if p.early || t.deaths > 0 {
		refund := a.chargeDeath(ctx, t, p)
		if refund == nil {
			return
		}
		defer refund()
	}

	// This is deferred so that it also sees a panic, or a handler that ends its goroutine.
	verdict := errors.New("the handler ended its goroutine")
	defer func() {
		if cause := recover(); cause != nil {
			verdict = fmt.Errorf("panic: %v", cause)
			a.log.Error("a handler panicked", "id", t.id, "kind", t.kind, "stack", string(debug.Stack()))
		}
		if verdict == nil || ctx.Err() == nil { // An interrupted handler spends no attempt.
			a.persist(ctx, func() error { return a.settle(context.WithoutCancel(ctx), t, verdict) })
		}
	}()
	verdict = a.attempt(context.WithValue(ctx, placeKey{}, p), h.handle, t)
}

// loadTask finds nothing if the message has been answered since it was scheduled.
func loadTask(tx *sqlitedb.Tx, ticket int64) ([]task, error) {
	return collect(tx, `SELECT `+recordColumns+`, q.attempts, q.deaths FROM queue q CROSS JOIN entries e USING (seq) LEFT JOIN bodies b USING (seq)
		WHERE q.ticket = ? + 0 AND q.due = 0 AND NOT q.dead`, func(row sqlitedb.Row) task {
		return task{record: scanRecord(row), ticket: ticket, attempts: int(row.Int(afterRecord)), deaths: int(row.Int(afterRecord + 1))}
	}, ticket)
}

// persist repeats a use of the mailbox until it works or ctx ends.
func (a *Agent) persist(ctx context.Context, use func() error) {
	for err := use(); unlessEnded(ctx, err) != nil; err = use() {
		a.log.Error("cannot use the mailbox; will retry", "error", err)
		_ = retry.Sleep(ctx, writeRetryDelay)
	}
}

func (a *Agent) attempt(ctx context.Context, handle Handler, t task) error {
	m, err := a.openRecord(ctx, t.record)
	if isFinal(err) {
		return Permanent(err)
	} else if err != nil {
		return err
	}
	m.Attempt = t.attempts + 1
	if m.Deadline.IsZero() {
		return handle(ctx, m)
	}
	ctx, cancel := context.WithDeadline(ctx, m.Deadline)
	defer cancel()
	if time.Until(m.Deadline) > 0 {
		if err := handle(ctx, m); err == nil || ctx.Err() == nil {
			return err
		}
	}
	return errTooLate
}

func (a *Agent) settle(ctx context.Context, t task, verdict error) error {
	handled := func(tx *sqlitedb.Tx) error { return markHandled(tx, t.seq) }
	if verdict == nil {
		return a.box.note(ctx, handled)
	}
	if rejection, ok := errors.AsType[rejectionError](verdict); ok {
		failure := ReplyError{Code: printable.Cut(rejection.code, maxReasonSize), Message: printable.Cut(rejection.message, maxReasonSize)}
		return a.fail(ctx, t, failure, handled)
	}

	attempts, reason := t.attempts+1, a.vault.sealText(printable.Cut(verdict.Error(), maxReasonSize), aboutFailure)
	if attempts < a.options.MaxAttempts && !isPermanent(verdict) {
		a.log.Warn("a handler failed; will retry", "id", t.id, "kind", t.kind, "attempt", attempts, "error", verdict)
		due := time.Now().Add(a.retryDelay(attempts)).UnixMilli()
		return a.box.write(ctx, func(tx *sqlitedb.Tx) error {
			return tx.Exec(`UPDATE queue SET attempts = ?, reason = ?, due = ? WHERE ticket = ?`, attempts, reason, due, t.ticket)
		}, topicQueue)
	}
	a.log.Error("a handler failed for good", "id", t.id, "kind", t.kind, "attempt", attempts, "error", verdict)
	return a.fail(ctx, t, failureDefault, func(tx *sqlitedb.Tx) error {
		return tx.Exec(`UPDATE queue SET attempts = ?, reason = ?, dead = 1 WHERE ticket = ?`, attempts, reason, t.ticket)
	})
}

// fail commits mark together with the answer that tells the asker, unless the
// handler has replied after all.
func (a *Agent) fail(ctx context.Context, t task, failure ReplyError, mark func(*sqlitedb.Tx) error) error {
	answer, err := a.sealFailure(t.record, failure)
	if err != nil {
		a.log.Error("cannot tell the asker of a failure", "id", t.id, "error", err)
	}
	return a.box.write(ctx, func(tx *sqlitedb.Tx) error {
		if err := mark(tx); err != nil || tx.Changes() == 0 || answer == nil {
			return err
		}
		_, err := a.enqueue(tx, answer)
		return err
	}, topicOutbox)
}

func (a *Agent) retryDelay(attempts int) (delay time.Duration) {
	delays := retry.Delays(a.options.RetryDelay, max(a.options.RetryDelay, maxRetryDelay))
	for range attempts {
		delay = delays.NextBackOff()
	}
	return delay
}
