package mailbox

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// flushTimeout is how long Close waits for carriers that are still answering.
const flushTimeout = 10 * time.Second

// Serve is a worker's main loop: [Agent.Run] until ctx ends, as at a signal, then
// [Agent.Shutdown] for at most grace, then [Agent.Close]. Handlers that need longer
// are cancelled and run again at the next start, which is no error.
func (a *Agent) Serve(ctx context.Context, grace time.Duration) error {
	stopped := make(chan error, 1)
	go func() { stopped <- a.Run(context.WithoutCancel(ctx)) }()
	select {
	case err := <-stopped:
		return errors.Join(err, a.Close())
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	err := a.Shutdown(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		a.log.Warn("stopped before all was done; the next start takes it up")
		err = nil
	}
	return errors.Join(err, a.Close(), <-stopped)
}

// Shutdown starts no more handlers, waits for the running ones and for the outbox
// to empty, and closes the agent. It does not wait for carriers that are down.
//
// If ctx ends first, Shutdown cancels the handlers and returns ctx's error at
// once; call Close then. Their mail is handled by the next Run, and has spent no
// attempt.
func (a *Agent) Shutdown(ctx context.Context) error {
	a.enter(a.draining)
	select {
	case <-whenDone(&a.runs):
	case <-ctx.Done():
		a.enter(a.interrupted)
		return ctx.Err()
	}
	if err := a.awaitEmptyOutbox(ctx); err != nil {
		return err
	}
	return a.close(ctx)
}

// Close cancels running handlers and waits for them, so a handler must not call
// it. It gives carriers that are still answering up to 10 s to take their copies.
// What is unsent stays in the outbox. It may be called again.
func (a *Agent) Close() error { return a.close(context.Background()) }

func (a *Agent) close(ctx context.Context) error {
	a.enter(a.interrupted)
	a.runs.Wait()

	a.enter(a.closing)
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, a.closed.begin)()
	a.delivering.Wait()

	a.closed.begin()
	a.polling.Wait()
	return a.closeOwned()
}

// enter holds the lock so that nothing which checked the phase starts after it.
func (a *Agent) enter(p phase) {
	a.mu.Lock()
	defer a.mu.Unlock()
	p.begin()
}

func whenDone(group *sync.WaitGroup) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	return done
}

func (a *Agent) awaitEmptyOutbox(ctx context.Context) error {
	changed, stop := a.box.signals.Watch(topicSent)
	defer stop()
	failed, stop := a.box.signals.Watch(topicCarriers)
	defer stop()
	if a.goOnline() != nil {
		return nil // Closed or without carriers, there is nothing to wait for.
	}
	for _, c := range a.couriers {
		c.kick()
	}
	for {
		hope, err := view(ctx, a.box, func(tx *sqlitedb.Tx) (bool, error) {
			for _, c := range slices.DeleteFunc(slices.Clone(a.couriers), (*courier).isDown) {
				if owed, err := exists(tx, `SELECT 1 FROM outbox WHERE `+owedToCarrier+` AND `+notStuckAtBroker+` LIMIT 1`, c.url, len(a.brokers)); owed || err != nil {
					return owed, err
				}
			}
			return false, nil
		})
		if !hope {
			return err
		}
		select {
		case <-changed:
		case <-failed:
		case <-a.closing.Done():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
