package mailbox

import "sync"

// topic is something in a mailbox that can be waited for.
type topic string

const (
	topicQueue  topic = "queue"
	topicOutbox topic = "outbox"
	// topicCarriers is signalled when a carrier stops taking mail.
	topicCarriers topic = "carriers"
	// topicSent is signalled when any mail has left the outbox.
	topicSent topic = "sent"
)

// topicMail is signalled when the outbound mail with this id is accepted,
// refused, acked or answered.
func topicMail(id string) topic { return topic("mail " + id) }

// signals wakes those who wait for a topic. A signal only says "look again".
type signals struct {
	mu      sync.Mutex
	waiters map[topic]map[chan struct{}]bool
}

// watch returns a channel that holds a token after any of the topics has been
// signalled. Watch first and look second, and no change is missed.
func (s *signals) watch(topics ...topic) (changed chan struct{}, stop func()) {
	changed = make(chan struct{}, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiters == nil {
		s.waiters = map[topic]map[chan struct{}]bool{}
	}
	for _, t := range topics {
		if s.waiters[t] == nil {
			s.waiters[t] = map[chan struct{}]bool{}
		}
		s.waiters[t][changed] = true
	}
	return changed, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, t := range topics {
			if delete(s.waiters[t], changed); len(s.waiters[t]) == 0 {
				delete(s.waiters, t)
			}
		}
	}
}

func (s *signals) notify(topics ...topic) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range topics {
		for changed := range s.waiters[t] {
			nudge(changed)
		}
	}
}

func (s *signals) notifyAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, waiters := range s.waiters {
		for changed := range waiters {
			nudge(changed)
		}
	}
}

// nudge leaves a token in a channel with room for one.
func nudge(changed chan struct{}) {
	select {
	case changed <- struct{}{}:
	default:
	}
}
