package carrier

import (
	"slices"
	"sync"

	"github.com/pillar-go/pillar/keychain"
)

// pollSlots counts the long-polls that are waiting.
type pollSlots struct {
	mu         sync.Mutex
	open       int64
	byDelegate map[keychain.PublicKey]int64
	// byNetwork lists, oldest first, the polls that may have to give way.
	byNetwork map[string][]*poll
}

// take keeps one relay, which polls for many, from crowding out everyone else, and
// likewise one network.
func (s *pollSlots) take(p *poll, limits Limits) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.delegate != nil && s.byDelegate[*p.delegate] >= limits.pollsPerDelegate() {
		return false
	}
	if s.open >= limits.polls(p.priority) && !s.makeWayFor(p.network) {
		return false
	}
	s.open++
	p.hasSlot = true
	if p.delegate != nil {
		s.byDelegate[*p.delegate]++
	}
	if limits.sharesPolls() && !p.priority {
		p.displaced = make(chan struct{})
		s.byNetwork[p.network] = append(s.byNetwork[p.network], p)
	}
	return true
}

// makeWayFor ends a poll of the network that holds the most, if that evens things out.
// A fixed share would turn the agents behind one address away from an idle carrier.
func (s *pollSlots) makeWayFor(network string) bool {
	var most []*poll
	for _, polls := range s.byNetwork {
		if len(polls) > len(most) {
			most = polls
		}
	}
	if len(most) <= len(s.byNetwork[network])+1 {
		return false
	}
	oldest := most[0]
	s.vacate(oldest)
	close(oldest.displaced)
	return true
}

func (s *pollSlots) free(p *poll) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.hasSlot {
		s.vacate(p)
	}
}

func (s *pollSlots) vacate(p *poll) {
	s.open--
	p.hasSlot = false
	if p.delegate != nil {
		if s.byDelegate[*p.delegate]--; s.byDelegate[*p.delegate] == 0 {
			delete(s.byDelegate, *p.delegate)
		}
	}
	if p.displaced != nil {
		s.byNetwork[p.network] = slices.DeleteFunc(s.byNetwork[p.network], func(other *poll) bool { return other == p })
		if len(s.byNetwork[p.network]) == 0 {
			delete(s.byNetwork, p.network)
		}
	}
}

func (s *pollSlots) count() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open
}
