package push

import (
	"maps"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/keychain"
)

const keyWarningDays = 14

// Health is the reply to GET /v1/health.
type Health struct {
	OK bool `json:"ok"`
	// Relay is the delegate that poll tokens have to name.
	Relay keychain.Peer `json:"relay"`
	// Platforms can register, and Live are those of them whose pushes are sent.
	Platforms []Platform `json:"platforms"`
	Live      []Platform `json:"live"`
	// DryRun is set if no platform is live.
	DryRun bool `json:"dryRun"`
	// Carriers, Registrations and PollTokens are counts, as in [Stats].
	Carriers      int   `json:"carriers"`
	Registrations int64 `json:"registrations"`
	PollTokens    int64 `json:"pollTokens"`
	// FCMKey is that of [Android], if it expires.
	FCMKey *KeyExpiry `json:"fcmKey,omitzero"`
}

// KeyExpiry says when a provider's key runs out.
type KeyExpiry struct {
	Expires time.Time `json:"expires"`
	// DaysLeft counts whole days, and is negative once the key has expired.
	DaysLeft int `json:"daysLeft"`
}

func (r Route) keyExpiry() *KeyExpiry {
	if r.KeyExpires.IsZero() {
		return nil
	}
	return &KeyExpiry{Expires: r.KeyExpires.UTC(), DaysLeft: int(math.Floor(time.Until(r.KeyExpires).Hours() / 24))}
}

func (s *Server) warnOfKeys() {
	for platform, route := range s.config.Platforms {
		if key := route.keyExpiry(); key != nil && key.DaysLeft < keyWarningDays {
			s.service.Logger.Warn("a provider's key expires; replace it, or pushes stop",
				"platform", platform, "expires", key.Expires, "daysLeft", key.DaysLeft)
		}
	}
}

func (s *Server) serveHealth(w http.ResponseWriter, r *http.Request) (err error) {
	if err := s.service.CheckStore(r.Context()); err != nil {
		return err
	}
	routes := s.config.Platforms
	health := Health{
		OK:        true,
		Relay:     s.config.Identity.Peer(),
		Platforms: slices.Sorted(maps.Keys(routes)),
		Carriers:  len(s.carriers()),
		FCMKey:    routes[Android].keyExpiry(),
	}
	health.Live = slices.DeleteFunc(slices.Clone(health.Platforms), func(p Platform) bool { return routes[p].DryRun })
	health.DryRun = len(health.Live) == 0
	if health.Registrations, health.PollTokens, err = s.totals(r.Context()); err != nil {
		return err
	}
	httpx.Reply(w, http.StatusOK, health)
	return nil
}
