// Package fcm is a push provider for Android: Firebase Cloud Messaging's HTTP v1
// API. Google sees the device token, the recipient's UUAID and the count.
//
// It is tested against a local server that checks the documented request, and has
// not run against the live service.
package fcm

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	gojwt "github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/jwt"

	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/keychain"
)

const (
	scope        = "https://www.googleapis.com/auth/firebase.messaging"
	tokenTimeout = 10 * time.Second
)

// Config configures a [Provider]. ServiceAccount is required.
type Config struct {
	// ServiceAccount is the content of a service account's JSON key file.
	ServiceAccount []byte
	// Endpoint defaults to https://fcm.googleapis.com.
	Endpoint string
	// HTTPClient makes the requests, except that no redirect is followed.
	HTTPClient *http.Client
}

// Provider is a [push.Provider].
type Provider struct {
	url     string
	account *jwt.Config
	http    *http.Client
	release func()
	// token holds the last access token, or nil. Taking it out is the lock.
	token chan *oauth2.Token
}

// New checks the configuration and the key. It contacts no one.
func New(config Config) (*Provider, error) {
	var account struct {
		Project      string `json:"project_id"`
		Email        string `json:"client_email"`
		PrivateKey   string `json:"private_key"`
		PrivateKeyID string `json:"private_key_id"`
		TokenURL     string `json:"token_uri"`
	}
	// The parser's error could quote the key.
	if json.Unmarshal(userfile.Text(config.ServiceAccount), &account) != nil || account.Project == "" || account.Email == "" || account.TokenURL == "" {
		return nil, errors.New("fcm: this is not a service account's JSON key, with project_id, client_email, private_key and token_uri")
	}
	if _, err := gojwt.ParseRSAPrivateKeyFromPEM([]byte(account.PrivateKey)); err != nil {
		return nil, errors.New("fcm: the service account's private_key is not an RSA key in PEM")
	}
	endpoint, err := httpx.BaseURL(cmp.Or(config.Endpoint, "https://fcm.googleapis.com"))
	if err != nil {
		return nil, fmt.Errorf("fcm: %w", err)
	}
	p := &Provider{
		url: endpoint + "/v1/projects/" + url.PathEscape(account.Project) + "/messages:send",
		account: &jwt.Config{
			Email:        account.Email,
			PrivateKey:   []byte(account.PrivateKey),
			PrivateKeyID: account.PrivateKeyID,
			TokenURL:     account.TokenURL,
			Scopes:       []string{scope},
		},
		token: make(chan *oauth2.Token, 1),
	}
	p.token <- nil
	p.http, p.release = httpx.NewClient(config.HTTPClient)
	return p, nil
}

// accessToken returns a current token other than refused.
func (p *Provider) accessToken(ctx context.Context, refused *oauth2.Token) (*oauth2.Token, error) {
	var token *oauth2.Token
	select {
	case token = <-p.token:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { p.token <- token }()
	if token.Valid() && token != refused {
		return token, nil
	}
	client := *p.http
	client.Timeout = tokenTimeout // The token source does not pass ctx on to its request.
	token, err := p.account.TokenSource(context.WithValue(ctx, oauth2.HTTPClient, &client)).Token()
	if err != nil {
		return nil, push.ErrProviderUnreachable.WithCause(err)
	}
	return token, nil
}

type message struct {
	Token string `json:"token"`
	Data  struct {
		Kind      string         `json:"kind"`
		UUAID     keychain.UUAID `json:"uuaid"`
		Envelopes string         `json:"envelopes"`
	} `json:"data"`
	Android struct {
		Priority string `json:"priority"`
	} `json:"android"`
}

// Push sends a data message of high priority, which shows nothing by itself.
func (p *Provider) Push(ctx context.Context, wake push.Wake) error {
	out := message{Token: wake.DeviceToken}
	out.Data.Kind, out.Data.UUAID, out.Data.Envelopes = "pillar-wake", wake.UUAID, strconv.Itoa(wake.Envelopes)
	out.Android.Priority = "HIGH"
	body, err := json.Marshal(map[string]message{"message": out})
	if err != nil {
		return err
	}

	token, err := p.send(ctx, body, nil)
	if httpx.AsRefusal(err).Status == http.StatusUnauthorized {
		_, err = p.send(ctx, body, token) // Google may end a token early.
	}
	return err
}

func (p *Provider) send(ctx context.Context, body []byte, refused *oauth2.Token) (*oauth2.Token, error) {
	token, err := p.accessToken(ctx, refused)
	if err != nil {
		return nil, err
	}
	_, err = httpx.Call{
		URL:         p.url,
		Body:        body,
		Header:      http.Header{"Authorization": {"Bearer " + token.AccessToken}},
		Unreachable: push.ErrProviderUnreachable,
		Failure:     failure,
	}.Do(ctx, p.http)
	return token, err
}

func failure(response *http.Response, body []byte) error {
	var reply struct {
		Error struct {
			Status  string `json:"status"`
			Details []struct {
				ErrorCode string `json:"errorCode"`
			} `json:"details"`
		} `json:"error"`
	}
	_ = json.Unmarshal(body, &reply) // Without it the status has to do.
	reason := cmp.Or(reply.Error.Status, strconv.Itoa(response.StatusCode))
	for _, detail := range reply.Error.Details {
		reason = cmp.Or(detail.ErrorCode, reason)
	}
	if response.StatusCode == http.StatusNotFound || reason == "UNREGISTERED" || reason == "NOT_FOUND" {
		return push.ErrDeadToken
	}
	return httpx.Refused(response, "fcm-refused:"+reason, "Look the reason up among FCM's error codes; check the service account and its project")
}

// Close drops the idle connections of a provider that was given no HTTPClient.
func (p *Provider) Close() error {
	p.release()
	return nil
}
