package mailbox

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pillar-go/pillar/internal/retry"
)

// Handler processes one message. Its error is its verdict: nil marks the message
// handled; [Reject] turns it down; [Permanent] makes it a dead letter; any other
// error, or a panic, has it retried later.
//
// It runs once for each message, but again if the process died before its reply
// or its verdict was recorded; the fifth such death makes it a dead letter. ctx ends
// with Run, and at a request's deadline.
type Handler func(ctx context.Context, m *Message) error

// Order says whether a handler's messages may overtake one another.
type Order int

const (
	// Concurrent runs them as they come. It is the default for requests.
	Concurrent Order = iota + 1
	// InOrder runs each sender's one at a time, in order of arrival and together with
	// that sender's mail for other such handlers. It is the default for other kinds.
	// A message that waits for a retry, or in Ask, lets the next one go.
	InOrder
)

type handler struct {
	handle Handler
	// order is 0 for the kind's default.
	order Order
}

// Handle sets the handler for a kind, [AnyRequest] or [AnyKind]. It may be called
// while Run runs. Mail that no handler fits stays unread, and is not acked.
//
// Handle panics if handle is nil or the kind has a handler already.
func (a *Agent) Handle(kind string, handle Handler, order ...Order) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if _, taken := a.handlers[kind]; taken || handle == nil || kind == "" || len(order) > 1 {
		panic("mailbox: Handle needs a kind that has no handler yet, a handler and at most one order; got the kind " + string(quote(kind)))
	}
	h := handler{handle: handle}
	if len(order) > 0 {
		h.order = order[0]
	}
	a.handlers[kind] = h
	a.handlersVersion++
	a.box.wake(topicQueue)
}

// Run receives mail and runs its handlers until ctx ends, which cancels them, or
// the agent is shut down. It then returns nil. It retries what carriers and a
// full disk do to it, and returns an error if the mailbox cannot be read.
//
// One Run at a time, among all processes, has a mailbox's handlers. Another waits
// its turn.
func (a *Agent) Run(ctx context.Context) error {
	a.mu.Lock()
	if a.draining.begun() {
		a.mu.Unlock()
		return nil
	}
	a.runs.Add(1)
	a.mu.Unlock()
	defer a.runs.Done()
	if err := a.goOnline(); err != nil {
		return err
	}

	ctx, interrupt := until(ctx, a.interrupted)
	defer interrupt()
	accepting, drain := until(ctx, a.draining)
	defer drain()

	unlock, err := a.box.lockHandlers(accepting)
	if err != nil {
		return unlessEnded(accepting, err)
	}
	defer unlock()
	stopListening, err := a.listen()
	if err != nil {
		return err
	}
	defer stopListening()

	var pruning sync.WaitGroup
	defer pruning.Wait()
	defer drain()
	if a.options.PruneAfter > 0 {
		pruning.Go(func() { a.pruneRegularly(accepting) })
	}
	return newDispatcher(a).run(ctx, accepting)
}

// until returns a context that also ends when p begins.
func until(ctx context.Context, p phase) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(p, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// unlessEnded drops an error that only says that ctx has ended.
func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (a *Agent) pruneRegularly(ctx context.Context) {
	interval := min(max(a.options.PruneAfter, time.Minute), time.Hour)
	for ; ctx.Err() == nil; _ = retry.Sleep(ctx, interval) {
		a.mu.Lock()
		handled := slices.Collect(maps.Keys(a.handlers))
		a.mu.Unlock()
		if _, err := a.box.prune(ctx, time.Now().Add(-a.options.PruneAfter), handled); unlessEnded(ctx, err) != nil {
			a.log.Error("pruning failed", "error", err)
		}
	}
}
