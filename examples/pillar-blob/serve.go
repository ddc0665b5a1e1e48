package main

import (
	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/blob/broker"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/examples/internal/metrics"
	"github.com/pillar-go/pillar/examples/internal/serve"
)

type serveOptions struct {
	*serve.Flags
	registry      *registryFlags
	limits        *limitFlags
	publicURL     string
	selfCertified bool
}

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker, which holds encrypted files until they expire",
		Long: `Run a broker, which holds encrypted files until they expire.

The files are kept beside --db, in a folder of the same name plus ".objects".

Each flag has a variable: --daily-bytes is PILLAR_BLOB_DAILY_BYTES. Quotas and counts
may be "unlimited". The defaults shown are those of --limits public.`,
		Example: `  pillar-blob serve --db /var/lib/pillar/broker.db --store-bytes 100GiB
  PILLAR_BLOB_DAILY_OBJECTS=200 pillar-blob serve --metrics 127.0.0.1:9799`,
		Args: agentcmd.Args(0, 0),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	o := &serveOptions{Flags: serve.AddFlags(cmd, 8802, "broker.db"), registry: addRegistryFlags(flags)}
	flags.StringVar(&o.publicURL, "public-url", "", "the broker's `URL` as clients see it (default: worked out from each request)")
	flags.BoolVar(&o.selfCertified, "self-certified", true, "serve identities that have no registry badge")
	o.limits = addLimitFlags(flags)
	cmd.PersistentPreRunE = func(*cobra.Command, []string) error { return setFromEnvironment(flags) }
	cmd.RunE = o.run
	return cmd
}

func (o *serveOptions) run(cmd *cobra.Command, _ []string) error {
	logger := cli.Logger(cmd)
	for _, name := range strayVariables(cmd.Flags()) {
		logger.Warn("ignoring a variable that names no flag; see --help", "name", name)
	}
	registry, err := o.registry.open()
	if err != nil {
		return err
	}
	preset := broker.PublicLimits()
	if o.Fleet {
		preset = broker.FleetLimits()
	}
	server, err := broker.NewServer(broker.ServerConfig{
		Path: o.DB, Limits: o.limits.over(preset), Registry: registry, BadgesOnly: !o.selfCertified,
		PublicURL: o.publicURL, TrustedProxies: o.TrustedProxies, Logger: logger,
	})
	if err != nil {
		return err
	}
	defer server.Close()
	metrics.Export(o.Metrics, "broker", server.Stats, "StoredObjects", "StoredBytes", "SelfCertifiedBytes")
	return o.Serve(cmd.Context(), logger, server)
}
