package soak

import (
	"fmt"
	"slices"
	"sync"
)

// What says what an agent saw happen to a message.
type What string

// What can happen to a message.
const (
	// Accepted: its sender was told that it is sent or queued.
	Accepted What = "accepted"
	// Began: its handler was called.
	Began What = "began"
	// Failed: its handler is returning an error, which asks for another run.
	Failed What = "failed"
	// Finished: its handler is returning nil, which a crash may keep from being recorded.
	Finished What = "finished"
	// Replied: its reply is committed, and with that it is handled for good.
	Replied What = "replied"
)

// Event is one thing that happened to a message.
type Event struct {
	What What
	// Message names the message, uniquely.
	Message string
	// Process names the run of the agent, which ends only by a crash.
	Process string
}

// Tally judges events. Those of one agent have to come in order. It is safe for
// concurrent use, and its zero value is ready.
type Tally struct {
	mu       sync.Mutex
	accepted map[string]bool
	handling map[string]Event
	result   Result
}

// Result is the verdict so far.
type Result struct {
	Accepted int
	// AfterCrash and AfterError count the handlers that ran again with good reason.
	AfterCrash, AfterError int
	// Unhandled lists the accepted messages that no handler has seen through.
	Unhandled []string
	// Twice lists those that were handled again with no good reason.
	Twice []string
}

// Add takes an event in.
func (t *Tally) Add(event Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.accepted == nil {
		t.accepted, t.handling = map[string]bool{}, map[string]Event{}
	}
	if event.What == Accepted {
		t.accepted[event.Message] = true
		return
	}
	last, again := t.handling[event.Message]
	t.handling[event.Message] = event
	switch {
	case !again || event.What != Began:
	case last.What == Failed:
		t.result.AfterError++
	case last.What != Replied && last.Process != event.Process:
		t.result.AfterCrash++
	default:
		t.result.Twice = append(t.result.Twice, fmt.Sprintf("%s: %s in %s, then began in %s", event.Message, last.What, last.Process, event.Process))
	}
}

// Result returns the verdict so far. answered has the requests whose reply reached
// the asker: a crash may have kept their handlers from saying so.
func (t *Tally) Result(answered map[string]bool) Result {
	t.mu.Lock()
	defer t.mu.Unlock()
	result := t.result
	result.Accepted = len(t.accepted)
	for message := range t.accepted {
		if last := t.handling[message].What; last != Finished && !answered[message] {
			result.Unhandled = append(result.Unhandled, message)
		}
	}
	slices.Sort(result.Unhandled)
	return result
}
