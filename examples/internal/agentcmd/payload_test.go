package agentcmd_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/refusal"
)

func TestAnInterruptEndsTheWaitForStdin(t *testing.T) {
	stdin, terminal := io.Pipe()
	defer terminal.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	cmd := &cobra.Command{}
	cmd.SetIn(stdin)
	cmd.SetContext(ctx)
	interrupt()
	_, err := agentcmd.BodyFlag(cmd).Payload("-")
	require.ErrorIs(t, err, context.Canceled)
}

func TestAnArgumentIsSentAsText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := "a" + rapid.String().Draw(t, "text")
		payload, err := agentcmd.BodyFlag(&cobra.Command{}).Payload(text)
		require.NoError(t, err)
		var read mailbox.Text
		require.NoError(t, json.Unmarshal(payload, &read))
		require.Equal(t, text, string(read))
		require.Equal(t, len(payload), cap(payload), "it was measured exactly")
	})
}

func TestTextThatEscapesMakeTooLargeIsRefusedAtOnce(t *testing.T) {
	cmd := &cobra.Command{}
	cmd.SetIn(bytes.NewReader(make([]byte, blob.MaxSize/5)))
	cmd.SetContext(t.Context())
	_, err := agentcmd.BodyFlag(cmd).Payload("-")
	require.ErrorIs(t, err, refusal.ErrBlobTooLarge)
}
