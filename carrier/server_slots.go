package carrier

import (
	"sync"

	"github.com/pillar-go/pillar/keychain"
)

// pollSlots counts the long-polls that are waiting.
type pollSlots struct {
	mu         sync.Mutex
	open       int64
	byDelegate map[keychain.PublicKey]int64
}

// take keeps one relay, which polls for many, from crowding out everyone else.
func (s *pollSlots) take(p *poll, limits Limits) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open >= limits.polls(p.priority) {
		return false
	}
	if p.delegate != nil {
		if s.byDelegate[*p.delegate] >= limits.pollsPerDelegate() {
			return false
		}
		s.byDelegate[*p.delegate]++
	}
	s.open++
	return true
}

func (s *pollSlots) free(p *poll) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
	if p.delegate == nil {
		return
	}
	if s.byDelegate[*p.delegate]--; s.byDelegate[*p.delegate] == 0 {
		delete(s.byDelegate, *p.delegate)
	}
}

func (s *pollSlots) count() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open
}
