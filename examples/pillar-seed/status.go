package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/carrier/directory"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/mailbox"
)

func (o *options) printStatus(cmd *cobra.Command, home mailbox.Home) error {
	if o.config.Directory == "" {
		return errors.New("--status needs --announce, the URL of the directory to ask")
	}
	seed, err := home.Peer()
	if err != nil {
		return fmt.Errorf("--status needs the seed's --home: %w", err)
	}
	client, err := directory.NewClient(directory.ClientConfig{URL: o.config.Directory})
	if err != nil {
		return err
	}
	defer client.Close()
	status, err := client.Status(cmd.Context(), seed.UUAID)
	if err != nil {
		return err
	}
	if o.asJSON {
		return cli.PrintJSON(cmd.OutOrStdout(), status)
	}
	writeStatus(cmd.OutOrStdout(), status)
	return nil
}

func writeStatus(w io.Writer, status *directory.Status) {
	line := func(name, format string, args ...any) {
		fmt.Fprintf(w, "%-8s%s\n", name, printable.Line(fmt.Sprintf(format, args...)))
	}
	line("seed", "%s", status.UUAID)
	line("url", "%s", status.URL)
	line("rung", "%s", status.Rung)
	line("probes", "%d of %d passed: %.1f%% uptime", status.RoundTrips, status.Probes, 100*status.Uptime)
	if status.ConsecutiveFailures > 0 {
		line("failing", "%d in a row, the last with %s", status.ConsecutiveFailures, status.LastFailure)
	}
	switch step := status.Rung.Step(); {
	case !status.Listed:
		line("listed", "no, until a probe passes")
	case step.Priority:
		line("grant", "%s, with priority", step.Tier)
	case step.Tier != "":
		line("grant", "%s", step.Tier)
	}
	if status.Next != nil {
		line("next", "%s needs %s", status.Next.Rung, strings.Join(status.Next.Needs(), ", "))
	}
}
