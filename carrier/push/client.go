package push

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/keychain"
)

// ClientConfig configures a [Client]. URL is required.
type ClientConfig struct {
	// URL is the relay's base URL.
	URL string
	// Relay pins the relay's key. By default the relay is asked for it.
	Relay keychain.PublicKey
	// HTTPClient makes the requests, except that no redirect is followed.
	HTTPClient *http.Client
}

// Client calls one relay. It does not retry, and is safe for concurrent use.
type Client struct {
	url     string
	relay   keychain.PublicKey
	http    *http.Client
	release func()
}

// NewClient checks the configuration. It contacts no one.
func NewClient(config ClientConfig) (*Client, error) {
	base, err := httpx.BaseURL(config.URL)
	if err != nil {
		return nil, fmt.Errorf("push: %w", err)
	}
	c := &Client{url: base, relay: config.Relay}
	c.http, c.release = httpx.NewClient(config.HTTPClient)
	return c, nil
}

// Close drops the idle connections of a client that was given no HTTPClient.
func (c *Client) Close() error {
	c.release()
	return nil
}

// Registration ties a device to the identities whose mail should wake it.
type Registration struct {
	// Identity is required. Extra are up to 49 more, such as a device's own.
	Identity *keychain.Identity
	Extra    []*keychain.Identity
	// Platform and DeviceToken are required. The token is what the platform calls
	// the device, in up to 4,096 visible ASCII characters.
	Platform    Platform
	DeviceToken string
	// Lifetime is how long the relay may watch the inboxes, which cannot be revoked
	// at the carriers. Default 30 days; a negative one registers without a poll token.
	Lifetime time.Duration
}

// Register gives the relay a poll token for each identity. Call it again, at each
// launch for example, to renew them. Of two tokens the relay keeps the one that
// ends later.
func (c *Client) Register(ctx context.Context, registration Registration) (*Receipt, error) {
	var receipt Receipt
	if err := c.send(ctx, actionRegister, registration, &receipt); err != nil {
		return nil, err
	}
	return &receipt, nil
}

// Unregister stops pushes to the device for these identities. The relay forgets
// an identity with its last device.
func (c *Client) Unregister(ctx context.Context, registration Registration) error {
	registration.Lifetime = -1
	return c.send(ctx, actionUnregister, registration, &Receipt{})
}

// Health returns the relay's description of itself.
func (c *Client) Health(ctx context.Context) (*Health, error) {
	var health Health
	if err := c.call(pathHealth, nil).Decode(ctx, c.http, &health); err != nil {
		return nil, err
	}
	return &health, nil
}

func (c *Client) send(ctx context.Context, action string, registration Registration, receipt *Receipt) error {
	signers := append([]*keychain.Identity{registration.Identity}, registration.Extra...)
	if slices.Contains(signers, nil) {
		return errors.New("push: Registration.Identity is required, and no Extra may be nil")
	}
	if len(signers) > maxUUAIDs {
		return ErrTooManyUUAIDs
	}
	relay := c.relay
	if relay == (keychain.PublicKey{}) {
		health, err := c.Health(ctx)
		if err != nil {
			return err
		}
		relay = health.Relay.PublicKey
	}
	body, err := registration.sign(action, relay, signers)
	if err != nil {
		return err
	}
	return c.call(pathActions+action, body).Decode(ctx, c.http, receipt)
}

func (r Registration) sign(action string, relay keychain.PublicKey, signers []*keychain.Identity) ([]byte, error) {
	now := time.Now()
	out := request{
		Version:     registrationVersion,
		Action:      action,
		Relay:       relay,
		Platform:    r.Platform,
		DeviceToken: r.DeviceToken,
		TS:          now.UnixMilli(),
		Nonce:       rand.Text(),
		PublicKey:   r.Identity.PublicKey(),
	}
	for _, id := range signers {
		out.UUAIDs = append(out.UUAIDs, id.UUAID())
		if r.Lifetime < 0 {
			continue
		}
		token, err := delegation.Issue(id, delegation.Draft{
			Delegate: keychain.Peer{UUAID: relay.UUAID(), PublicKey: relay},
			Kinds:    []string{delegation.KindInbox},
			NotAfter: now.Add(cmp.Or(r.Lifetime, 30*day)),
		})
		if err != nil {
			return nil, err
		}
		out.PollTokens = append(out.PollTokens, token.Bytes())
	}

	message, err := signed.Canonical(out)
	if err != nil {
		return nil, err
	}
	out.Sig = hex.EncodeToString(r.Identity.Sign(message))
	for _, id := range r.Extra {
		out.AuthExtra = append(out.AuthExtra, proof{id.PublicKey(), hex.EncodeToString(id.Sign(message))})
	}
	return json.Marshal(out)
}

func (c *Client) call(path string, body []byte) httpx.Call {
	return httpx.Call{URL: c.url + path, Body: body, Limit: maxRequestSize, Unreachable: ErrUnreachable}
}
