package cli_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

func ExampleErrorLine() {
	refused := &refusal.Error{Code: "busy", Fix: "Try again"}
	fmt.Println(cli.ErrorLine("pillar", fmt.Errorf("read the inbox: %w", refused)))
	fmt.Println(cli.ErrorLine("pillar", errors.Join(errors.New("one\x1b[2J"), errors.New("two"))))
	// Output:
	// busy: Try again [read the inbox]
	// pillar: one [2J; two
}

func TestTheEndOfAContextIsPutInPlainWords(t *testing.T) {
	noReply := &refusal.Error{Code: "no-reply", Fix: "Wait"}
	unreachable := &refusal.Error{Code: "carrier-unreachable", Fix: "Check"}
	for want, err := range map[string]error{
		"pillar: interrupted":  context.Canceled,
		"no-reply: Wait":       noReply.WithCause(context.DeadlineExceeded),
		"no-reply: Wait [ask]": fmt.Errorf("ask: %w", noReply.WithCause(context.Canceled)),
		"no-reply: Wait (carrier-unreachable: Check (timed out))": noReply.WithCause(unreachable.WithCause(context.DeadlineExceeded)),
		"carrier-unreachable: Check (timed out)":                  unreachable.WithCause(context.DeadlineExceeded),
	} {
		assert.Equal(t, want, cli.ErrorLine("pillar", err))
	}

	var log strings.Builder
	cmd := &cobra.Command{}
	cmd.SetErr(&log)
	cli.Logger(cmd).Warn("failed", "error", context.DeadlineExceeded)
	assert.Contains(t, log.String(), `error="timed out"`)
}

func TestPrintJSONEscapesAcrossItsBuffers(t *testing.T) {
	text := strings.Repeat("\u202ex\u009b", 1000)
	raw := json.RawMessage("[\"\x9b" + text + `"]`)
	var out strings.Builder
	require.NoError(t, cli.PrintJSON(&out, slices.Repeat([]json.RawMessage{raw}, 50)))
	assert.True(t, utf8.ValidString(out.String()))
	assert.Equal(t, 50*1000, strings.Count(out.String(), `\u202ex\u009b`))
}

func TestPrintJSONEscapesWhatATerminalActsOn(t *testing.T) {
	var out strings.Builder
	require.NoError(t, cli.PrintJSON(&out, "é\x1b\u009b\u202e\x7f"))
	assert.Equal(t, `"é\u001b\u009b\u202e\u007f"`+"\n", out.String())
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]string{"30s": "30s", " 14D ": "14d", "1.5d": "36h0m0s", "48h": "2d", "0": "0"} {
		var d cli.Duration
		require.NoError(t, d.Set(text))
		assert.Equal(t, want, d.String())
	}
	for _, text := range []string{"", "14", "d", "-1s", "1h2d", "999999d", "soon"} {
		_, err := cli.ParseDuration(text)
		assert.ErrorContains(t, err, "with its unit", text)
	}
}

func TestTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		want := time.Date(2000, 1, 31, 0, 0, 0, 0, time.UTC)
		for _, text := range []string{"2000-01-31", " 2000/01/31", "2000-01-31T00:00:00Z", "2000-01-31 02:00:00+02:00", "30d"} {
			got, err := cli.ParseTime(text)
			require.NoError(t, err)
			assert.True(t, want.Equal(got), text)
		}
		for _, text := range []string{"01/02/2000", "2000-01-31 12:00", "2000-02-30", ""} {
			_, err := cli.ParseTime(text)
			assert.ErrorContains(t, err, "not a clear time", text)
		}
	})
}

func FuzzReadUUAIDs(f *testing.F) {
	f.Add([]byte("\ufeff# ours\r\nuuaid:a:b:C, \"uuaid:a:b:d\"\ruuaid:a:b:e;"))
	f.Fuzz(func(t *testing.T, data []byte) {
		path := filepath.Join(t.TempDir(), "agents.txt")
		require.NoError(t, os.WriteFile(path, data, 0o600))
		agents, err := cli.ReadUUAIDs(path)
		if err != nil {
			assert.ErrorContains(t, err, "agents.txt, line ")
		}
		for _, agent := range agents {
			again, err := keychain.ParseUUAID(agent.String())
			require.NoError(t, err)
			assert.Equal(t, agent, again)
		}
	})
}
