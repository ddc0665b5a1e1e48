// Command pillar-push runs a push relay: it watches inboxes at the carriers and
// wakes the devices that registered for them.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/carrier/directory"
	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/examples/internal/metrics"
	"github.com/pillar-go/pillar/examples/internal/serve"
)

type options struct {
	*serve.Flags
	providers          *providerFlags
	config             push.ServerConfig
	keyFile, directory string
	maxIdentities      uint32
}

func main() {
	cmd := &cobra.Command{
		Use:   "pillar-push",
		Short: "Wake devices when mail waits for them",
		Args:  cobra.NoArgs,
	}
	o := &options{
		Flags:     serve.AddFlags(cmd, 8801, "push.db"),
		providers: addProviderFlags(cmd),
		config:    push.ServerConfig{Window: 30 * time.Second, Wait: 25 * time.Second},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.keyFile, "key-file", "", "the relay's keychain `file`; minted if missing (default $PUSH_RELAY_SEED_PATH, or else push-key.json beside --db)")
	flags.StringSliceVar(&o.config.Carriers, "carrier", nil, "`URL` of a carrier to watch; may be repeated")
	flags.StringVar(&o.directory, "directory", "", "also watch the carriers that this directory's `URL or file` gives an agent; read every hour")
	flags.Var((*cli.Duration)(&o.config.Window), "window", "least time between two pushes to a device for one identity")
	flags.Var((*cli.Duration)(&o.config.Wait), "wait", "how long a carrier is asked to hold a read")
	flags.Uint32Var(&o.maxIdentities, "max-identities", 0, "the `number` of identities to keep (default 10000, or 50000 with --limits fleet)")
	cmd.RunE = o.run
	cli.Main(cmd)
}

func (o *options) run(cmd *cobra.Command, _ []string) (err error) {
	logger, config := cli.Logger(cmd), &o.config
	if config.Window == 0 || config.Wait == 0 {
		return errors.New("--window and --wait have to be longer than 0")
	}
	config.Path, config.TrustedProxies, config.Logger = o.DB, o.TrustedProxies, logger
	if o.Fleet {
		config.Limits = push.FleetLimits()
	}
	config.Limits.Identities = cmp.Or(int(o.maxIdentities), config.Limits.Identities)
	if err := o.findCarriers(cmd.Context(), logger); err != nil {
		return err
	}
	keyFile := cmp.Or(o.keyFile, os.Getenv("PUSH_RELAY_SEED_PATH"), filepath.Join(filepath.Dir(o.DB), "push-key.json"))
	if config.Identity, err = cli.ServerIdentity(keyFile, logger); err != nil {
		return err
	}
	if config.Platforms, err = o.providers.routes(config.Identity); err != nil {
		return err
	}
	server, err := push.NewServer(*config)
	if err != nil {
		return err
	}
	defer server.Close()
	metrics.Export(o.Metrics, "push", server.Stats, "Registrations", "PollTokens")
	return o.Run(cmd.Context(), logger, server)
}

func (o *options) findCarriers(ctx context.Context, logger *slog.Logger) (err error) {
	if given := o.config.Carriers; o.directory != "" {
		o.config.ReloadCarriers = func(ctx context.Context) ([]string, error) {
			listing, err := directory.Load(ctx, o.directory, nil)
			if err != nil {
				return nil, fmt.Errorf("--directory: %w", err)
			}
			for _, skipped := range listing.Skipped {
				logger.Warn("skipped a part of the directory", "reason", skipped)
			}
			return slices.Concat(given, listing.Carriers(directory.DefaultMaxSeeds)), nil
		}
		if o.config.Carriers, err = o.config.ReloadCarriers(ctx); err != nil {
			return err
		}
	}
	if len(o.config.Carriers) == 0 {
		return errors.New("there is no carrier to watch; give --carrier, or a --directory that lists one")
	}
	return nil
}
