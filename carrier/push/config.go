package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"time"

	"github.com/pillar-go/pillar/keychain"
)

const day = 24 * time.Hour

// ServerConfig configures a [Server]. Its first four fields are required.
type ServerConfig struct {
	// Path is the SQLite file of the registrations, or ":memory:".
	Path string
	// Identity is the delegate of every poll token, so they all end with it.
	Identity *keychain.Identity
	// Carriers are the URLs at which each inbox is watched.
	Carriers []string
	// Platforms says how devices are reached. Other platforms cannot register.
	Platforms map[Platform]Route

	// ReloadCarriers, if set, is asked for the successor of Carriers every hour of
	// [Server.Run], so that a relay follows a directory. If it fails or names none,
	// the last list stays.
	ReloadCarriers func(context.Context) ([]string, error)
	// Window is the least time between two pushes to a device for one identity.
	// Default 30 s.
	Window time.Duration
	// Wait is how long a carrier is asked to hold a read. Default 25 s.
	Wait time.Duration
	// Limits default to [PublicLimits].
	Limits Limits
	// TrustedProxies are the peers whose X-Forwarded-For is believed. Default
	// none; behind a proxy, all clients then share its budgets.
	TrustedProxies []netip.Prefix
	// HTTPClient reaches the carriers, except that no redirect is followed.
	HTTPClient *http.Client
	// Logger gets dry runs, failures and warnings of key expiry, but never a device
	// token. Default silent.
	Logger *slog.Logger
}

func (c ServerConfig) complete() (ServerConfig, error) {
	switch {
	case c.Identity == nil:
		return c, errors.New("ServerConfig.Identity is required")
	case len(c.Carriers) == 0:
		return c, errors.New("ServerConfig.Carriers needs at least one URL")
	case len(c.Platforms) == 0:
		return c, errors.New("ServerConfig.Platforms needs at least one platform")
	case c.Window < 0 || c.Wait < 0:
		return c, errors.New("the window and the wait cannot be negative")
	}
	for platform, route := range c.Platforms {
		if route.Provider == nil && !route.DryRun {
			return c, fmt.Errorf("the platform %q needs a Provider, or DryRun", platform)
		}
	}
	c.Platforms = maps.Clone(c.Platforms)
	c.Window = cmp.Or(c.Window, 30*time.Second)
	c.Limits = c.Limits.withDefaults()
	return c, nil
}
