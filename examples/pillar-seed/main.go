// Command pillar-seed runs a seed: a carrier that joins a directory's mesh and
// earns its operator a tier grant by staying up.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/directory"
	"github.com/pillar-go/pillar/examples/internal/carriercmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/examples/internal/serve"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/tier"
)

type options struct {
	*carriercmd.Flags
	home           *cli.Home
	config         directory.SeedServerConfig
	publicURL      string
	status, asJSON bool
}

func main() {
	cmd := &cobra.Command{
		Use:   "pillar-seed",
		Short: "Carry mail for a mesh, and earn a tier grant for the home's identity",
		Args:  cobra.NoArgs,
	}
	o := &options{Flags: carriercmd.AddFlags(cmd, "seed.db"), home: cli.HomeFlag(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&o.publicURL, "public-url", "", "`URL` at which others reach this seed (default the address that it listens on)")
	flags.StringVar(&o.config.Directory, "announce", "", "`URL` of the directory to join")
	flags.StringVar(&o.config.Operator, "operator", "", "your `name` in the directory")
	flags.StringVar(&o.config.Region, "region", "", "the seed's `place` in the directory")
	flags.BoolVar(&o.status, "status", false, "print the seed's rung at --announce and what is left to the next, and exit")
	flags.BoolVar(&o.asJSON, "json", false, "print --status as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := o.home.Dir()
		if err != nil {
			return err
		}
		home := mailbox.Home(dir)
		if o.status {
			return o.printStatus(cmd, home)
		}
		return o.run(cmd.Context(), home, cli.Logger(cmd))
	}
	cli.Main(cmd)
}

func (o *options) run(ctx context.Context, home mailbox.Home, logger *slog.Logger) error {
	listener, err := o.Listen(ctx)
	if err != nil {
		return err
	}
	defer listener.Close()
	if address, ok := listener.Addr().(*net.TCPAddr); ok && address.IP.IsUnspecified() && o.publicURL == "" && o.config.Directory != "" {
		return errors.New("--announce needs --public-url when the seed listens on every address")
	}
	setup, err := home.SetUp(ctx, mailbox.SetupConfig{Passphrase: cli.Passphrase()})
	if err != nil {
		return err
	}
	id := setup.Identity
	logger.Info("running as the home's identity", "home", home, "uuaid", id.UUAID(), "minted", setup.Minted)
	if o.config.Directory != "" {
		// Two seeds with one key would take its record from each other.
		lock := flock.New(filepath.Join(string(home), "seed.lock"))
		if locked, err := lock.TryLock(); !locked {
			return cmp.Or(err, fmt.Errorf("another seed announces the identity in %s; give this one its own --home", home))
		}
		defer lock.Close()
	}

	config, store, err := o.Open(logger)
	if err != nil {
		return err
	}
	defer store.Close()
	if config.Admit != nil && o.config.Directory != "" {
		return errors.New("a seed with --allow would fail every probe of --announce, since probes come from new identities")
	}
	config.Seed = &carrier.SeedConfig{Identity: id, PublicURL: cmp.Or(o.publicURL, "http://"+listener.Addr().String())}
	o.config.Carrier = config
	o.config.OnGrant = func(_ context.Context, grant *tier.Grant) error { return keepGrant(home, grant, logger) }
	server, err := directory.NewSeedServer(o.config)
	if err != nil {
		return err
	}
	defer server.Close()
	o.Metrics.Carrier(server.Stats)
	return serve.Run(ctx, listener, logger, server)
}
