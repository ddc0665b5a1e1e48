// Command pillar-directory runs a directory: it enrols and probes seeds, grants
// budgets to those that stay up, and publishes directory.json.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/carrier/directory"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/examples/internal/metrics"
	"github.com/pillar-go/pillar/examples/internal/serve"
)

type options struct {
	*serve.Flags
	config          directory.ServerConfig
	keyFile, agents string
	maxSeeds        uint32
}

func main() {
	cmd := &cobra.Command{
		Use:   "pillar-directory",
		Short: "Enrol, probe and rank seeds, and publish directory.json",
		Args:  cobra.NoArgs,
	}
	o := &options{
		Flags:  serve.AddFlags(cmd, 8800, "directory.db"),
		config: directory.ServerConfig{ProbeInterval: 10 * time.Minute, ProbeTimeout: 20 * time.Second},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.keyFile, "key-file", "", "the keychain `file` that signs grants; minted if missing (default directory-key.json beside --db)")
	flags.StringVar(&o.config.Carrier, "carrier", "", "`URL` of your own carrier, which agents use beside the seeds")
	flags.StringVar(&o.agents, "agents", "", "a `file` in the form of directory.json whose agents, and carrier, are published")
	flags.Var((*cli.Duration)(&o.config.ProbeInterval), "probe-interval", "time between two probes of a seed")
	flags.Var((*cli.Duration)(&o.config.ProbeTimeout), "probe-timeout", "how long a probe may take")
	flags.Uint32Var(&o.maxSeeds, "max-seeds", 0, "the `number` of seeds to keep (default 1000, or 10000 with --limits fleet)")
	flags.BoolVar(&o.config.AllowPrivate, "allow-private", false, "also enrol seeds at http URLs and private addresses; only for a private mesh")
	cmd.RunE = o.run
	cli.Main(cmd)
}

func (o *options) run(cmd *cobra.Command, _ []string) (err error) {
	logger, config := cli.Logger(cmd), &o.config
	if config.ProbeInterval == 0 || config.ProbeTimeout == 0 {
		return errors.New("--probe-interval and --probe-timeout have to be longer than 0")
	}
	config.Path, config.TrustedProxies, config.Logger = o.DB, o.TrustedProxies, logger
	if o.Fleet {
		config.Limits = directory.FleetLimits()
	}
	config.Limits.Seeds = cmp.Or(int(o.maxSeeds), config.Limits.Seeds)
	if err := o.readAgents(cmd, logger); err != nil {
		return err
	}
	keyFile := cmp.Or(o.keyFile, filepath.Join(filepath.Dir(o.DB), "directory-key.json"))
	if config.Identity, err = cli.ServerIdentity(keyFile, logger); err != nil {
		return err
	}
	server, err := directory.NewServer(*config)
	if err != nil {
		return err
	}
	defer server.Close()
	metrics.Export(o.Metrics, "directory", server.Stats, "Seeds", "Listed")
	logger.Info("carriers honour this directory's grants with --tier-issuers", "issuer", config.Identity.PublicKey())
	return o.Run(cmd.Context(), logger, server)
}

func (o *options) readAgents(cmd *cobra.Command, logger *slog.Logger) error {
	if o.agents == "" {
		return nil
	}
	listing, err := directory.Load(cmd.Context(), o.agents, nil)
	if err != nil {
		return fmt.Errorf("--agents: %w", err)
	}
	for _, skipped := range listing.Skipped {
		logger.Warn("not publishing a part of --agents", "reason", skipped)
	}
	if len(listing.Seeds) > 0 {
		logger.Warn("not publishing the seeds in --agents; a seed is listed once it is announced")
	}
	o.config.Agents, o.config.Carrier = listing.Agents, cmp.Or(o.config.Carrier, listing.Carrier)
	return nil
}
