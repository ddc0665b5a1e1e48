package blob

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/internal/dialguard"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

const (
	// attempts is how often a step is tried.
	attempts = 3
	// longestWait is the longest Retry-After that a call sits out.
	longestWait = time.Minute
)

// ClientConfig configures a [Client]. Identity is required.
type ClientConfig struct {
	// Identity signs references and requests.
	Identity *keychain.Identity
	// Brokers are base URLs: https, or http on 127.0.0.1 or localhost. An upload
	// goes to the first that takes it, and a download may come from any of them.
	Brokers []string
	// Registry vouches for senders that are not self-certified, and supplies this
	// identity's own badge. Default none: only self-certified agents take part.
	Registry Registry
	// BadgeKeyID is the keyId of this identity's badge. By default Registry is asked.
	BadgeKeyID string
	// HTTPClient reaches Brokers, except that no redirect is followed. Its own
	// Timeout, if any, has to allow for a whole transfer. It is never used for an
	// address that someone else chose.
	HTTPClient *http.Client
}

// Client uploads and downloads blobs. It is safe for concurrent use.
//
// A step that fails in a way that may pass is tried three times. A transfer holds
// its blob in memory once.
type Client struct {
	config ClientConfig
	// trusted reaches the configured brokers, and guarded everything else.
	trusted, guarded *http.Client
	release          func()
}

// Progress is told how many of a transfer's bytes have moved. done falls back if
// the transfer starts again. Calls never overlap, and end with the transfer.
type Progress func(done, total int64)

// NewClient returns a client. It makes no request.
func NewClient(config ClientConfig) (*Client, error) {
	if config.Identity == nil {
		return nil, errors.New("blob: ClientConfig.Identity is required")
	}
	config.Brokers = slices.Clone(config.Brokers)
	for i, text := range config.Brokers {
		var err error
		if config.Brokers[i], err = ParseBroker(text); err != nil {
			return nil, fmt.Errorf("broker %d: %w", i+1, err)
		}
	}
	c := &Client{config: config, guarded: dialguard.NewClient()}
	c.trusted, c.release = httpx.NewClient(config.HTTPClient)
	return c, nil
}

// ParseBroker checks a broker's URL and returns it in the one spelling under which
// it is compared and written into references.
func ParseBroker(text string) (string, error) {
	base, err := httpx.BaseURL(text)
	if err == nil && !isBrokerURL(base) {
		return "", fmt.Errorf("recipients would not accept %.200q; a broker has https, or http on 127.0.0.1 or localhost", base)
	}
	return base, err
}

// Brokers returns the configured brokers, spelled as references name them.
func (c *Client) Brokers() []string { return slices.Clone(c.config.Brokers) }

// Close releases idle connections.
func (c *Client) Close() error {
	c.release()
	c.guarded.CloseIdleConnections()
	return nil
}

// keyIDs lists the ways in which the identity can prove itself, best first.
func (c *Client) keyIDs(ctx context.Context) ([]string, error) {
	id := c.config.Identity
	if c.config.BadgeKeyID != "" {
		return []string{c.config.BadgeKeyID}, nil
	}
	badge, err := badgeOf(ctx, c.config.Registry, id.UUAID(), id.PublicKey())
	selfCertified := id.PublicKey().SelfCertifies(id.UUAID())
	switch {
	case selfCertified && err == nil:
		return []string{badge.KeyID, protocol.SelfCertifiedKeyID}, nil
	case selfCertified:
		return []string{protocol.SelfCertifiedKeyID}, nil
	case errors.Is(err, ErrNoBadge):
		return nil, refusal.ErrBlobKeyUnproven.WithCause(err)
	}
	return []string{badge.KeyID}, err
}

// visit calls work with a session at a broker, and with another if the broker
// cannot make use of a badge that the identity can do without.
func (c *Client) visit(ctx context.Context, broker string, work func(*session) error) error {
	keyIDs, err := c.keyIDs(ctx)
	if err != nil {
		return err
	}
	s := &session{client: c, broker: broker, http: c.guarded}
	if slices.Contains(c.config.Brokers, broker) {
		s.http = c.trusted
	}
	for _, s.keyID = range keyIDs {
		if err = work(s); !isAny(err, protocol.ErrKeyInactive, protocol.ErrRegistryDown) {
			break
		}
	}
	return err
}

// persist runs step until it succeeds, fails in a way that again does not name, or
// has had its attempts.
func persist(ctx context.Context, again func(error) bool, step func() error) error {
	delays := retry.Delays(500*time.Millisecond, longestWait)
	for attempt := 1; ; attempt++ {
		err := step()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		wait := httpx.AsRefusal(err).RetryAfter
		if attempt == attempts || wait > longestWait || !again(err) {
			return err
		}
		if err := retry.Sleep(ctx, max(delays.NextBackOff(), wait)); err != nil {
			return err
		}
	}
}

// Temporary reports whether an upload or a download that failed with err may
// succeed later as it is.
func Temporary(err error) bool {
	return refusal.Temporary(err) || mayPass(err) || needsNewObject(err) || needsNewTicket(err)
}

// mayPass reports whether repeating a step at once has a chance.
func mayPass(err error) bool {
	return refusal.Temporary(err) && !isAny(err, protocol.ErrStoreFull, protocol.ErrPoolFull) ||
		isAny(err, protocol.ErrChallengeUnknown, protocol.ErrChallengeExpired, protocol.ErrChallengeConsumed, protocol.ErrUploadFailed)
}
