// Package cli holds what all of Pillar's commands share: how they start and fail,
// and the flags and variables that mean the same in each.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/refusal"
)

// Main runs a command and exits. The command's context ends at the first SIGINT or
// SIGTERM; a second one kills the process. Unless root has a PersistentPreRunE of its
// own, [RefuseEmptyFlags] comes first.
func Main(root *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)

	root.SilenceUsage, root.SilenceErrors = true, true
	root.CompletionOptions.HiddenDefaultCmd = true
	root.CompletionOptions.DisableDefaultCmd = !root.HasSubCommands()
	if root.PersistentPreRunE == nil {
		root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return RefuseEmptyFlags(cmd) }
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, ErrorLine(root.Name(), err))
		os.Exit(1)
	}
	os.Exit(0)
}

// ErrorLine words an error for stderr. A refusal begins with its code, however it
// was wrapped, so that scripts can match it.
func ErrorLine(command string, err error) string {
	line := strings.ReplaceAll(err.Error(), "\n", "; ")
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok {
		return printable.Line(command + ": " + line)
	}
	if context := strings.Trim(strings.Replace(line, refused.Error(), "", 1), ":; "); context != "" {
		return printable.Line(refused.Error() + " [" + context + "]")
	}
	return refused.Error()
}

// Logger returns the logger of a long-running command, which writes to stderr.
func Logger(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}
