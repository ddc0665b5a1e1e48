package blob

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/internal/dialguard"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/refusal"
)

const requestTimeout = 40 * time.Second

// session is a client's dealings with one broker under one keyId.
type session struct {
	client *Client
	broker string
	keyID  string
	http   *http.Client
}

func (s *session) subject(action protocol.Action, object string) protocol.Subject {
	return protocol.Subject{Action: action, Agent: s.client.config.Identity.UUAID(), Object: object}
}

// challenge returns a challenge as it came, and the object that it is about.
func (s *session) challenge(ctx context.Context, subject protocol.Subject) (raw jsontext.Value, object string, err error) {
	body, err := json.Marshal(subject)
	if err != nil {
		return nil, "", err
	}
	if err := s.post(ctx, protocol.ChallengePath, body, &raw); err != nil {
		return nil, "", err
	}
	// The challenge is about to be signed, so it must say only what was asked.
	var issued protocol.Subject
	err = json.Unmarshal(raw, &issued)
	subject.Object = cmp.Or(subject.Object, issued.Object)
	if err != nil || issued != subject || !protocol.IsID(issued.Object) {
		return nil, "", ErrBrokerRejected.WithCause(errors.New("its challenge is not the one that was asked for"))
	}
	return raw, issued.Object, nil
}

// request signs a request together with its challenge.
func (s *session) request(ctx context.Context, challenge jsontext.Value, request protocol.Request, reply any) error {
	payload := protocol.Payload{V: version, Audience: protocol.Audience, Challenge: challenge, Request: request}
	body, err := protocol.Wrap(s.client.config.Identity, s.keyID, payload)
	if err != nil {
		return ErrBrokerRejected.WithCause(fmt.Errorf("its challenge cannot be signed: %w", err))
	}
	return s.post(ctx, request.Action.Path(), body, reply)
}

// act finalizes or redeems an object.
func (s *session) act(ctx context.Context, action protocol.Action, object string, reply any) error {
	subject := s.subject(action, object)
	return persist(ctx, mayPass, func() error {
		challenge, _, err := s.challenge(ctx, subject)
		if err != nil {
			return err
		}
		return s.request(ctx, challenge, protocol.Request{Subject: subject}, reply)
	})
}

func (s *session) post(ctx context.Context, path string, body []byte, reply any) error {
	return unmaskGuard(httpx.Call{
		URL: s.broker + path, Body: body,
		Limit: protocol.MaxDocumentBytes, Timeout: requestTimeout,
		Unreachable: ErrBrokerUnreachable, Failure: refused,
	}.Decode(ctx, s.http, reply))
}

// follow returns a ticket's URL and the client that may go there.
func (s *session) follow(ticket protocol.Ticket) (string, *http.Client, error) {
	if strings.HasPrefix(ticket.Path, "/") {
		return s.broker + ticket.Path, s.http, nil
	}
	broker, err := url.Parse(s.broker + "/")
	if err != nil {
		return "", nil, err
	}
	target, err := broker.Parse(ticket.URL)
	switch {
	case err != nil || ticket.URL == "":
		return "", nil, ErrBrokerRejected.WithCause(errors.New("its reply has no ticket URL"))
	case target.Scheme == broker.Scheme && strings.EqualFold(target.Host, broker.Host):
		return target.String(), s.http, nil
	}
	return target.String(), s.client.guarded, nil
}

// unmaskGuard keeps an address that will never be dialled from looking like an outage.
func unmaskGuard(err error) error {
	if outage, ok := errors.AsType[*refusal.Error](err); ok && errors.Is(outage.Cause, dialguard.ErrNotPublic) {
		return httpx.AsRefusal(outage.Cause)
	}
	return err
}

// refused reads a reply that is not a success.
func refused(response *http.Response, body []byte) error {
	var reply protocol.Refusal
	_ = json.Unmarshal(body, &reply) // A proxy's page is a refusal without a code.

	var cause error
	if reply.Code == "" {
		legacy := legacyRefusal(response.StatusCode)
		reply.Code, reply.Fix = legacy.Code, legacy.Fix
		cause = errors.New(strings.TrimSuffix(fmt.Sprintf("HTTP %d: %.200s", response.StatusCode, reply.Error), ": "))
	}
	if known := protocol.Refusals[reply.Code]; known != nil {
		reply.Fix = cmp.Or(reply.Fix, known.Fix)
	}
	if numbers, _ := json.Marshal(reply.Numbers); cause == nil && reply.Numbers != (protocol.Numbers{}) {
		cause = errors.New(strings.NewReplacer(`"`, "", "{", "", "}", "", ":", " ", ",", ", ").Replace(string(numbers)))
	}
	answer := httpx.Refused(response, reply.Code, reply.Fix).WithCause(cause)
	const day = 24 * 60 * 60
	return answer.WithRetryAfter(cmp.Or(answer.RetryAfter, time.Duration(min(max(reply.RetryAfterSeconds, 0), day))*time.Second))
}

func legacyRefusal(status int) *refusal.Error {
	for _, legacy := range []*refusal.Error{ErrBrokerNotFound, ErrBrokerExpired, ErrBrokerReplay} {
		if legacy.Status == status {
			return legacy
		}
	}
	return ErrBrokerRejected
}
