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
	"slices"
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

// plainWords words the end of a context for people who do not know Go.
var plainWords = strings.NewReplacer(context.DeadlineExceeded.Error(), "timed out", context.Canceled.Error(), "interrupted")

// ErrorLine words an error for stderr. A refusal begins with its code, however it
// was wrapped, so that scripts can match it.
func ErrorLine(command string, err error) string {
	line := strings.ReplaceAll(err.Error(), "\n", "; ")
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok {
		return plainWords.Replace(printable.Line(command + ": " + line))
	}
	wrapping := strings.Trim(strings.Replace(line, refused.Error(), "", 1), ":; ")
	if line = withoutIdleCause(refused).Error(); wrapping != "" {
		line += " [" + wrapping + "]"
	}
	return plainWords.Replace(printable.Line(line))
}

// withoutIdleCause drops a cause that says only that the user's wait has ended. Of
// a server that is out of reach, a timeout is news.
func withoutIdleCause(refused *refusal.Error) *refusal.Error {
	ended := slices.Contains([]error{context.DeadlineExceeded, context.Canceled}, refused.Cause)
	if ended && !strings.HasSuffix(refused.Code, "unreachable") {
		return refused.WithCause(nil)
	}
	return refused
}

// Logger returns the logger of a long-running command, which writes to stderr.
func Logger(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if err, ok := attr.Value.Any().(error); ok {
				return slog.String(attr.Key, plainWords.Replace(err.Error()))
			}
			return attr
		},
	}))
}
