//go:build unix

package hook_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/examples/internal/hook"
	"github.com/pillar-go/pillar/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Main(m, func() {
		_, err := hook.Hook{Command: os.Args[1], Timeout: time.Hour}.Run(context.Background(), nil, nil)
		if err != nil {
			log.Fatal(err)
		}
		os.Exit(0)
	})
}

func ExampleHook_Run() {
	h := hook.Hook{Command: `echo "$PILLAR_FROM says $(cat)"`, Timeout: time.Minute}
	output, err := h.Run(context.Background(), strings.NewReader("$(reboot-nothing)"), map[string]string{"PILLAR_FROM": "bob\x00\x1b"})
	fmt.Printf("%q %v\n", output.Stdout, err)
	// Output: "bob   says $(reboot-nothing)\n" <nil>
}

func run(t *testing.T, command string) (hook.Output, error) {
	return hook.Hook{Command: command, Timeout: time.Minute}.Run(t.Context(), bytes.NewReader(make([]byte, 1<<20)), nil)
}

func TestNoPillarVariableIsInherited(t *testing.T) {
	t.Setenv("PILLAR_PASSPHRASE", "hush")
	t.Setenv("PILLAR_EVM_KEY", "hush")
	t.Setenv("OTHER", "kept")
	output, err := run(t, "env")
	require.NoError(t, err)
	require.NotContains(t, string(output.Stdout), "hush")
	require.Contains(t, string(output.Stdout), "OTHER=kept")
}

func TestOutputIsBounded(t *testing.T) {
	output, err := run(t, "yes")
	require.ErrorIs(t, err, hook.ErrTooLarge)
	require.Len(t, output.Stdout, hook.MaxOutput)

	output, err = run(t, fmt.Sprintf("head -c %d; head -c 500000 >&2", hook.MaxOutput))
	require.NoError(t, err)
	require.Len(t, output.Stdout, hook.MaxOutput)
	require.Len(t, output.Stderr, 4<<10)
}

func TestAHookIsKilledWithAllThatItStarted(t *testing.T) {
	_, err := hook.Hook{Command: "sleep 600", Timeout: time.Millisecond}.Run(t.Context(), nil, nil)
	require.ErrorIs(t, err, hook.ErrTimeout)

	fifo := filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, syscall.Mkfifo(fifo, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		h := hook.Hook{Command: `(trap '' TERM; sleep 600 > "$FIFO") & wait`, Timeout: time.Hour}
		_, err := h.Run(ctx, nil, map[string]string{"FIFO": fifo})
		ended <- err
	}()
	// The pipe opens once the grandchild runs, and ends once it is dead.
	pipe, err := os.Open(fifo)
	require.NoError(t, err)
	defer pipe.Close()
	cancel()
	require.ErrorIs(t, <-ended, context.Canceled)
	_ = pipe.SetDeadline(time.Now().Add(time.Minute)) // Not every system has one for a named pipe.
	_, err = io.ReadAll(pipe)
	require.NoError(t, err)
}

func TestAHookDiesWithTheProcessThatRunsIt(t *testing.T) {
	// The second kills its runner before that may even know of it.
	for _, command := range []string{
		`(trap '' TERM HUP; kill -s KILL $PPID; sleep 60; echo survived) > fifo & wait`,
		`exec > fifo; kill -s KILL $PPID; sleep 60; echo survived`,
	} {
		dir := t.TempDir()
		require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "fifo"), 0o600))
		for range 10 {
			pipe, err := os.OpenFile(filepath.Join(dir, "fifo"), os.O_RDONLY|syscall.O_NONBLOCK, 0)
			require.NoError(t, err)
			require.ErrorContains(t, testkit.Self(dir, command).Run(), "killed")
			require.NoError(t, syscall.SetNonblock(int(pipe.Fd()), false))
			said, err := io.ReadAll(pipe)
			require.NoError(t, errors.Join(err, pipe.Close()))
			require.Empty(t, string(said))
		}
	}
}

func TestWhatAFinishedHookLeavesRunningIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, testkit.Self(dir, `(sleep 1; touch survived) > /dev/null 2>&1 &`).Run())
	require.Eventually(t, func() bool {
		_, err := os.Stat(filepath.Join(dir, "survived"))
		return err == nil
	}, time.Minute, 50*time.Millisecond)
}
