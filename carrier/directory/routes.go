package directory

import (
	"net/http"
	"time"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

// GrantLifetime is how long a grant lasts after the last probe that its seed
// passed.
const GrantLifetime = 14 * day

func (s *Server) serveListing(w http.ResponseWriter, r *http.Request) error {
	ranked, err := s.ranking(r.Context())
	if err != nil {
		return err
	}
	return send(w, s.listingStart, ranked.listed)
}

func (s *Server) serveSeeds(w http.ResponseWriter, r *http.Request) error {
	ranked, err := s.ranking(r.Context())
	if err != nil {
		return err
	}
	return send(w, nil, ranked.all)
}

// send answers with a document in two parts.
func send(w http.ResponseWriter, start []byte, rest func() ([]byte, error)) error {
	end, err := rest()
	if err != nil {
		return err
	}
	// Each stalled reader would keep its own edition of the document in memory.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute))
	httpx.Start(w, http.StatusOK)
	_, _ = w.Write(start) // Only a client that has left makes these fail.
	_, _ = w.Write(end)
	return nil
}

func (s *Server) serveStatus(w http.ResponseWriter, r *http.Request) error {
	status, err := s.statusAt(r)
	if err != nil {
		return err
	}
	httpx.Reply(w, http.StatusOK, status)
	return nil
}

// serveGrant needs no authentication, as a grant is of use only to its holder. Nor
// is a grant stored: it follows from the record, and moves on with each probe.
func (s *Server) serveGrant(w http.ResponseWriter, r *http.Request) error {
	status, err := s.statusAt(r)
	if err != nil {
		return err
	}
	step, expires := status.Rung.Step(), status.PassedAt.Add(GrantLifetime)
	if step.Tier == "" || time.Now().After(expires) {
		return ErrNoGrant
	}
	grant, err := tier.Issue(s.config.Identity, tier.Draft{
		Holder:   status.UUAID,
		Tier:     step.Tier,
		Expires:  expires,
		Priority: step.Priority,
		SeedRung: step.Rung,
		SeedURL:  status.URL,
	})
	if err != nil {
		return err
	}
	s.grants.Add(1)
	return send(w, nil, func() ([]byte, error) { return grant.Bytes(), nil })
}

func (s *Server) statusAt(r *http.Request) (*Status, error) {
	uuaid, err := keychain.ParseUUAID(r.PathValue("uuaid"))
	if err != nil {
		return nil, refusal.ErrBadUUAID
	}
	return s.status(r.Context(), uuaid)
}

func (s *Server) serveHealth(w http.ResponseWriter, r *http.Request) error {
	if err := s.service.CheckStore(r.Context()); err != nil {
		return err
	}
	httpx.Reply(w, http.StatusOK, struct {
		OK     bool               `json:"ok"`
		Issuer keychain.PublicKey `json:"issuer"`
	}{true, s.config.Identity.PublicKey()})
	return nil
}
