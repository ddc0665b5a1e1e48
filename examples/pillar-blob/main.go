// Command pillar-blob sends and gets files of up to 50 MiB, and runs the broker that
// holds them in between.
package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/mailbox"
)

func main() { cli.Main(newRoot()) }

func newRoot() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "pillar-blob",
		Short: "Send and get encrypted files of up to 50 MiB, or run their broker",
		Example: `  pillar-blob serve --db broker.db
  pillar-blob send bob report.pdf --broker https://blobs.example.org
  pillar-blob get --out report.pdf`,
	}
	root.AddCommand(sendCommand(), getCommand(), serveCommand())
	return root
}

// client is what send and get share.
type client struct {
	cmd      *cobra.Command
	home     *agentcmd.Home
	config   mailbox.HomeConfig
	registry *registryFlags
	progress *progressBar
	asJSON   bool
}

func addClientFlags(cmd *cobra.Command) *client {
	c := &client{cmd: cmd, home: agentcmd.HomeFlag(cmd)}
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print JSON")

	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringSliceVar(&c.config.Brokers, "broker", nil, "`URL` of a broker to use in place of the home's (repeatable); a home without one keeps it")
	flags.StringVar(&c.config.BadgeKeyID, "key-id", "", "the `keyId` of your registry badge, if you have one (default: ask --registry)")
	c.registry = addRegistryFlags(flags)
	cmd.Flags().AddFlagSet(flags)
	cmd.PreRunE = func(*cobra.Command, []string) error { return setFromEnvironment(flags) }
	return c
}

// asAgent opens the home for as long as use runs.
func (c *client) asAgent(use func(context.Context, *mailbox.Agent) error) (err error) {
	if c.config.Registry, err = c.registry.open(); err != nil {
		return err
	}
	c.progress = newProgressBar(c.cmd.ErrOrStderr(), isTerminal(c.cmd.ErrOrStderr()))
	defer c.progress.clear()
	c.config.Options.Blobs.Progress = c.progress.show
	agent, err := c.home.Open(c.config)
	if err != nil {
		return err
	}
	debug.FreeOSMemory() // Or the blob would come on top of the passphrase's 128 MiB.
	return agentcmd.Explain(errors.Join(use(c.cmd.Context(), agent), agent.Close()))
}

// print writes value under --json, and otherwise the line.
func (c *client) print(value any, line string) error {
	c.progress.clear()
	if c.asJSON {
		return cli.PrintJSON(c.cmd.OutOrStdout(), value)
	}
	_, err := fmt.Fprintln(c.cmd.OutOrStdout(), printable.Line(line))
	return err
}

// say tells the user something that is not data.
func (c *client) say(format string, args ...any) {
	c.progress.clear()
	fmt.Fprintln(c.cmd.ErrOrStderr(), printable.Line(fmt.Sprintf(format, args...)))
}

type registryFlags struct {
	url  string
	keys []string
}

func addRegistryFlags(flags *pflag.FlagSet) *registryFlags {
	r := &registryFlags{}
	flags.StringVar(&r.url, "registry", "", "`URL` of a registry whose badges vouch for identities that are not self-certified")
	flags.StringSliceVar(&r.keys, "registry-key", nil, "a public key in `hex` with which the registry signs (repeatable)")
	return r
}

// open returns nil if no registry is named.
func (r *registryFlags) open() (blob.Registry, error) {
	if (r.url == "") != (len(r.keys) == 0) {
		return nil, errors.New("--registry and --registry-key go together")
	}
	keys, err := cli.ParseKeys("--registry-key", r.keys)
	if err != nil || r.url == "" {
		return nil, err
	}
	return blob.NewHTTPRegistry(blob.RegistryConfig{URL: r.url, Keys: keys})
}
