//go:build unix

package mailbox_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
)

func TestAHomeIsTheSameThroughALinkAndFromAnotherDirectory(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), openHome(t, "bob", net.Carrier)
		require.NoError(t, bob.AddressBook().Add(mailbox.Contact{Peer: alice.Peer()}))
		t.Chdir(t.TempDir())
		require.True(t, bob.AddressBook().Contains(alice.Peer().UUAID))
		run(t, bob)
		synctest.Wait()

		require.NoError(t, os.Symlink(filepath.Join(dir, "bob", "ledger.db"), "ledger.db"))
		second := openHome(t, ".", net.Carrier, func(c *mailbox.HomeConfig) { c.Identity = bob.Identity() })
		got := record(second, "message")
		run(t, second)
		send(t, alice, bob, "hi")
		require.Empty(t, got.all(), "the second Run waits its turn")
	})
}
