package broker

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/ratelimit"
	"github.com/pillar-go/pillar/internal/service"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

const requestTimeout = 30 * time.Second

// challenges remembers nothing of a challenge until it is used: its nonce is
// "<random>.<tag of that>.<tag of the rest>". The key lives in memory, so no
// challenge can be replayed after a restart.
type challenges struct {
	key         []byte
	asked, used *ratelimit.Window
}

func newChallenges() *challenges {
	return &challenges{key: []byte(rand.Text()), asked: ratelimit.New(time.Minute), used: ratelimit.New(2 * challengeTTL)}
}

// tag authenticates parts under key.
func tag(key []byte, parts ...string) string {
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%q", parts)
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

func sameTag(a, b string) bool { return hmac.Equal([]byte(a), []byte(b)) }

func (c *challenges) nonce(random string, of protocol.Challenge) string {
	return random + "." + tag(c.key, random) + "." + tag(c.key, random, string(of.Action), of.Agent.String(), of.Object, of.ExpiresAt)
}

func (c *challenges) issue(subject protocol.Subject) protocol.Challenge {
	challenge := protocol.Challenge{Subject: subject, ExpiresAt: wiretime.Format(now().Add(challengeTTL))}
	challenge.Nonce = c.nonce(rand.Text(), challenge)
	return challenge
}

func (c *challenges) check(challenge protocol.Challenge) error {
	parts := strings.Split(challenge.Nonce, ".")
	expiry, _ := wiretime.Parse(challenge.ExpiresAt) // It is ours if the nonce fits.
	switch {
	case len(parts) != 3 || !sameTag(parts[1], tag(c.key, parts[0])):
		return protocol.ErrChallengeUnknown
	case !sameTag(challenge.Nonce, c.nonce(parts[0], challenge)):
		return protocol.ErrChallengeMismatch
	case now().After(expiry):
		return protocol.ErrChallengeExpired
	}
	return nil
}

func (s *Server) challenge(w http.ResponseWriter, r *http.Request) error {
	budget := s.config.Limits.ChallengesPerMinute
	if wait, ok := s.challenges.asked.Take(s.clients.Network(r), int(budget)); !ok {
		return limitError{protocol.ErrChallengeRate.WithRetryAfter(wait), protocol.Numbers{MaxPerMinute: budget}}
	}
	body, err := readDocument(w, r)
	if err != nil {
		return err
	}
	subject := protocol.Subject{
		Action: protocol.Action(body.Get("action").Text()),
		Agent:  keychain.UUAID(body.Get("agent_uuaid").Text()),
		Object: body.Get("object_id").Text(),
	}
	switch action := subject.Action; {
	case !subject.Agent.Valid() || action != protocol.Reserve && action != protocol.Finalize && action != protocol.Redeem:
		return protocol.ErrChallengeRequest
	case action != protocol.Reserve && !protocol.IsID(subject.Object):
		return protocol.ErrObjectIDRequired
	case action == protocol.Reserve && body.Get("object_id") != nil:
		return protocol.ErrObjectIDGiven
	case action == protocol.Reserve:
		id := make([]byte, sha256.Size)
		rand.Read(id)
		subject.Object = hex.EncodeToString(id)
	}
	httpx.Reply(w, http.StatusOK, s.challenges.issue(subject))
	return nil
}

func readDocument(w http.ResponseWriter, r *http.Request) (*signed.Value, error) {
	body, err := httpx.ReadBody(w, r, protocol.MaxDocumentBytes, requestTimeout)
	if errors.Is(err, refusal.ErrBodyTooLarge) {
		return nil, limitError{protocol.ErrBodyTooLarge, protocol.Numbers{MaxBytes: protocol.MaxDocumentBytes}}
	}
	if err != nil {
		return nil, protocol.ErrBodyInvalid
	}
	document, err := signed.Parse(body)
	if err != nil || !document.IsObject() {
		return nil, protocol.ErrBodyInvalid
	}
	return document, nil
}

// call is a signed request whose signer has been proven.
type call struct {
	protocol.Subject
	// request holds the members that only some actions have.
	request       jsontext.Value
	selfCertified bool
	// challenged is when its challenge was issued.
	challenged time.Time
}

// signed makes a route of an action that takes a signed request.
func (s *Server) signed(action protocol.Action, act func(*http.Request, call) (reply any, err error)) service.Route {
	return func(w http.ResponseWriter, r *http.Request) error {
		document, err := readDocument(w, r)
		if err != nil {
			return err
		}
		proven, err := s.authenticate(r, action, document)
		if err != nil {
			return err
		}
		reply, err := act(r, proven)
		if err == nil {
			httpx.Reply(w, http.StatusOK, reply)
		}
		return err
	}
}

type signedPayload struct {
	V         int                 `json:"v"`
	Audience  string              `json:"audience"`
	Challenge *protocol.Challenge `json:"challenge"`
	Request   jsontext.Value      `json:"request"`
}

func (s *Server) authenticate(r *http.Request, action protocol.Action, document *signed.Value) (call, error) {
	var payload signedPayload
	var asked protocol.Subject
	wrapper, err := protocol.Unwrap(document)
	if err != nil || len(wrapper.Signatures) != 1 || wrapper.Signatures[0].Alg != signed.Algorithm ||
		json.Unmarshal(wrapper.Payload, &payload) != nil || json.Unmarshal(payload.Request, &asked) != nil ||
		payload.V != 1 || payload.Audience != protocol.Audience || payload.Challenge == nil {
		return call{}, protocol.ErrSignedMalformed
	}
	challenge, signature := *payload.Challenge, wrapper.Signatures[0]
	if asked.Action != action {
		return call{}, protocol.ErrWrongEndpoint
	}
	if err := s.challenges.check(challenge); err != nil {
		return call{}, err
	}
	if action == protocol.Reserve && asked.Object == "" {
		asked.Object = challenge.Object
	}
	if asked != challenge.Subject {
		return call{}, protocol.ErrChallengeMismatch
	}

	key, ok := wrapper.Signer(signature)
	if !ok {
		return call{}, protocol.ErrSignatureInvalid
	}
	// It is used up before the registry is asked, so that the budget of challenges
	// bounds those lookups too.
	if _, fresh := s.challenges.used.Take(challenge.Nonce, 1); !fresh {
		return call{}, protocol.ErrChallengeConsumed
	}
	proven := call{Subject: asked, request: payload.Request, selfCertified: signature.KeyID == protocol.SelfCertifiedKeyID}
	expiry, _ := wiretime.Parse(challenge.ExpiresAt) // It is ours.
	proven.challenged = expiry.Add(-challengeTTL)
	return proven, s.checkKey(r, proven, blob.Badge{KeyID: signature.KeyID, PublicKey: key})
}

// checkKey asks whether the key that signed speaks for the agent.
func (s *Server) checkKey(r *http.Request, c call, presented blob.Badge) error {
	switch {
	case c.selfCertified && s.config.BadgesOnly:
		return protocol.ErrBadgesOnly
	case c.selfCertified && !presented.PublicKey.SelfCertifies(c.Agent):
		return protocol.ErrNotSelfCertified
	case c.selfCertified:
		return nil
	case s.config.Registry == nil:
		return protocol.ErrKeyInactive
	}
	badge, err := s.config.Registry.Badge(r.Context(), c.Agent)
	switch {
	case errors.Is(err, blob.ErrNoBadge) || err == nil && badge != presented:
		return protocol.ErrKeyInactive
	case err != nil && !errors.Is(err, protocol.ErrRegistryDown):
		return protocol.ErrRegistryDown.WithCause(err)
	}
	return err
}
