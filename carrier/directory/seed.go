package directory

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/service"
	"github.com/pillar-go/pillar/tier"
)

// checkInEvery is how often a seed asks after its record and its grant.
const checkInEvery = time.Hour

// SeedServerConfig configures a [SeedServer].
type SeedServerConfig struct {
	// Carrier configures the carrier. Its Store and Seed are required, and its
	// Logger also hears of announcements and grants.
	Carrier carrier.ServerConfig
	// Directory is the URL of the directory to join. Default none.
	Directory string
	// Operator and Region are published as they are, in up to 64 bytes each.
	Operator, Region string
	// OnGrant is given each grant that the seed earns, and each renewal. If it
	// fails it is given the grant again.
	OnGrant func(context.Context, *tier.Grant) error
	// HTTPClient reaches the directory, except that no redirect is followed.
	HTTPClient *http.Client
}

// SeedServer is a carrier that belongs to a mesh. Serve it first, then call
// [SeedServer.Run]: the directory calls back when it is announced.
type SeedServer struct {
	*carrier.Server

	announcement Announcement
	onGrant      func(context.Context, *tier.Grant) error
	directory    *Client // nil if there is none
	logger       *slog.Logger
	life         *service.Life
}

// NewSeedServer starts the carrier. It contacts no one.
func NewSeedServer(config SeedServerConfig) (*SeedServer, error) {
	seed := config.Carrier.Seed
	if seed == nil {
		return nil, errors.New("directory: SeedServerConfig.Carrier.Seed is required")
	}
	s := &SeedServer{
		announcement: Announcement{Identity: seed.Identity, URL: seed.PublicURL, Operator: config.Operator, Region: config.Region},
		onGrant:      config.OnGrant,
		logger:       cmp.Or(config.Carrier.Logger, slog.New(slog.DiscardHandler)),
		life:         service.NewLife(),
	}
	_, err := s.announcement.sign()
	if err != nil {
		return nil, err // No retry would mend it.
	}
	if config.Directory != "" {
		if s.directory, err = NewClient(ClientConfig{URL: config.Directory, HTTPClient: config.HTTPClient}); err != nil {
			return nil, err
		}
	}
	if s.Server, err = carrier.NewServer(config.Carrier); err != nil {
		return nil, err
	}
	return s, nil
}

// Run announces the seed until the directory takes it. Then, every hour, it
// renews the grant, and announces again if the directory has forgotten the seed.
// It returns nil when ctx ends or the server is closed.
func (s *SeedServer) Run(ctx context.Context) error {
	ctx, leave, ok := s.life.Enter(ctx)
	if !ok {
		return service.ErrClosed
	}
	defer leave()
	if s.directory == nil {
		<-ctx.Done()
		return nil
	}

	var state membership
	delays := retry.Delays(time.Second, 10*time.Minute)
	for {
		wait := checkInEvery
		if err := s.checkIn(ctx, &state); err == nil {
			delays.Reset()
		} else if ctx.Err() == nil {
			wait = max(delays.NextBackOff(), httpx.AsRefusal(err).RetryAfter)
			s.logger.Warn("checking in with the directory failed; will retry", "in", wait.Round(time.Second), "error", err)
		}
		if retry.Sleep(ctx, wait) != nil {
			return nil
		}
	}
}

// membership is what one Run has learnt so far.
type membership struct {
	announced bool
	status    Status
	// grant is the fingerprint of the last one handed over.
	grant string
}

func (s *SeedServer) checkIn(ctx context.Context, state *membership) (err error) {
	self := s.announcement.Identity.UUAID()
	var status *Status
	if state.announced {
		status, err = s.directory.Status(ctx, self)
	}
	if !state.announced || errors.Is(err, ErrUnknownSeed) {
		status, err = s.directory.Announce(ctx, s.announcement)
	}
	if err != nil {
		return err
	}
	if status.Demoted {
		s.logger.Warn("the directory has unlisted this seed", "lastFailure", status.LastFailure)
	} else if !state.announced || status.Rung != state.status.Rung || state.status.Demoted {
		s.logger.Info("the directory lists this seed", "rung", status.Rung)
	}
	state.announced, state.status = true, *status

	if s.onGrant == nil || status.Rung.Step().Tier == "" {
		return nil
	}
	grant, err := s.directory.Grant(ctx, self)
	if err != nil || grant.Fingerprint() == state.grant {
		return err
	}
	if err := s.onGrant(ctx, grant); err != nil {
		return err
	}
	state.grant = grant.Fingerprint()
	return nil
}

// Close ends Run, waits for it and closes the carrier, but not its store. It may
// be called again.
func (s *SeedServer) Close() error {
	s.life.End()
	if s.directory != nil {
		s.directory.release()
	}
	return s.Server.Close()
}
