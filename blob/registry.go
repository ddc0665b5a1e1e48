package blob

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
)

const (
	registryTimeout = 10 * time.Second
	// badgeCacheTime is how long a revocation may go unnoticed.
	badgeCacheTime = time.Minute
	badgeCacheSize = 4096
)

// ErrNoBadge is a [Registry]'s answer that it does not vouch for an agent.
var ErrNoBadge = errors.New("no current registry badge")

// Registry vouches for the keys of agents that are not self-certified.
type Registry interface {
	// Badge returns the agent's active and fresh badge, or an error that matches
	// [ErrNoBadge]. Any other error means that the registry could not be asked.
	Badge(ctx context.Context, agent keychain.UUAID) (Badge, error)
}

// Badge is the key that a registry names for an agent.
type Badge struct {
	KeyID     string             `json:"keyId"`
	PublicKey keychain.PublicKey `json:"publicKey"`
}

// badgeOf returns the agent's badge if it names key.
func badgeOf(ctx context.Context, registry Registry, agent keychain.UUAID, key keychain.PublicKey) (Badge, error) {
	if registry == nil {
		return Badge{}, fmt.Errorf("%w: no registry is configured", ErrNoBadge)
	}
	badge, err := registry.Badge(ctx, agent)
	switch {
	case err == nil && badge.PublicKey != key:
		return Badge{}, fmt.Errorf("%w: that of %s names another key", ErrNoBadge, agent)
	case err != nil && !isAny(err, ErrNoBadge, protocol.ErrRegistryDown):
		return Badge{}, protocol.ErrRegistryDown.WithCause(err)
	}
	return badge, err
}

// RegistryConfig configures an [HTTPRegistry]. URL and Keys are required.
type RegistryConfig struct {
	// URL is the registry's base URL.
	URL string
	// Keys are the registry's signing keys. A badge counts if one of them signed it.
	Keys []keychain.PublicKey
	// HTTPClient makes the requests, except that no redirect is followed.
	HTTPClient *http.Client
}

// HTTPRegistry is a [Registry] that fetches IAASO-0003 badges and remembers a good
// one for up to a minute. It is safe for concurrent use.
type HTTPRegistry struct {
	url     string
	keys    []keychain.PublicKey
	http    *http.Client
	release func()
	cache   *lru.Cache[keychain.UUAID, cachedBadge]
}

type cachedBadge struct {
	Badge
	until time.Time
}

// NewHTTPRegistry returns a registry client. It makes no request.
func NewHTTPRegistry(config RegistryConfig) (*HTTPRegistry, error) {
	base, err := httpx.BaseURL(config.URL)
	if err != nil {
		return nil, fmt.Errorf("registry: %w", err)
	}
	if len(config.Keys) == 0 {
		return nil, errors.New("registry: pin at least one of its signing keys, or no badge can be believed")
	}
	r := &HTTPRegistry{url: base, keys: slices.Clone(config.Keys)}
	r.http, r.release = httpx.NewClient(config.HTTPClient)
	r.cache, err = lru.New[keychain.UUAID, cachedBadge](badgeCacheSize)
	return r, err
}

// Close releases idle connections.
func (r *HTTPRegistry) Close() error {
	r.release()
	return nil
}

// Badge implements [Registry].
func (r *HTTPRegistry) Badge(ctx context.Context, agent keychain.UUAID) (Badge, error) {
	if cached, ok := r.cache.Get(agent); ok && time.Now().Before(cached.until) {
		return cached.Badge, nil
	}
	body, err := httpx.Call{
		URL:   r.url + "/iaaso/v1/badge/" + url.PathEscape(agent.String()),
		Limit: protocol.MaxDocumentBytes, Timeout: registryTimeout,
		Unreachable: protocol.ErrRegistryDown,
		Failure: func(response *http.Response, _ []byte) error {
			if response.StatusCode == http.StatusNotFound {
				return fmt.Errorf("%w: the registry has none for %s", ErrNoBadge, agent)
			}
			return badAnswer(fmt.Errorf("HTTP %d", response.StatusCode))
		},
	}.Do(ctx, r.http)
	if err != nil {
		return Badge{}, err
	}
	document, err := signed.Parse(body)
	if err != nil {
		return Badge{}, badAnswer(errors.Unwrap(err))
	}
	badge, err := r.read(document, agent, time.Now())
	if err != nil {
		return Badge{}, fmt.Errorf("%w: the one for %s is void: %w", ErrNoBadge, agent, err)
	}
	r.cache.Add(agent, badge)
	return badge.Badge, nil
}

func badAnswer(cause error) error {
	return protocol.ErrRegistryDown.WithStatus(http.StatusBadGateway).WithCause(cause)
}

type badgePayload struct {
	Type       string `json:"@type"`
	Status     string `json:"status"`
	FreshUntil string `json:"freshUntil"`
	Subject    struct {
		UUAID           keychain.UUAID `json:"uuaid"`
		PresentationKey struct {
			Alg string `json:"alg"`
			Badge
		} `json:"presentationKey"`
	} `json:"subject"`
}

func (r *HTTPRegistry) read(document *signed.Value, agent keychain.UUAID, now time.Time) (cachedBadge, error) {
	wrapper, err := protocol.Unwrap(document)
	if err != nil {
		return cachedBadge{}, err
	}
	if !slices.ContainsFunc(wrapper.Signatures, func(s protocol.Signature) bool {
		key, ok := wrapper.Signer(s)
		return ok && slices.Contains(r.keys, key)
	}) {
		return cachedBadge{}, errors.New("no pinned key has signed it")
	}

	var payload badgePayload
	err = json.Unmarshal(wrapper.Payload, &payload)
	freshUntil, dated := wiretime.Parse(payload.FreshUntil)
	switch {
	case err != nil || payload.Type != "UUAIDVerifiableBadge":
		return cachedBadge{}, errors.New("it is not a badge for an Ed25519 key")
	case payload.Subject.UUAID != agent:
		return cachedBadge{}, errors.New("it is another agent's")
	case payload.Status != "active":
		return cachedBadge{}, fmt.Errorf("its status is %.40q", payload.Status)
	case !dated || now.After(freshUntil):
		return cachedBadge{}, errors.New("it is no longer fresh")
	case payload.Subject.PresentationKey.Alg != signed.Algorithm:
		return cachedBadge{}, errors.New("it names no Ed25519 key")
	}
	return cachedBadge{payload.Subject.PresentationKey.Badge, now.Add(min(badgeCacheTime, freshUntil.Sub(now)))}, nil
}
