package carrier

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// ErrBadSeedInfo refuses a seed-info document that is not of the right shape.
var ErrBadSeedInfo = &refusal.Error{
	Code:   "bad-seed-info",
	Status: http.StatusBadRequest,
	Fix:    "GET /v1/seed-info has to answer with the signed document of a seed; run one there",
}

// SeedConfig gives a carrier an identity, with which it signs GET /v1/seed-info.
type SeedConfig struct {
	// Identity is the seed's own. Each seed needs another.
	Identity *keychain.Identity
	// PublicURL is where others reach the carrier.
	PublicURL string
	// FirstSeen is when the seed first ran. It defaults to the identity's age.
	FirstSeen time.Time
}

func (c *SeedConfig) validate() error {
	if c == nil {
		return nil
	}
	if c.Identity == nil {
		return errors.New("carrier: SeedConfig.Identity is required")
	}
	if _, err := httpx.BaseURL(c.PublicURL); err != nil {
		return fmt.Errorf("carrier: SeedConfig.PublicURL: %w", err)
	}
	return nil
}

// SeedInfo is a seed's signed statement that it runs at a URL.
type SeedInfo struct {
	Seed keychain.Peer
	// URL is as the seed wrote it.
	URL string
	// The times and counters are the seed's own word, fit only for display.
	StartedAt, FirstSeen, Now time.Time
	Stats                     SeedStats
}

// SeedStats counts envelopes: those accepted and read since the seed started, and
// those that it holds.
type SeedStats struct {
	Relayed int64 `json:"relayed"`
	Served  int64 `json:"served"`
	Stored  int64 `json:"stored"`
}

type seedDocument struct {
	V         int                `json:"v"`
	URL       string             `json:"url"`
	UUAID     keychain.UUAID     `json:"uuaid"`
	PublicKey keychain.PublicKey `json:"publicKey"`
	StartedAt string             `json:"startedAt"`
	FirstSeen string             `json:"firstSeen"`
	Stats     SeedStats          `json:"stats"`
	Now       string             `json:"now"`
}

// OpenSeedInfo verifies the body of GET /v1/seed-info. The caller still has to
// compare the URL with the one that it fetched.
func OpenSeedInfo(data []byte) (*SeedInfo, error) {
	value, err := signed.Parse(data)
	if err != nil {
		return nil, err
	}
	var doc seedDocument
	if err := value.Decode(&doc); err != nil || doc.V != 1 || doc.URL == "" {
		return nil, ErrBadSeedInfo.WithCause(err)
	}
	info := &SeedInfo{Seed: keychain.Peer{UUAID: doc.UUAID, PublicKey: doc.PublicKey}, URL: doc.URL, Stats: doc.Stats}
	if err := cmp.Or(info.Seed.Validate(), value.Verify("sig", doc.PublicKey)); err != nil {
		return nil, err
	}
	info.StartedAt, _ = wiretime.Parse(doc.StartedAt)
	info.FirstSeen, _ = wiretime.Parse(doc.FirstSeen)
	info.Now, _ = wiretime.Parse(doc.Now)
	return info, nil
}

func (s *Server) serveSeedInfo(w http.ResponseWriter, r *http.Request) {
	seed := s.config.Seed
	if seed == nil {
		s.refuse(w, refusal.ErrNotASeed)
		return
	}
	status, err := s.store.Status(r.Context())
	if err != nil {
		s.refuse(w, s.storeFailed(err))
		return
	}
	url, _ := httpx.BaseURL(seed.PublicURL) // NewServer has checked it.
	document, err := signed.Sign(seed.Identity, seedDocument{
		V:         1,
		URL:       url,
		UUAID:     seed.Identity.UUAID(),
		PublicKey: seed.Identity.PublicKey(),
		StartedAt: wiretime.Format(s.startedAt),
		FirstSeen: wiretime.Format(cmp.Or(seed.FirstSeen, seed.Identity.CreatedAt())),
		Stats:     SeedStats{Relayed: s.counters.accepted.Load(), Served: s.counters.served.Load(), Stored: status.Envelopes},
		Now:       wiretime.Format(time.Now()),
	}, "sig")
	if err != nil {
		s.refuse(w, err)
		return
	}
	httpx.Reply(w, http.StatusOK, jsontext.Value(document))
}
