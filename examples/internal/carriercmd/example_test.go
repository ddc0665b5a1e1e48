package carriercmd_test

import (
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/carriercmd"
)

func Example() {
	cmd := &cobra.Command{}
	flags := carriercmd.AddFlags(cmd, "carrier.db")
	cmd.RunE = func(*cobra.Command, []string) error {
		config, store, err := flags.Open(slog.Default())
		if err != nil {
			return err
		}
		fmt.Println(config.Limits.TTL, config.Limits.Polls)
		return store.Close()
	}
	cmd.SetArgs([]string{"--db", ":memory:", "--ttl", "2d", "--limits", "fleet"})
	fmt.Println(cmd.Execute())
	// Output:
	// 48h0m0s 50000
	// <nil>
}
