// Package cli holds what all of Pillar's commands share: how they start and fail,
// and the flags and variables that mean the same in each.
package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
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

// PrintJSON writes value as one line of JSON, with every character escaped that a
// terminal could act on.
func PrintJSON(w io.Writer, value any) error {
	data, err := json.Marshal(value, json.Deterministic(true), jsonv1.FormatDurationAsNano(true),
		jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if err != nil {
		return err
	}
	_, err = w.Write(append(escapeActive(data), '\n'))
	return err
}

// escapeActive copies the JSON only if it has something to escape.
func escapeActive(data []byte) []byte {
	var escaped []byte
	for {
		at := bytes.IndexFunc(data, func(r rune) bool { return r >= 0x7f && printable.Line(string(r)) != string(r) })
		switch {
		case at < 0 && escaped == nil:
			return data
		case at < 0:
			return append(escaped, data...)
		}
		r, size := utf8.DecodeRune(data[at:])
		escaped, data = fmt.Appendf(append(escaped, data[:at]...), `\u%04x`, r), data[at+size:]
	}
}
