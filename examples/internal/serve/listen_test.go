package serve_test

import (
	"net"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/examples/internal/serve"
)

func TestOnlyHostOpensAServerBeyondLoopback(t *testing.T) {
	listensOn := func(args ...string) net.IP {
		cmd := &cobra.Command{}
		flags := serve.AddFlags(cmd, 0, "server.db")
		require.NoError(t, cmd.ParseFlags(args))
		listener, err := flags.Listen(t.Context())
		require.NoError(t, err)
		defer listener.Close()
		return listener.Addr().(*net.TCPAddr).IP
	}
	assert.True(t, listensOn().IsLoopback())
	assert.True(t, listensOn("--host", "0.0.0.0").IsUnspecified())
}
