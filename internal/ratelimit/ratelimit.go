// Package ratelimit counts events by key over an exact sliding window, in
// bounded memory.
package ratelimit

import (
	"hash/maphash"
	"sync"
	"time"
)

// maxKeys bounds a table at some tens of MiB.
const maxKeys = 1 << 19

// Window is a table of budgets. It is safe for concurrent use.
//
// A live entry is never evicted, so a flood of new keys resets no one's budget.
// While the table is full it is the new keys that wait.
type Window struct {
	span    time.Duration
	maxKeys int
	seed    maphash.Seed
	epoch   time.Time

	mu sync.Mutex
	// Keys move to current when they are used. What is still in previous after a
	// whole span has lapsed, and is dropped with the map.
	current, previous map[uint64][]time.Duration
	rotated           time.Duration
}

// New returns a table whose events count for span.
func New(span time.Duration) *Window {
	return &Window{
		span:    span,
		maxKeys: maxKeys,
		seed:    maphash.MakeSeed(),
		epoch:   time.Now(),
		current: map[uint64][]time.Duration{},
	}
}

// Take counts an event for key unless limit are counted already, in which case
// it says how long until one lapses. A negative limit allows everything.
func (w *Window) Take(key string, limit int) (wait time.Duration, ok bool) {
	if limit < 0 {
		return 0, true
	}
	if limit == 0 {
		return w.span, false
	}
	hash := maphash.String(w.seed, key)
	w.mu.Lock()
	defer w.mu.Unlock()

	now := time.Since(w.epoch)
	w.rotate(now)
	events, known := w.remove(hash)
	if !known && len(w.current)+len(w.previous) >= w.maxKeys {
		return w.span, false
	}
	for len(events) > 0 && now-events[0] >= w.span {
		events = events[1:]
	}
	if len(events) < limit {
		events, ok = append(events, now), true
	} else {
		wait = events[len(events)-limit] + w.span - now
	}
	w.current[hash] = events
	return wait, ok
}

// Refund takes back key's latest event.
func (w *Window) Refund(key string) {
	hash := maphash.String(w.seed, key)
	w.mu.Lock()
	defer w.mu.Unlock()

	if events, _ := w.remove(hash); len(events) > 1 {
		w.current[hash] = events[:len(events)-1]
	}
}

func (w *Window) remove(hash uint64) (events []time.Duration, known bool) {
	if events, known = w.current[hash]; known {
		delete(w.current, hash)
	} else if events, known = w.previous[hash]; known {
		delete(w.previous, hash)
	}
	return events, known
}

func (w *Window) rotate(now time.Duration) {
	if now-w.rotated >= 2*w.span {
		w.current = nil // It was last used in its first span, so it has lapsed too.
	}
	if now-w.rotated >= w.span {
		w.previous, w.current, w.rotated = w.current, map[uint64][]time.Duration{}, now
	}
}
