package httpx

import (
	"maps"
	"sync"

	"github.com/pillar-go/pillar/refusal"
)

// RefusalCounter counts a server's refusals by code. It drops a code's detail,
// which a client chooses, so that the table stays small. Its zero value is ready
// for use.
type RefusalCounter struct {
	mu     sync.Mutex
	counts map[string]int64
}

// Count counts err and returns it [AsRefusal].
func (c *RefusalCounter) Count(err error) *refusal.Error {
	refused := AsRefusal(err)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int64{}
	}
	c.counts[refused.Family()]++
	return refused
}

// Counts returns a copy of the table.
func (c *RefusalCounter) Counts() map[string]int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.counts)
}
