package push

import (
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

const (
	registrationVersion = "pillar-push-registration/1"

	actionRegister   = "register"
	actionUnregister = "unregister"
	pathActions      = "/v1/push/"
	pathHealth       = "/v1/health"

	maxRequestSize = 128 << 10
	maxUUAIDs      = 50
	maxDeviceToken = 4096
	// maxPollToken is the most that a carrier takes in a header.
	maxPollToken = 8192
)

var visibleASCII = regexp.MustCompile(`^[!-~]+$`)

// request is the body of a registration. Every signature covers all of it but Sig
// and AuthExtra.
type request struct {
	Version     string             `json:"version"`
	Action      string             `json:"action"`
	Relay       keychain.PublicKey `json:"relay"`
	Platform    Platform           `json:"platform"`
	DeviceToken string             `json:"deviceToken"`
	UUAIDs      []keychain.UUAID   `json:"uuaids"`
	PollTokens  []jsontext.Value   `json:"pollTokens,omitempty"`
	TS          int64              `json:"ts"`
	Nonce       string             `json:"nonce"`
	PublicKey   keychain.PublicKey `json:"publicKey"`
	Sig         string             `json:"sig,omitzero"`
	AuthExtra   []proof            `json:"authExtra,omitempty"`
}

type proof struct {
	PublicKey keychain.PublicKey `json:"publicKey"`
	Sig       string             `json:"sig"`
}

// Receipt is a relay's answer to a registration.
type Receipt struct {
	// Registered lists the UUAIDs that the device is registered for.
	Registered []keychain.UUAID `json:"registered"`
	// Watched says, for those of them that have a poll token, when it runs out.
	Watched map[keychain.UUAID]time.Time `json:"watched"`
}

// verified is a request whose every claim has been checked.
type verified struct {
	request
	tokens map[keychain.UUAID]*delegation.Delegation
	// message is what was signed.
	message []byte
}

// openRequest verifies a request that came to relay on the route of action.
func openRequest(body []byte, action string, relay keychain.Peer) (*verified, error) {
	document, err := signed.Parse(body)
	if err != nil {
		return nil, err
	}
	in := &verified{}
	if err := document.Decode(&in.request); err != nil {
		return nil, ErrBadRegistration.WithDetail(faultyMember(err))
	}
	if err := in.checkShape(action); err != nil {
		return nil, err
	}
	if in.Relay != relay.PublicKey {
		return nil, ErrWrongRelay
	}
	if !wiretime.Fresh(time.UnixMilli(in.TS)) {
		return nil, refusal.ErrClockSkew
	}
	if in.message, err = document.Canonical("sig", "authExtra"); err != nil {
		return nil, err
	}
	if err := in.checkProofs(); err != nil {
		return nil, err
	}
	if err := in.openTokens(relay); err != nil {
		return nil, err
	}
	return in, nil
}

// faultyMember names the top-level member that did not decode.
func faultyMember(err error) string {
	if mismatch, ok := errors.AsType[*json.SemanticError](err); ok {
		for member := range mismatch.JSONPointer.Tokens() {
			return member
		}
	}
	return "not-object"
}

func (r *request) checkShape(action string) error {
	var member string
	switch {
	case r.Version != registrationVersion:
		member = "version"
	case r.Action != action:
		member = "action"
	case max(len(r.UUAIDs), len(r.PollTokens), len(r.AuthExtra)) > maxUUAIDs:
		return ErrTooManyUUAIDs
	case len(r.UUAIDs) == 0 || slices.ContainsFunc(r.UUAIDs, func(u keychain.UUAID) bool { return !u.Valid() }):
		member = "uuaids"
	case len(r.DeviceToken) > maxDeviceToken || !visibleASCII.MatchString(r.DeviceToken):
		member = "deviceToken"
	case r.Nonce == "":
		member = "nonce"
	default:
		slices.Sort(r.UUAIDs)
		r.UUAIDs = slices.Compact(r.UUAIDs)
		return nil
	}
	return ErrBadRegistration.WithDetail(member)
}

func (in *verified) checkProofs() error {
	proven := map[string]bool{}
	for _, p := range append([]proof{{in.PublicKey, in.Sig}}, in.AuthExtra...) {
		signature, err := hex.DecodeString(p.Sig)
		if err != nil || !p.PublicKey.Verify(in.message, signature) {
			return refusal.ErrBadSignature.WithStatus(http.StatusUnauthorized)
		}
		proven[p.PublicKey.LocalID()] = true
	}
	for _, uuaid := range in.UUAIDs {
		if !proven[uuaid.LocalID()] {
			return ErrUUAIDNotProven
		}
	}
	return nil
}

func (in *verified) openTokens(relay keychain.Peer) error {
	in.tokens = map[keychain.UUAID]*delegation.Delegation{}
	for _, raw := range in.PollTokens {
		if len(raw) > maxPollToken {
			return ErrPollTokenInvalid.WithDetail("too-large")
		}
		token, err := delegation.Open(raw, time.Now())
		if err != nil {
			return ErrPollTokenInvalid.WithDetail(refusal.Code(err))
		}
		switch principal := token.Principal().UUAID; {
		case token.Delegate().PublicKey != relay.PublicKey:
			return ErrPollTokenInvalid.WithDetail("delegate-not-relay")
		case !slices.Equal(token.Kinds(), []string{delegation.KindInbox}):
			// With more, whoever broke into the relay could send as its users.
			return ErrPollTokenInvalid.WithDetail("not-inbox-only")
		case !slices.Contains(in.UUAIDs, principal):
			return ErrPollTokenInvalid.WithDetail("principal-not-registered")
		default:
			in.tokens[principal] = token
		}
	}
	return nil
}
