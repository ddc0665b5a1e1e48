//go:build unix

package main

import (
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
)

func TestUnreadLiftsTheBoundOnMailThatWasStoredEarlier(t *testing.T) {
	store, err := sqlitestore.Open(":memory:")
	require.NoError(t, err)
	defer store.Close()
	server, err := carrier.NewServer(carrier.ServerConfig{Store: store})
	require.NoError(t, err)
	defer server.Close()
	host := httptest.NewServer(server)
	defer host.Close()

	t.Setenv("PILLAR_PASSPHRASE", "")
	home, alice := t.TempDir(), testkit.Identity(t, "alice")
	bob, err := mailbox.OpenHome(home, mailbox.HomeConfig{Carriers: []string{host.URL}})
	require.NoError(t, err)
	defer bob.Close()
	for range 101 {
		env, err := envelope.Seal(alice, envelope.Draft{To: bob.Peer()})
		require.NoError(t, err)
		require.NoError(t, bob.Receive(t.Context(), env.Bytes()))
	}

	printed := func(flags ...string) int {
		output, err := exec.Command("pillar", append([]string{"inbox", "--home", home, "--json"}, flags...)...).Output()
		require.NoError(t, err)
		return strings.Count(string(output), "\n")
	}
	assert.Equal(t, 100, printed("--peek"))
	assert.Equal(t, 101, printed("--unread"))
	assert.Zero(t, printed("--unread"))
}
