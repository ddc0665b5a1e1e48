package directory

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pillar-go/pillar/keychain"
)

// ranking is every seed's status at one moment. Anyone may ask for it, so it is
// built, and put into JSON, once for each change.
type ranking struct {
	changes uint64
	builtAt time.Time
	seeds   []Status
	// listed is the end of directory.json, and all the reply to GET /v1/seeds.
	listed, all func() ([]byte, error)
}

func (s *Server) ranking(ctx context.Context) (*ranking, error) {
	// One request builds while the others wait for its result.
	if err := s.building.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.building.Release(1)

	changes, now := s.changes.Load(), time.Now()
	// Age alone can promote a seed, so even an unchanged ranking goes stale.
	if s.ranked != nil && s.ranked.changes == changes && now.Sub(s.ranked.builtAt) < time.Minute {
		return s.ranked, nil
	}
	records, err := s.records(ctx, "")
	if err != nil {
		return nil, err
	}
	seeds := rank(records, now)
	s.ranked = &ranking{
		changes: changes,
		builtAt: now,
		seeds:   seeds,
		listed:  sync.OnceValues(func() ([]byte, error) { return listingEnd(seeds, maxListingSize-len(s.listingStart)) }),
		all:     sync.OnceValues(func() ([]byte, error) { return json.Marshal(seedsReply{seeds}) }),
	}
	return s.ranked, nil
}

// status ranks a seed only among those that share its URL, which is all that
// decides whether it is listed.
func (s *Server) status(ctx context.Context, seed keychain.UUAID) (*Status, error) {
	records, err := s.records(ctx, "WHERE url = (SELECT url FROM seeds WHERE local_id = ?)", seed.LocalID())
	if err != nil {
		return nil, err
	}
	for _, status := range rank(records, time.Now()) {
		if status.UUAID == seed {
			return &status, nil
		}
	}
	return nil, ErrUnknownSeed
}

type seedsReply struct {
	Seeds []Status `json:"seeds"`
}

// listingStart is directory.json up to the value of its last member, the seeds. Every
// edition shares it, since the address book can take megabytes and never changes.
func listingStart(config ServerConfig) ([]byte, error) {
	document, err := json.Marshal(Listing{
		Protocol: protocol,
		Carrier:  config.Carrier,
		Issuer:   config.Identity.PublicKey(),
		Agents:   config.Agents,
	})
	if len(document) > maxAgentsSize {
		return nil, fmt.Errorf("%d agents take over 7.5 MiB, which leaves no room for seeds in a directory.json of 8 MiB", len(config.Agents))
	}
	for _, agent := range config.Agents {
		if err := agent.Validate(); err != nil {
			return nil, fmt.Errorf("agent %.100q: %w", agent.UUAID, err)
		}
	}
	return bytes.TrimSuffix(document, []byte("[]}")), err
}

// listingEnd leaves out the worst seeds if they do not fit in room, since no reader would
// take a longer file.
func listingEnd(seeds []Status, room int) ([]byte, error) {
	var listed []Seed
	for i := range seeds {
		if seeds[i].Listed {
			listed = append(listed, seeds[i].Seed)
		}
	}
	for {
		list, err := json.Marshal(listed)
		if err != nil || len(list) < room || len(listed) == 0 {
			return append(list, '}'), err
		}
		listed = listed[:len(listed)/2]
	}
}

// rank orders seeds best first and says which are listed.
func rank(records []*record, now time.Time) []Status {
	// A URL that has changed hands is listed under the key seen there last, so
	// that its new holder does not inherit a rung.
	holders := make(map[string]*record, len(records))
	for _, r := range records {
		if holder := holders[r.url]; holder == nil || r.seenAt().After(holder.seenAt()) {
			holders[r.url] = r
		}
	}
	seeds := make([]Status, len(records))
	for i, r := range records {
		seeds[i] = r.status(now)
		seeds[i].Listed = !seeds[i].Demoted && holders[r.url] == r
	}
	slices.SortStableFunc(seeds, func(a, b Status) int {
		return cmp.Or(cmp.Compare(b.merit(), a.merit()), a.EnrolledAt.Compare(b.EnrolledAt))
	})
	return seeds
}

// merit is the rung, plus a fraction for uptime. That counts one failure more
// than there were, or a newcomer's one probe would beat a long, good record.
func (s *Status) merit() float64 {
	if !s.Listed {
		return -1
	}
	return float64(s.Rung.Rank()) + float64(s.RoundTrips)/float64(s.Probes+1)
}
