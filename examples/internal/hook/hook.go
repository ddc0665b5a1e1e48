// Package hook runs a user's shell command on other people's mail. The mail reaches
// it on stdin and in the environment, and never in a command line.
package hook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/refusal"
)

const (
	// MaxOutput is how much a hook may write to stdout. As plain text it fits a
	// reply that any carrier takes.
	MaxOutput = 200 << 10
	// maxDiagnostics is how much of its stderr is kept.
	maxDiagnostics = 4 << 10
	// lingerTime is how long output is awaited from what a hook left running.
	lingerTime = time.Second
)

// The ways in which a hook fails.
var (
	ErrFailed   = &refusal.Error{Code: "hook-failed", Fix: "The hook did not exit with status 0; run its command by hand to see why"}
	ErrTimeout  = &refusal.Error{Code: "hook-timeout", Fix: "The hook ran too long and was killed; make it quicker, or raise its timeout"}
	ErrTooLarge = &refusal.Error{Code: "hook-output-too-large", Fix: "The hook wrote more than 200 KiB to stdout and was killed; have it write less"}
)

// Hook is a command for the system's shell.
type Hook struct {
	Command string
	// Timeout is when the hook is killed, along with the processes that it started.
	Timeout time.Duration
}

// Output is what a hook wrote.
type Output struct {
	Stdout []byte
	// Stderr is the beginning of that stream, as printable text.
	Stderr string
}

// Run runs the hook once. It inherits no variable that begins with PILLAR_, since
// those hold passphrases and keys; variables gives it its own, by name.
func (h Hook) Run(ctx context.Context, stdin io.Reader, variables map[string]string) (Output, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, h.Timeout, ErrTimeout.WithCause(fmt.Errorf("after %s", h.Timeout)))
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)

	stdout := &bounded{room: MaxOutput, onFull: func() { abort(ErrTooLarge) }}
	stderr := &bounded{room: maxDiagnostics, onFull: func() {}}
	cmd := shell(ctx, h.Command)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
	cmd.Env, cmd.WaitDelay = environment(variables), lingerTime

	err := runTethered(cmd)
	output := Output{Stdout: stdout.data, Stderr: printable.Lines(strings.TrimSpace(string(stderr.data)))}
	switch succeeded := err == nil || errors.Is(err, exec.ErrWaitDelay); {
	case stdout.overflowed:
		return output, ErrTooLarge
	case succeeded:
		return output, nil
	case ctx.Err() != nil:
		return output, context.Cause(ctx)
	}
	return output, ErrFailed.WithCause(err)
}

func environment(variables map[string]string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(strings.ToUpper(entry), "PILLAR_") })
	for name, value := range variables {
		env = append(env, name+"="+printable.Line(value))
	}
	return env
}

// bounded keeps the first bytes that are written to it.
type bounded struct {
	data       []byte
	room       int
	overflowed bool
	onFull     func()
}

func (b *bounded) Write(data []byte) (int, error) {
	kept := min(len(data), b.room)
	b.data, b.room = append(b.data, data[:kept]...), b.room-kept
	if kept < len(data) {
		b.overflowed = true
		b.onFull()
	}
	return len(data), nil
}
