package mailbox_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"zombiezen.com/go/sqlite"
	"zombiezen.com/go/sqlite/sqlitex"

	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
	"github.com/pillar-go/pillar/tier"
)

var writeFixture = flag.String("write-fixture", "", "write a home of the present format to this new `folder`")

const (
	fixturePassphrase = "correct horse"
	fixtureCarrier    = "https://carrier.example.org"
)

// fixtureHome returns a copy of the fixture.
func fixtureHome(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/home")))
	require.NoError(t, os.Rename(filepath.Join(dir, "ledger.sqlite"), filepath.Join(dir, "ledger.db")))
	return dir
}

func TestHomeOfVersion1OpensWhole(t *testing.T) {
	dir, alice := fixtureHome(t), testkit.Identity(t, "alice")
	nowhere := carriertest.NewNetwork(t).HTTPClient()
	bob, err := mailbox.OpenHome(dir, mailbox.HomeConfig{Passphrase: fixturePassphrase, MustExist: true, HTTPClient: nowhere})
	require.NoError(t, err)
	defer bob.Close()
	require.Equal(t, testkit.Identity(t, "bob").Peer(), bob.Peer())
	require.Equal(t, []string{fixtureCarrier}, bob.Carriers())
	named, err := bob.Lookup(t.Context(), "alice")
	require.NoError(t, err)
	require.Equal(t, alice.Peer(), named)
	grant, err := mailbox.Home(dir).Grant()
	require.NoError(t, err)
	require.Equal(t, bob.Peer().UUAID, grant.Holder())
	acting, err := mailbox.Home(dir).Delegation()
	require.NoError(t, err)
	require.Equal(t, alice.Peer(), acting.Principal())

	var mail []string
	for _, entry := range entries(t, bob, mailbox.Query{}) {
		text := "(pruned)"
		if m, err := bob.Message(t.Context(), entry.Seq); !entry.Pruned {
			require.NoError(t, err)
			text = m.Text()
		}
		mail = append(mail, fmt.Sprintf("%s %s %s [%s]", entry.State, entry.Kind, text, entry.Reason))
	}
	require.Equal(t, []string{
		"handled note (pruned) []",
		"handled request ping []",
		"sent ack {} []",
		"sent reply ping []",
		"dead-letter poison bad [no good]",
		"pending message ops []",
		"quarantined message spam [blocked]",
		"queued message unsent []",
	}, mail)

	exported, err := os.ReadFile(filepath.Join(dir, "head.txt"))
	require.NoError(t, err)
	head, err := mailbox.ParseHead(string(exported))
	require.NoError(t, err)
	_, err = bob.Mailbox().Verify(t.Context(), head)
	require.NoError(t, err)
	trust, err := bob.Mailbox().Trust(t.Context())
	require.NoError(t, err)
	require.Equal(t, mailbox.PolicyDirectory, trust.Policy)
	require.Len(t, trust.Blocked, 1)
	groups, err := bob.Mailbox().Groups(t.Context())
	require.NoError(t, err)
	require.Equal(t, "ops", groups[0].Name)
	require.Len(t, groups[0].Members, 2)
}

func TestMailboxOfANewerVersionIsRefusedByName(t *testing.T) {
	path := filepath.Join(fixtureHome(t), "ledger.db")
	conn, err := sqlite.OpenConn(path)
	require.NoError(t, err)
	require.NoError(t, errors.Join(sqlitex.ExecuteTransient(conn, "PRAGMA user_version = 99", nil), conn.Close()))
	_, err = mailbox.Open(path)
	require.ErrorContains(t, err, "schema version 99")
}

// A new release that changes the format adds a fixture beside the old one.
func TestWriteFixture(t *testing.T) {
	if *writeFixture == "" {
		t.Skip("needs -write-fixture")
	}
	home, id := mailbox.Home(*writeFixture), testkit.Identity(t, "bob")
	require.NoError(t, os.Mkdir(*writeFixture, 0o700))
	require.NoError(t, id.Save(filepath.Join(*writeFixture, "keychain.json"), fixturePassphrase))
	require.NoError(t, home.AddCarriers(fixtureCarrier))
	book, err := home.AddressBook()
	require.NoError(t, err)

	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, mallory := net.Agent(mailboxtest.WithIdentity(testkit.Identity(t, "alice"))), net.Agent()
		require.NoError(t, book.Add(mailbox.Contact{Peer: alice.Peer(), Name: "alice"}))
		bob := net.Agent(mailboxtest.WithIdentity(id), func(c *mailbox.AgentConfig) { c.AddressBook = book })
		writeEveryState(t, net, alice, bob, mallory)
		require.NoError(t, bob.Mailbox().Backup(t.Context(), filepath.Join(*writeFixture, "ledger.sqlite")))
		require.NoError(t, os.WriteFile(filepath.Join(*writeFixture, "head.txt"), fmt.Appendln(nil, stats(t, bob).Head), 0o600))

		grant, err := tier.Issue(alice.Identity(), tier.Draft{Holder: id.UUAID(), Tier: tier.Org, Expires: time.Now().Add(time.Hour)})
		require.NoError(t, err)
		require.NoError(t, home.InstallGrant(grant))
		require.NoError(t, home.InstallDelegation(delegate(t, alice.Identity(), id, time.Hour)))
	})
}

func writeEveryState(t *testing.T, net *mailboxtest.Network, alice, bob, mallory *mailbox.Agent) {
	box := bob.Mailbox()
	require.NoError(t, box.SetPolicy(t.Context(), mailbox.PolicyDirectory))
	require.NoError(t, box.Block(t.Context(), mallory.Peer().UUAID))
	record(bob, "note")
	bob.Handle("request", echo)
	bob.Handle("poison", func(context.Context, *mailbox.Message) error { return mailbox.Permanent(errors.New("no good")) })

	send(t, alice, bob, "old", mailbox.WithKind("note"))
	pass(time.Second)
	_, err := box.Prune(t.Context(), time.Now())
	require.NoError(t, err)
	_, err = alice.Ask(t.Context(), bob.Peer(), mailbox.Text("ping"))
	require.NoError(t, err)
	send(t, alice, bob, "bad", mailbox.WithKind("poison"))
	_, err = alice.CreateGroup(t.Context(), "ops", bob.Peer())
	require.NoError(t, err)
	send(t, mallory, bob, "spam")
	pass(time.Second)
	net.Carrier.Stop()
	_, err = bob.Send(t.Context(), alice.Peer(), mailbox.Text("unsent"))
	require.ErrorIs(t, err, mailbox.ErrQueued)
}
