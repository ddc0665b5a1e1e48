package carrier

import (
	"context"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

// Access is a verified request that [ServerConfig.Admit] decides on.
type Access struct {
	// Inbox is the inbox that is written to or read.
	Inbox keychain.UUAID
	// Sender is who sends (the principal, under a delegation), or "" for a read.
	Sender keychain.UUAID
}

// AdmitOnly returns a [ServerConfig.Admit] for a private carrier. It lets the given
// agents read, and write to one another. Mail to anyone else is refused, since it
// could never be read.
func AdmitOnly(agents ...keychain.UUAID) func(context.Context, Access) bool {
	admitted := make(map[keychain.UUAID]bool, len(agents))
	for _, agent := range agents {
		admitted[agent] = true
	}
	return func(_ context.Context, access Access) bool {
		return admitted[access.Inbox] && (access.Sender == "" || admitted[access.Sender])
	}
}

func (s *Server) admit(r *http.Request, access Access) error {
	if s.config.Admit != nil && !s.config.Admit(r.Context(), access) {
		return refusal.ErrNotAdmitted
	}
	return nil
}

// allowance is what one agent may use of the carrier.
type allowance struct {
	tier     tier.Tier
	budget   tier.Budget
	priority bool
}

// allowanceOf reads the request's grant. A grant only ever raises a budget, and
// one with any fault counts as none.
func (s *Server) allowanceOf(r *http.Request, agent keychain.UUAID, now time.Time) allowance {
	allowed := allowance{
		tier:   tier.Community,
		budget: tier.Budget{EnvelopesPerMin: s.limits.SendsPerSender, MaxBodyBytes: s.limits.MaxBodyBytes},
	}
	header := r.Header.Get(headerGrant)
	if header == "" || len(header) > maxHeaderDocument || len(s.config.TierIssuers) == 0 {
		return allowed
	}
	document, err := base64.StdEncoding.DecodeString(header)
	if err != nil {
		return allowed
	}
	grant, err := tier.Open(document, s.config.TierIssuers, now)
	if err != nil || grant.Holder() != agent {
		return allowed
	}

	allowed.tier, allowed.priority = grant.Tier(), grant.Priority()
	allowed.budget.MaxBodyBytes = max(allowed.budget.MaxBodyBytes, grant.Budget().MaxBodyBytes)
	if allowed.budget.EnvelopesPerMin >= 0 {
		allowed.budget.EnvelopesPerMin = max(allowed.budget.EnvelopesPerMin, grant.Budget().EnvelopesPerMin)
	}
	return allowed
}

var corsHeaders = strings.ToLower(strings.Join([]string{
	"Content-Type", headerPublicKey, headerTimestamp, headerSignature, headerDelegation, headerGrant,
}, ", "))

// asBrowsersSpell returns origins in lower case and without a trailing slash.
func asBrowsersSpell(origins []string) []string {
	respelled := make([]string, len(origins))
	for i, origin := range origins {
		respelled[i] = strings.ToLower(strings.TrimRight(strings.TrimSpace(origin), "/"))
	}
	return respelled
}

// answerCORS marks the reply for an allowed origin, and reports whether the request
// was a preflight, which it has then answered.
func (s *Server) answerCORS(w http.ResponseWriter, r *http.Request) bool {
	allowed := s.config.AllowOrigins
	if len(allowed) == 0 {
		return false
	}
	header, origin := w.Header(), r.Header.Get("Origin")
	header.Add("Vary", "Origin")
	if origin == "" || !slices.Contains(allowed, origin) && !slices.Contains(allowed, "*") {
		return false
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "retry-after")
	if r.Method != http.MethodOptions {
		return false
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST")
	header.Set("Access-Control-Allow-Headers", corsHeaders)
	header.Set("Access-Control-Max-Age", "7200")
	w.WriteHeader(http.StatusNoContent)
	return true
}
