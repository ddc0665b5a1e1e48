// Package apns is a push provider for iOS: Apple's push service, with a signing
// key. A push tells Apple only which device and app to wake, and iOS may hold a
// background push back.
//
// It is tested against a local server that checks the documented request, and has
// not run against the live service.
package apns

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"encoding/hex"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/userfile"
)

// Apple's endpoints. A device token works at only one of them.
const (
	Production = "https://api.push.apple.com"
	Sandbox    = "https://api.sandbox.push.apple.com"
)

// tokenLifetime lies between the 20 minutes before which Apple refuses a new token
// and the 60 after which it refuses the old one.
const tokenLifetime = 40 * time.Minute

// Config configures a [Provider]. Its first four fields are required.
type Config struct {
	// Key is the content of the .p8 file, and KeyID is Apple's name for it.
	Key   []byte
	KeyID string
	// TeamID is the developer account's.
	TeamID string
	// Topic is the app's bundle id.
	Topic string
	// Endpoint defaults to [Production].
	Endpoint string
	// HTTPClient makes the requests, except that no redirect is followed. It has to
	// speak HTTP/2.
	HTTPClient *http.Client
}

// Provider is a [push.Provider].
type Provider struct {
	endpoint, keyID, teamID, topic string

	key     *ecdsa.PrivateKey
	http    *http.Client
	release func()

	mu       sync.Mutex
	token    string
	signedAt time.Time
}

// New checks the configuration and the key. It contacts no one.
func New(config Config) (*Provider, error) {
	if config.KeyID == "" || config.TeamID == "" || config.Topic == "" {
		return nil, errors.New("apns: a key id, a team id and a topic are required")
	}
	key, err := jwt.ParseECPrivateKeyFromPEM(userfile.Text(config.Key))
	if err != nil || key.Curve != elliptic.P256() {
		return nil, errors.New("apns: the key is not a .p8 file, which holds a P-256 key in PEM")
	}
	endpoint, err := httpx.BaseURL(cmp.Or(config.Endpoint, Production))
	if err != nil {
		return nil, fmt.Errorf("apns: %w", err)
	}
	p := &Provider{endpoint: endpoint, keyID: config.KeyID, teamID: config.TeamID, topic: config.Topic, key: key}
	p.http, p.release = httpx.NewClient(config.HTTPClient)
	return p, nil
}

func (p *Provider) bearer() (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Apple goes by the wall clock, which runs on while a machine sleeps.
	now := time.Now().Round(0)
	if now.Sub(p.signedAt).Abs() < tokenLifetime {
		return p.token, nil
	}
	token := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.RegisteredClaims{Issuer: p.teamID, IssuedAt: jwt.NewNumericDate(now)})
	token.Header["kid"] = p.keyID
	text, err := token.SignedString(p.key)
	if err == nil {
		p.token, p.signedAt = text, now
	}
	return text, err
}

// Push sends a background push, which names neither the recipient nor the count.
func (p *Provider) Push(ctx context.Context, wake push.Wake) error {
	// A stranger wrote the token, and it goes into the URL.
	if raw, err := hex.DecodeString(wake.DeviceToken); err != nil || len(raw) == 0 {
		return push.ErrDeadToken
	}
	bearer, err := p.bearer()
	if err != nil {
		return err
	}
	_, err = httpx.Call{
		URL:  p.endpoint + "/3/device/" + wake.DeviceToken,
		Body: []byte(`{"aps":{"content-available":1}}`),
		Header: http.Header{
			"Authorization":  {"bearer " + bearer},
			"Apns-Topic":     {p.topic},
			"Apns-Push-Type": {"background"},
			"Apns-Priority":  {"5"},
		},
		Unreachable: push.ErrProviderUnreachable,
		Failure:     failure,
	}.Do(ctx, p.http)
	return err
}

func failure(response *http.Response, body []byte) error {
	var reply struct {
		Reason string `json:"reason"`
	}
	_ = json.Unmarshal(body, &reply) // Without it the status has to do.
	unknown := reply.Reason == "BadDeviceToken" || reply.Reason == "Unregistered"
	if response.StatusCode == http.StatusGone || response.StatusCode == http.StatusBadRequest && unknown {
		return push.ErrDeadToken
	}
	reason := cmp.Or(reply.Reason, strconv.Itoa(response.StatusCode))
	return httpx.Refused(response, "apns-refused:"+reason, "Look the reason up among APNs' responses; check the key, its id, the team and the topic")
}

// Close drops the idle connections of a provider that was given no HTTPClient.
func (p *Provider) Close() error {
	p.release()
	return nil
}
