// Command pillar-carrier runs a carrier: a relay that stores encrypted mail until
// its recipients read it.
package main

import (
	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/examples/internal/carriercmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
)

func main() {
	cmd := &cobra.Command{
		Use:   "pillar-carrier",
		Short: "Store encrypted mail until its recipients read it",
		Args:  cobra.NoArgs,
	}
	flags := carriercmd.AddFlags(cmd, "carrier.db")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		logger := cli.Logger(cmd)
		config, store, err := flags.Open(logger)
		if err != nil {
			return err
		}
		defer store.Close()
		server, err := carrier.NewServer(config)
		if err != nil {
			return err
		}
		defer server.Close()
		flags.Metrics.Carrier(server.Stats)
		return flags.Serve(cmd.Context(), logger, server)
	}
	cli.Main(cmd)
}
