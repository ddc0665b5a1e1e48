// Package wakeup lets goroutines wait for news about a key.
package wakeup

import (
	"slices"
	"sync"
)

// Hub connects watchers to wakers. Its zero value is ready for use.
type Hub[K comparable] struct {
	mu       sync.Mutex
	watchers map[K][]chan struct{}
}

// Watch returns a channel that is ready after each wake of key, until stop is
// called. Wakes that come before the watcher has looked count as one.
func (h *Hub[K]) Watch(key K) (woken <-chan struct{}, stop func()) {
	signal := make(chan struct{}, 1)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.watchers == nil {
		h.watchers = map[K][]chan struct{}{}
	}
	h.watchers[key] = append(h.watchers[key], signal)
	return signal, func() { h.forget(key, signal) }
}

func (h *Hub[K]) forget(key K, signal chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watchers[key] = slices.DeleteFunc(h.watchers[key], func(other chan struct{}) bool { return other == signal })
	if len(h.watchers[key]) == 0 {
		delete(h.watchers, key)
	}
}

// Wake wakes the watchers of key. It never blocks.
func (h *Hub[K]) Wake(key K) {
	h.mu.Lock()
	defer h.mu.Unlock()
	wake(h.watchers[key])
}

// WakeAll wakes every watcher, for when news may have been missed.
func (h *Hub[K]) WakeAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, signals := range h.watchers {
		wake(signals)
	}
}

func wake(signals []chan struct{}) {
	for _, signal := range signals {
		select {
		case signal <- struct{}{}:
		default:
		}
	}
}
