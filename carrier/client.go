package carrier

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

const maxReplyBytes = 64 << 10

// ClientConfig configures a [Client]. Identity and Carriers are required.
type ClientConfig struct {
	// Identity signs inbox reads.
	Identity *keychain.Identity
	// Carriers are base URLs, such as "https://example.org/pillar".
	Carriers []string
	// Rungs says how proven each carrier is, by URL. It only chooses whose receipt
	// Deliver returns. Default all equal, and the first listed wins.
	Rungs map[string]tier.Rung
	// Grant is presented with its holder's sends and reads until it expires.
	Grant *tier.Grant
	// ReloadGrant, if set, is asked for Grant's successor at most once a minute, so
	// that a client outlives a renewal. If it fails, the last grant stays.
	ReloadGrant func() (*tier.Grant, error)
	// MaxBodyBytes is the size of envelope that the carriers take without a grant.
	// Default 512 KiB; set it only to match carriers with other [Limits].
	MaxBodyBytes int
	// SendTimeout bounds a send to one carrier. Default 10 s.
	SendTimeout time.Duration
	// Wait is how long Poll asks a carrier to hold a read. Default 25 s. A read
	// times out 15 s after its wait.
	Wait time.Duration
	// HTTPClient makes the requests, except that no redirect is followed. Its own
	// Timeout, if any, has to be longer than Wait.
	HTTPClient *http.Client
	// Logger gets carrier failures that Poll retries. Default silent.
	Logger *slog.Logger
}

// Client sends to a set of carriers and reads from them, trusting none. It is safe
// for concurrent use.
type Client struct {
	config ClientConfig
	// carriers are in the order of their rungs, best first.
	carriers []string
	http     *http.Client
	release  func()
	grant    heldGrant
}

// NewClient checks the configuration. It contacts no one.
func NewClient(config ClientConfig) (*Client, error) {
	if config.Identity == nil {
		return nil, errors.New("carrier: ClientConfig.Identity is required")
	}
	carriers, err := rankCarriers(config.Carriers, config.Rungs)
	if err != nil {
		return nil, err
	}
	config.SendTimeout = cmp.Or(config.SendTimeout, 10*time.Second)
	config.Wait = cmp.Or(config.Wait, 25*time.Second)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))

	c := &Client{config: config, carriers: carriers, grant: heldGrant{grant: config.Grant, loaded: time.Now()}}
	c.http, c.release = httpx.NewClient(config.HTTPClient)
	return c, nil
}

func rankCarriers(listed []string, rungs map[string]tier.Rung) ([]string, error) {
	if len(listed) == 0 {
		return nil, errors.New("carrier: ClientConfig.Carriers needs at least one URL")
	}
	var carriers []string
	for _, text := range listed {
		base, err := httpx.BaseURL(text)
		if err != nil {
			return nil, fmt.Errorf("carrier: %w", err)
		}
		if !slices.Contains(carriers, base) {
			carriers = append(carriers, base)
		}
	}
	ranks := byBaseURL(rungs)
	slices.SortStableFunc(carriers, func(a, b string) int { return ranks[b].Rank() - ranks[a].Rank() })
	return carriers, nil
}

// byBaseURL lets a caller key a map by its own spelling of the carriers' URLs.
func byBaseURL[V any](values map[string]V) map[string]V {
	respelled := make(map[string]V, len(values))
	for text, value := range values {
		if base, err := httpx.BaseURL(text); err == nil {
			respelled[base] = value
		}
	}
	return respelled
}

// Carriers returns the carriers' URLs as receipts and pages spell them, the most
// proven first.
func (c *Client) Carriers() []string { return slices.Clone(c.carriers) }

// UUAID names the identity that signs the client's inbox reads.
func (c *Client) UUAID() keychain.UUAID { return c.config.Identity.UUAID() }

// Close drops the idle connections of a client that was given no HTTPClient.
func (c *Client) Close() error {
	c.release()
	return nil
}

// resolve keeps the client to the carriers that it was given.
func (c *Client) resolve(carrier string) (string, error) {
	if slices.Contains(c.carriers, carrier) {
		return carrier, nil
	}
	base, err := httpx.BaseURL(carrier)
	if err == nil && !slices.Contains(c.carriers, base) {
		err = fmt.Errorf("%s is not one of this client's carriers", base)
	}
	if err != nil {
		return "", fmt.Errorf("carrier: %w", err)
	}
	return base, nil
}

// grantOf returns the configured grant if it is of use to agent.
func (c *Client) grantOf(agent keychain.UUAID) *tier.Grant {
	if grant := c.currentGrant(); grant != nil && grant.Holder() == agent && !grant.Expired(time.Now()) {
		return grant
	}
	return nil
}

// do sends a request on behalf of agent. caller is the context without this
// request's timeout: when that has ended, the carrier is not to blame.
func (c *Client) do(caller context.Context, request *http.Request, agent keychain.UUAID) (*http.Response, error) {
	if grant := c.grantOf(agent); grant != nil {
		request.Header.Set(headerGrant, grant.Header())
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, unreachable(caller, request.URL, err)
	}
	return response, nil
}

func unreachable(caller context.Context, target *url.URL, err error) error {
	if caller.Err() != nil {
		return caller.Err()
	}
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	// The cause is flattened, or this request's timeout would pass for the caller's.
	return refusal.ErrCarrierUnreachable.WithCause(errors.New(target.Host + ": " + err.Error()))
}

// readReply gives an empty reply for a body that is no JSON object, and keeps what
// came before a member of the wrong type.
func readReply(response *http.Response) (reply anyReply, whole bool) {
	body, err := httpx.ReadAll(response.Body, response.ContentLength, maxReplyBytes)
	whole = err == nil && json.Unmarshal(body, &reply) == nil
	return reply, whole
}

// refusedBy returns the refusal for a response that was not a success.
func refusedBy(target *url.URL, response *http.Response, code, fix string) error {
	if code == "" {
		return badResponse(target, fmt.Sprintf("answered %d without a code", response.StatusCode))
	}
	return httpx.Refused(response, code, fix)
}

func badResponse(target *url.URL, what string) error {
	return refusal.ErrCarrierBadResponse.WithCause(errors.New(target.Host + " " + what))
}
