package agentcmd_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
)

func TestANameMeansThePeerThatTheAgentWouldWriteTo(t *testing.T) {
	home := mailbox.Home(t.TempDir())
	agent, err := mailbox.OpenHome(string(home), mailbox.HomeConfig{})
	require.NoError(t, err)
	defer agent.Close()
	// The two that end in a sigma are different names, though equal under case folding.
	for _, name := range []string{"", "Bob", "οδοσ", "οδος", "İpek"} {
		require.NoError(t, agent.AddressBook().Add(mailbox.Contact{Peer: testkit.Identity(t, name).Peer(), Name: name}))
	}
	for _, text := range []string{"", " BOB ", "οδοσ", "οδος", "ipek", "nobody", agent.Peer().String()} {
		want, unknown := agent.Lookup(t.Context(), text)
		got, err := agentcmd.UUAID(home, text)
		require.Equal(t, want.UUAID, got, text)
		require.Equal(t, unknown == nil, err == nil, text)
	}
}
