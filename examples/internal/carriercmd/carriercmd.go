// Package carriercmd holds the flags of the commands that run a carrier.
package carriercmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/pgstore"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/examples/internal/serve"
)

// Flags configure a carrier.
type Flags struct {
	*serve.Flags
	cmd         *cobra.Command
	ttl         time.Duration
	tierIssuers []string
	origins     []string
	allowFile   string
}

// AddFlags gives cmd the flags of a carrier whose database is db by default.
func AddFlags(cmd *cobra.Command, db string) *Flags {
	f := &Flags{Flags: serve.AddFlags(cmd, 8799, db), cmd: cmd, ttl: carrier.PublicLimits().TTL}
	f.AcceptDBURL(cmd)
	flags := cmd.Flags()
	flags.Var((*cli.Duration)(&f.ttl), "ttl", "how long mail is kept")
	flags.StringSliceVar(&f.tierIssuers, "tier-issuers", nil, "public `keys`, in hex, whose tier grants are honoured")
	flags.StringSliceVar(&f.origins, "cors-origins", nil, "web `origins` that may call from a browser, or *")
	flags.StringVar(&f.allowFile, "allow", "", "serve only the UUAIDs in this `file`, one on each line")
	return f
}

// Open checks the flags and opens the store, which the caller has to close after
// the server.
func (f *Flags) Open(logger *slog.Logger) (carrier.ServerConfig, io.Closer, error) {
	config, err := f.config(logger)
	if err != nil {
		return carrier.ServerConfig{}, nil, err
	}
	store, err := f.openStore(f.cmd.Context(), logger)
	if err != nil {
		return carrier.ServerConfig{}, nil, err
	}
	config.Store = f.Metrics.Store(store)
	return config, store, nil
}

type closableStore interface {
	carrier.Store
	io.Closer
}

func (f *Flags) openStore(ctx context.Context, logger *slog.Logger) (closableStore, error) {
	if f.DBIsURL() {
		return pgstore.Open(ctx, f.DB, pgstore.Config{Logger: logger})
	}
	return sqlitestore.Open(f.DB)
}

func (f *Flags) config(logger *slog.Logger) (config carrier.ServerConfig, err error) {
	config = carrier.ServerConfig{TrustedProxies: f.TrustedProxies, AllowOrigins: f.origins, Logger: logger}
	if f.Fleet {
		config.Limits = carrier.FleetLimits()
	}
	if f.ttl <= 0 {
		return config, errors.New("--ttl has to be longer than 0")
	}
	config.Limits.TTL = f.ttl
	if config.TierIssuers, err = cli.ParseKeys("--tier-issuers", f.tierIssuers); err != nil || f.allowFile == "" {
		return config, err
	}

	agents, err := cli.ReadUUAIDs(f.allowFile)
	if err != nil {
		return config, err
	}
	if len(agents) == 0 {
		return config, fmt.Errorf("%s lists no UUAID, so the carrier would serve no one", f.allowFile)
	}
	logger.Info("serving only the listed agents", "count", len(agents))
	config.Admit = carrier.AdmitOnly(agents...)
	return config, nil
}
