// Package batch groups concurrent requests, so that one commit serves all that
// arrived during the previous one. A lone request never waits for company.
package batch

import (
	"errors"
	"sync"
)

// ErrClosed is returned for a request that comes after Close.
var ErrClosed = errors.New("the store is closed")

// Queue runs groups of requests, one group at a time and in arrival order.
type Queue[T any] struct {
	run     func([]T)
	wake    chan struct{}
	stopped chan struct{}

	mu     sync.Mutex
	next   *group[T]
	closed bool
}

type group[T any] struct {
	requests []T
	done     chan struct{}
}

// New starts a queue. run leaves each request's outcome in the request.
func New[T any](run func([]T)) *Queue[T] {
	q := &Queue[T]{run: run, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	go q.loop()
	return q
}

// Do returns once request has been run. It cannot be abandoned, so the caller
// always learns the outcome.
func (q *Queue[T]) Do(request T) error {
	q.mu.Lock()
	if q.closed {
		q.mu.Unlock()
		return ErrClosed
	}
	if q.next == nil {
		q.next = &group[T]{done: make(chan struct{})}
		q.wake <- struct{}{} // Never blocks: there is one token for each group.
	}
	joined := q.next
	joined.requests = append(joined.requests, request)
	q.mu.Unlock()

	<-joined.done
	return nil
}

func (q *Queue[T]) loop() {
	defer close(q.stopped)
	for range q.wake {
		q.mu.Lock()
		current := q.next
		q.next = nil
		q.mu.Unlock()

		q.run(current.requests)
		close(current.done)
	}
}

// Close runs what is queued and stops. It may be called again.
func (q *Queue[T]) Close() {
	q.mu.Lock()
	if !q.closed {
		q.closed = true
		close(q.wake)
	}
	q.mu.Unlock()
	<-q.stopped
}
