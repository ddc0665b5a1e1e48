package directory

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/tier"
)

// ClientConfig configures a [Client]. URL is required.
type ClientConfig struct {
	// URL is the directory's base URL, or that of its directory.json.
	URL string
	// HTTPClient makes the requests, except that no redirect is followed.
	HTTPClient *http.Client
}

// Client calls one directory. It does not retry, and is safe for concurrent use.
type Client struct {
	url     string
	http    *http.Client
	release func()
}

// NewClient checks the configuration. It contacts no one.
func NewClient(config ClientConfig) (*Client, error) {
	base, err := httpx.BaseURL(config.URL)
	if err != nil {
		return nil, fmt.Errorf("directory: %w", err)
	}
	c := &Client{url: strings.TrimSuffix(base, "/directory.json")}
	c.http, c.release = httpx.NewClient(config.HTTPClient)
	return c, nil
}

// Close drops the idle connections of a client that was given no HTTPClient.
func (c *Client) Close() error {
	c.release()
	return nil
}

// Announcement is what a seed tells a directory about itself.
type Announcement struct {
	// Identity is the one that signs the seed-info at URL.
	Identity *keychain.Identity
	// URL is where the public reaches the seed.
	URL string
	// Operator and Region are published as they are, in up to 64 bytes each.
	Operator, Region string
}

func (a Announcement) sign() ([]byte, error) {
	if a.Identity == nil {
		return nil, errors.New("directory: an announcement needs the seed's identity")
	}
	document := enrolment{Version: enrolmentVersion, URL: a.URL, Operator: a.Operator, Region: a.Region, TS: time.Now().UnixMilli()}
	if err := document.clean(); err != nil {
		return nil, err
	}
	return signed.Sign(a.Identity, document, signatureMember)
}

// Announce enrols a seed that is already serving. Announcing again updates its
// URL and labels, and keeps its record.
func (c *Client) Announce(ctx context.Context, announcement Announcement) (*Status, error) {
	body, err := announcement.sign()
	if err != nil {
		return nil, err
	}
	return c.status(ctx, c.call("/v1/seeds", body))
}

// Status returns a seed's record, or [ErrUnknownSeed].
func (c *Client) Status(ctx context.Context, seed keychain.UUAID) (*Status, error) {
	return c.status(ctx, c.call(seedPath(seed), nil))
}

func (c *Client) status(ctx context.Context, call httpx.Call) (*Status, error) {
	var status Status
	if err := call.Decode(ctx, c.http, &status); err != nil {
		return nil, err
	}
	return &status, nil
}

// Seeds returns every record, best first, with the unlisted seeds last.
func (c *Client) Seeds(ctx context.Context) ([]Status, error) {
	var reply seedsReply
	if err := c.call("/v1/seeds", nil).Decode(ctx, c.http, &reply); err != nil {
		return nil, err
	}
	return reply.Seeds, nil
}

// Grant returns the grant that a seed has earned, or [ErrNoGrant].
func (c *Client) Grant(ctx context.Context, seed keychain.UUAID) (*tier.Grant, error) {
	body, err := c.call(seedPath(seed)+"/grant", nil).Do(ctx, c.http)
	if err != nil {
		return nil, err
	}
	grant, err := tier.Parse(body)
	switch {
	case err != nil:
		return nil, err
	case grant.Holder() != seed:
		return nil, ErrNoGrant.WithCause(errors.New("the directory sent another's"))
	case grant.Expired(time.Now()):
		return nil, tier.ErrExpired
	}
	return grant, nil
}

func seedPath(seed keychain.UUAID) string { return "/v1/seeds/" + url.PathEscape(seed.String()) }

func (c *Client) call(path string, body []byte) httpx.Call {
	return httpx.Call{URL: c.url + path, Body: body, Limit: maxListingSize, Unreachable: ErrUnreachable}
}
