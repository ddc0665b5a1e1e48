package serve_test

import (
	"fmt"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"

	"github.com/pillar-go/pillar/examples/internal/serve"
)

func ExampleAddFlags() {
	cmd := &cobra.Command{}
	flags := serve.AddFlags(cmd, 8799, "server.db")
	cmd.Run = func(*cobra.Command, []string) { fmt.Println(flags.DB, flags.Fleet, flags.TrustedProxies) }
	cmd.SetArgs([]string{"--limits", "fleet", "--trusted-proxies", "10.0.0.0/8, 192.0.2.1"})
	fmt.Println(cmd.Execute())
	// Output:
	// server.db true [10.0.0.0/8 192.0.2.1/32]
	// <nil>
}

func TestConnectionStringIsNeverAFileName(t *testing.T) {
	for db, isFile := range map[string]bool{
		"server.db": true, ":memory:": true, "C:/mail/server.db": true, "/srv/me@home/host=a.db": true,
		"postgres://u:hush@h/d": false, " postgres:/u:hush@h": false, "user:hush@h/d": false,
		"'postgres://u:hush@h'": false, "host=h password=hush": false,
	} {
		cmd := &cobra.Command{Run: func(*cobra.Command, []string) {}, SilenceErrors: true, SilenceUsage: true}
		serve.AddFlags(cmd, 0, "")
		cmd.SetArgs([]string{"--db", db})
		err := cmd.Execute()
		assert.Equal(t, isFile, err == nil, db)
		assert.NotContains(t, fmt.Sprint(err), "hush")
	}
}

// The command does nothing, so no socket is opened.
func TestAnUnsetShellVariableIsRefused(t *testing.T) {
	for arg, want := range map[string]string{
		"--host=": "--host is empty", "--host= ": "--host is empty", "--db=": "--db is empty",
		"--key-file=": "--key-file is empty", "--carrier=": "--carrier is empty", "--metrics=:x": "needs a host",
	} {
		cmd := &cobra.Command{Run: func(*cobra.Command, []string) {}, SilenceErrors: true, SilenceUsage: true}
		serve.AddFlags(cmd, 0, "server.db")
		cmd.Flags().String("key-file", "", "")
		cmd.Flags().StringSlice("carrier", nil, "")
		cmd.SetArgs([]string{"--limits=fleet", arg})
		assert.ErrorContains(t, cmd.Execute(), want)
	}
}
