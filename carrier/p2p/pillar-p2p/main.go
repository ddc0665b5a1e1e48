// Command pillar-p2p runs an agent's libp2p node, looks at the network, and sends
// mail to a UUAID.
package main

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/carrier/p2p"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/refusal"
)

// options are the flags that all subcommands take.
type options struct {
	home     string
	json     bool
	networks []string
	config   p2p.Config
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal kills.

	o := &options{config: p2p.Config{Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))}}
	root := &cobra.Command{Use: "pillar-p2p", Short: "Deliver mail directly, over libp2p", SilenceUsage: true, SilenceErrors: true}
	root.CompletionOptions.HiddenDefaultCmd = true
	flags := root.PersistentFlags()
	flags.StringVar(&o.home, "home", "", "the agent's `folder` (default $PILLAR_HOME, or else ~/.pillar)")
	flags.BoolVar(&o.json, "json", false, "print JSON, one value a line")
	flags.StringSliceVar(&o.config.Bootstrap, "bootstrap", nil, "`address` of a peer to join through, as its run prints it; may be repeated")
	flags.StringSliceVar(&o.networks, "allow-network", nil, "a private `network` to dial in, such as 10.0.0.0/8; may be repeated")
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		// An unset shell variable must not make a script act as the default identity.
		if o.home == "" && flags.Changed("home") {
			return errors.New("--home is empty; name a folder, or leave the flag out")
		}
		o.home = cmp.Or(o.home, os.Getenv("PILLAR_HOME"))
		return nil
	}
	root.AddCommand(o.runCommand(), o.peersCommand(), o.resolveCommand(), o.sendCommand())

	if err := root.ExecuteContext(ctx); err != nil {
		if refusal.Code(err) == "" {
			err = fmt.Errorf("pillar-p2p: %w", err)
		}
		fmt.Fprintln(os.Stderr, printable.Line(err.Error()))
		os.Exit(1)
	}
	os.Exit(0)
}

func (o *options) openHome(mustExist bool) (*mailbox.Agent, error) {
	user, err := os.UserHomeDir()
	if err != nil && o.home == "" {
		return nil, fmt.Errorf("no --home was given: %w", err)
	}
	config := mailbox.HomeConfig{Passphrase: os.Getenv("PILLAR_PASSPHRASE"), MustExist: mustExist, Logger: o.config.Logger}
	return mailbox.OpenHome(cmp.Or(o.home, filepath.Join(user, ".pillar")), config)
}

// withNode calls use while agent is in the network, and then closes both.
func (o *options) withNode(ctx context.Context, agent *mailbox.Agent, use func(*p2p.Node) error) error {
	defer agent.Close()
	for _, text := range o.networks {
		network, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("--allow-network: %.80q is not a network such as 10.0.0.0/8", text)
		}
		o.config.AllowNetworks = append(o.config.AllowNetworks, network)
	}
	node, err := p2p.Join(ctx, agent, o.config)
	if err != nil {
		return err
	}
	return errors.Join(use(node), agent.Close(), node.Close())
}

// asVisitor is withNode for a look at the network, which needs no home.
func (o *options) asVisitor(ctx context.Context, use func(*p2p.Node) error) error {
	id, err := keychain.Generate()
	if err != nil {
		return err
	}
	box, err := mailbox.Open(mailbox.InMemory)
	if err != nil {
		return err
	}
	defer box.Close()
	agent, err := mailbox.NewAgent(mailbox.AgentConfig{Identity: id, Mailbox: box})
	if err != nil {
		return err
	}
	o.config.SendOnly = true
	return o.withNode(ctx, agent, use)
}

// print writes value under --json, and otherwise the lines. Package p2p lets only
// printable text through.
func (o *options) print(value any, lines ...string) error {
	if o.json {
		data, err := json.Marshal(value)
		if err != nil {
			return err
		}
		lines = []string{string(data)}
	}
	_, err := fmt.Println(strings.Join(lines, "\n"))
	return err
}
