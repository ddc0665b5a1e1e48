// Command pillar-responder stays on and answers an agent's requests, with a fixed
// text or with the output of a command.
package main

import (
	"errors"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/examples/internal/metrics"
	"github.com/pillar-go/pillar/examples/internal/responder"
	"github.com/pillar-go/pillar/mailbox"
)

type options struct {
	home   *agentcmd.Home
	config responder.Config
	agent  mailbox.Options
	policy string
	grace  time.Duration
}

func main() {
	cmd := &cobra.Command{
		Use:   "pillar-responder",
		Short: "Ack and answer requests, with a fixed text or a command",
		Long: `Ack and answer requests, with a fixed text or a command. Other mail stays unread,
for pillar inbox.

The hook is a shell command. It gets the request as JSON on stdin, and PILLAR_FROM,
PILLAR_ID, PILLAR_KIND, PILLAR_UUAID and PILLAR_HOME; what it prints is the reply.
Exit status 75, or death by a signal, has it run again later. Any other failure makes
the request a dead letter, and the asker is told that it failed.

By default only peers in the address book or on the allow list reach the hook.
Strangers get the ack and --reply-text.`,
		Example: `  pillar-responder --reply-text "back on Monday"
  pillar-responder --hook 'jq -r .text | ./answer' --hook-timeout 5m`,
		Args: agentcmd.Args(0, 0),
	}
	o := &options{home: agentcmd.HomeFlag(cmd), grace: 8 * time.Second}
	o.config.Hook.Timeout = time.Minute
	flags := cmd.Flags()
	flags.StringVar(&o.config.Text, "reply-text", "Your request has been received.", "the fixed `reply`")
	flags.StringVar(&o.config.Hook.Command, "hook", "", "shell `command` whose output is the reply")
	flags.Var((*cli.Duration)(&o.config.Hook.Timeout), "hook-timeout", "when to kill the hook and all that it started")
	flags.BoolVar(&o.config.HookJSON, "hook-json", false, "the hook prints the reply's JSON payload, not text")
	flags.StringVar(&o.policy, "hook-policy", string(mailbox.PolicyDirectory), "`policy` for who reaches the hook: directory, allowlist or open")
	flags.IntVar(&o.config.Cap, "reply-cap", 30, "requests answered in a minute for each sender; 0 answers all")
	flags.IntVar(&o.agent.Workers, "workers", 8, "requests answered at once")
	flags.Var((*cli.Duration)(&o.agent.PruneAfter), "prune-after", "age at which finished mail loses its body (default never)")
	flags.Var((*cli.Duration)(&o.grace), "grace", "how long running hooks may finish after SIGTERM")
	registry := metrics.AddFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o.config.Logger, o.config.Workers = cli.Logger(cmd), o.agent.Workers
		if err := o.check(); err != nil {
			return err
		}
		agent, err := o.home.Open(mailbox.HomeConfig{Logger: o.config.Logger, Options: o.agent})
		if err != nil {
			return err
		}
		responder.Attach(agent, o.config)
		export(registry, agent)
		o.config.Logger.Info("responding", "uuaid", agent.Peer().UUAID, "publicKey", agent.Peer().PublicKey)
		return agentcmd.Explain(agent.Serve(cmd.Context(), o.grace))
	}
	cli.Main(cmd)
}

func (o *options) check() (err error) {
	if o.config.Hook.Timeout == 0 || o.agent.Workers < 1 || o.config.Cap < 0 {
		return errors.New("--hook-timeout and --workers have to be above 0, and --reply-cap 0 or more")
	}
	if o.config.HookJSON && o.config.Hook.Command == "" {
		return errors.New("--hook-json needs a --hook")
	}
	if o.config.Policy, err = mailbox.ParsePolicy(o.policy); err != nil {
		return err
	}
	home, err := o.home.Folder()
	if err != nil {
		return err
	}
	o.config.Home, err = filepath.Abs(string(home))
	return err
}
