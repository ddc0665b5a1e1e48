package mailbox_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
)

func TestHandlerErrorsAndGroupNamesAreSealedOnDisk(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		const secret = "the eagle lands at noon"
		dir, alice := t.TempDir(), net.Agent()
		bob := openHome(t, dir, net.Carrier, func(c *mailbox.HomeConfig) { c.Identity = testkit.Identity(t, "bob") })
		bob.Handle("message", func(_ context.Context, m *mailbox.Message) error {
			return mailbox.Permanent(fmt.Errorf("cannot translate %s", m.Text()))
		})
		run(t, bob)
		_, err := alice.CreateGroup(t.Context(), secret, bob.Peer())
		require.NoError(t, err)
		require.Equal(t, "cannot translate "+secret, only(t, bob, mailbox.DeadLetter).Reason)
		groups, err := bob.Mailbox().Groups(t.Context())
		require.NoError(t, err)
		require.Equal(t, secret, groups[0].Name)
		require.NoError(t, bob.Close())

		data, err := os.ReadFile(dir + "/ledger.db")
		require.NoError(t, err)
		require.False(t, bytes.Contains(data, []byte(secret)))

		keyless, err := mailbox.Home(dir).OpenMailbox()
		require.NoError(t, err)
		defer keyless.Close()
		var reasons []string
		for entry, err := range keyless.Entries(t.Context(), mailbox.Query{State: mailbox.DeadLetter}) {
			require.NoError(t, err)
			reasons = append(reasons, entry.Reason)
		}
		require.Equal(t, []string{"(sealed)"}, reasons)
	})
}
