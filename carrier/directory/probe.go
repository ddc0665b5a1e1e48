package directory

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/dialguard"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// maxSeedReply bounds everything that a seed sends to the directory.
const maxSeedReply = 64 << 10

// seedClient returns the client for URLs that strangers wrote.
func seedClient(config ServerConfig) (client *http.Client, release func()) {
	if config.AllowPrivate {
		client, release = httpx.NewClient(config.HTTPClient)
	} else {
		client = dialguard.NewClient()
		release = client.CloseIdleConnections
	}
	bounded := *client
	bounded.Transport = smallReplies{client.Transport}
	if client.Transport == nil {
		bounded.Transport = smallReplies{http.DefaultTransport}
	}
	return &bounded, release
}

// smallReplies exists because a carrier client would read a page of 8 MiB.
type smallReplies struct{ next http.RoundTripper }

func (t smallReplies) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxSeedReply)
	}
	return response, err
}

// get makes a request of a seed. Whatever a server that is no seed may have said
// stays in the error's cause, which is never sent on.
func (s *Server) get(url string, failed *refusal.Error) httpx.Call {
	return httpx.Call{
		URL:         url,
		Limit:       maxSeedReply,
		Timeout:     s.config.ProbeTimeout,
		Unreachable: ErrSeedUnreachable,
		Failure:     func(response *http.Response, _ []byte) error { return failed.WithCause(errors.New(response.Status)) },
	}
}

// identify is the whole admission test: it returns the key that says, now and at
// url, that it runs there.
func (s *Server) identify(ctx context.Context, url string) (keychain.Peer, error) {
	body, err := s.get(url+"/v1/seed-info", ErrSeedUnreachable).Do(ctx, s.http)
	if errors.Is(err, dialguard.ErrNotPublic) {
		err = dialguard.ErrNotPublic
	}
	if err != nil {
		return keychain.Peer{}, err
	}
	info, err := carrier.OpenSeedInfo(body)
	if err != nil {
		return keychain.Peer{}, ErrSeedInfoInvalid.WithCause(err)
	}
	if named, _ := httpx.BaseURL(info.URL); named != url {
		return keychain.Peer{}, ErrSeedURLMismatch
	}
	if !wiretime.Fresh(info.Now) {
		return keychain.Peer{}, refusal.ErrClockSkew // Or an old copy would do for whoever has the URL next.
	}
	return info.Seed, nil
}

// probe passes if the seed is healthy, still has its key, and carries mail.
func (s *Server) probe(ctx context.Context, seed *record) error {
	ctx, cancel := context.WithTimeout(ctx, s.config.ProbeTimeout)
	defer cancel()

	var health struct {
		OK bool `json:"ok"`
	}
	if err := s.get(seed.url+"/v1/health", errUnhealthy).Decode(ctx, s.http, &health); err != nil {
		return err
	}
	if !health.OK {
		return errUnhealthy
	}
	peer, err := s.identify(ctx, seed.url)
	if err != nil {
		return err
	}
	if peer.PublicKey != seed.peer.PublicKey {
		return errKeyChanged
	}
	return s.roundTrip(ctx, seed.url)
}

// roundTrip writes as a new agent each time. Its inbox is empty, no one can have
// spent its budget, and the directory's key signs nothing that a seed could replay.
func (s *Server) roundTrip(ctx context.Context, url string) error {
	agent, err := keychain.Generate()
	if err != nil {
		return err
	}
	sent, err := envelope.Seal(agent, envelope.Draft{To: agent.Peer()})
	if err != nil {
		return err
	}
	client, err := carrier.NewClient(carrier.ClientConfig{
		Identity: agent, Carriers: []string{url}, HTTPClient: s.http, SendTimeout: s.config.ProbeTimeout,
	})
	if err != nil {
		return err
	}
	defer client.Close()

	if _, err := client.Deliver(ctx, sent); err != nil {
		return err
	}
	page, err := client.Fetch(ctx, url, carrier.Query{})
	if err != nil {
		return err
	}
	isSent := func(mail carrier.Mail) bool { return mail.Err == nil && mail.Envelope.Digest() == sent.Digest() }
	if !slices.ContainsFunc(page.Mail, isSent) {
		return errMailLost
	}
	return nil
}

// failureCode names a failed probe from a closed set, since a seed chooses the
// codes of its refusals and the name is published.
func failureCode(err error) string {
	code := refusal.Code(err)
	if code == "" || code == refusal.ErrCarrierUnreachable.Code {
		return ErrSeedUnreachable.Code // With no code, the probe's time ran out.
	}
	if known := refusal.Lookup(code); known != nil {
		return known.Code
	}
	for _, own := range []*refusal.Error{ErrSeedUnreachable, ErrSeedInfoInvalid, ErrSeedURLMismatch, dialguard.ErrNotPublic, errUnhealthy, errKeyChanged, errMailLost} {
		if code == own.Code {
			return code
		}
	}
	return errRefused.Code
}
