// Package webhook is a push provider that posts each wake, signed, to one URL of
// the relay's operator. [New] makes the provider, and the receiver calls [Open].
package webhook

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

const (
	version         = "pillar-push-wake/1"
	signatureMember = "sig"
)

// ErrNotAWake refuses a document that the relay signed for another purpose.
var ErrNotAWake = &refusal.Error{Code: "not-a-wake", Status: http.StatusBadRequest, Fix: "Post a document of version " + version}

// Config configures a [Provider]. URL and Identity are required.
type Config struct {
	// URL gets a POST for each wake. It answers with any 2xx status, or with 410 for
	// a device token that it no longer knows.
	URL string
	// Identity signs the wakes. Use the relay's.
	Identity *keychain.Identity
	// HTTPClient makes the requests, except that no redirect is followed.
	HTTPClient *http.Client
}

// Provider is a [push.Provider].
type Provider struct {
	url      string
	identity *keychain.Identity
	http     *http.Client
	release  func()
}

// New checks the configuration. It contacts no one.
func New(config Config) (*Provider, error) {
	if config.Identity == nil {
		return nil, errors.New("webhook: Config.Identity is required")
	}
	target, err := url.Parse(strings.TrimSpace(config.URL))
	if err != nil || target.Host == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, errors.New("webhook: the URL has to begin with http:// or https:// and a host")
	}
	p := &Provider{url: target.String(), identity: config.Identity}
	p.http, p.release = httpx.NewClient(config.HTTPClient)
	return p, nil
}

type document struct {
	Version     string         `json:"version"`
	DeviceToken string         `json:"deviceToken"`
	UUAID       keychain.UUAID `json:"uuaid"`
	Envelopes   int            `json:"envelopes"`
	TS          int64          `json:"ts"`
	Nonce       string         `json:"nonce"`
}

// Push posts one wake.
func (p *Provider) Push(ctx context.Context, wake push.Wake) error {
	body, err := signed.Sign(p.identity, document{
		Version:     version,
		DeviceToken: wake.DeviceToken,
		UUAID:       wake.UUAID,
		Envelopes:   wake.Envelopes,
		TS:          time.Now().UnixMilli(),
		Nonce:       rand.Text(),
	}, signatureMember)
	if err != nil {
		return err
	}
	_, err = httpx.Call{URL: p.url, Body: body, Unreachable: push.ErrProviderUnreachable, Failure: failure}.Do(ctx, p.http)
	return err
}

func failure(response *http.Response, _ []byte) error {
	if response.StatusCode == http.StatusGone {
		return push.ErrDeadToken
	}
	return httpx.Refused(response, fmt.Sprint("webhook-refused:", response.StatusCode), "Check the webhook's URL, and its log")
}

// Close drops the idle connections of a provider that was given no HTTPClient.
func (p *Provider) Close() error {
	p.release()
	return nil
}

// Open verifies the body of a webhook's request: relay has signed it within five
// minutes of now. Within that time a copy verifies too.
func Open(body []byte, relay keychain.PublicKey) (push.Wake, error) {
	value, err := signed.Parse(body)
	if err != nil {
		return push.Wake{}, err
	}
	if err := value.Verify(signatureMember, relay); err != nil {
		return push.Wake{}, err
	}
	var doc document
	if value.Decode(&doc) != nil || doc.Version != version {
		return push.Wake{}, ErrNotAWake
	}
	if !wiretime.Fresh(time.UnixMilli(doc.TS)) {
		return push.Wake{}, refusal.ErrClockSkew
	}
	return push.Wake{DeviceToken: doc.DeviceToken, UUAID: doc.UUAID, Envelopes: doc.Envelopes}, nil
}
