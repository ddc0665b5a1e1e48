package p2p

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/gologshim"
	ma "github.com/multiformats/go-multiaddr"
	"github.com/stretchr/testify/require"
)

// The resource manager is only asked here; nothing is dialed.
func TestOneAddressGetsAllItsConnectionsAtOnce(t *testing.T) {
	for _, address := range []string{"/ip4/192.0.2.1/tcp/1", "/ip6/2001:db8::1/tcp/1"} {
		resources, err := newResourceManager()
		require.NoError(t, err)
		defer resources.Close()
		for i := range maxConnectionsPerNetwork {
			scope, err := resources.OpenConnection(network.DirOutbound, false, ma.StringCast(address))
			require.NoError(t, err, i)
			defer scope.Done()
		}
		_, err = resources.OpenConnection(network.DirOutbound, false, ma.StringCast(address))
		require.ErrorContains(t, err, "per ip limit")
	}
}

// The addresses are only sorted here.
func TestAHostWithManyInterfacesPublishesItsPublicAddress(t *testing.T) {
	const public = "/ip4/99.0.0.1/tcp/1"
	addrs := []ma.Multiaddr{ma.StringCast(public)}
	for i := range maxListed {
		addrs = append(addrs, ma.StringCast(fmt.Sprintf("/ip4/172.%d.0.1/tcp/1", 16+i)))
	}
	require.Contains(t, tcpStrings(addrs)[:maxListed], public)
}

func TestLibp2pLogsThroughTheNodesLogger(t *testing.T) {
	var logged strings.Builder
	join(t, nil, Config{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
	library, failure := gologshim.Logger("swarm"), t.TempDir() // Each run has a budget of its own.

	silent := join(t, nil, Config{})
	library.Error("not for the older node")
	silent.leave(t)
	library.Warn("routine")
	require.Empty(t, logged.String())

	for range 100 {
		library.Error(failure)
	}
	require.Equal(t, libraryErrorsLogged, strings.Count(logged.String(), "logger=swarm"))
}
