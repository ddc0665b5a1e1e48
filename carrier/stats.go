package carrier

import (
	"sync/atomic"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/refusal"
)

// Stats counts what a server has done since it started.
type Stats struct {
	// Accepted envelopes were newly stored; Duplicates were held already.
	Accepted, Duplicates int64
	// Served counts envelopes in pages, each time that they are read.
	Served int64
	// Expired counts envelopes that were removed for their age.
	Expired int64
	// OpenPolls is how many long-polls are waiting now.
	OpenPolls int64
	// Refusals counts by code, without any detail: "delegation-invalid", not
	// "delegation-invalid:expired".
	Refusals map[string]int64
}

type counters struct {
	accepted, duplicates, served, expired atomic.Int64
	refusals                              httpx.RefusalCounter
}

// Stats returns the server's counters.
func (s *Server) Stats() Stats {
	return Stats{
		Accepted:   s.counters.accepted.Load(),
		Duplicates: s.counters.duplicates.Load(),
		Served:     s.counters.served.Load(),
		Expired:    s.counters.expired.Load(),
		OpenPolls:  s.slots.count(),
		Refusals:   s.counters.refusals.Counts(),
	}
}

func (c *counters) refused(err error) *refusal.Error { return c.refusals.Count(err) }
