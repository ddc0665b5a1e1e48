package agentcmd_test

import (
	"context"
	"io"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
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
