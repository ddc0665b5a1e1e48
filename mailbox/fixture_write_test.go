package mailbox_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
	"github.com/pillar-go/pillar/tier"
)

var writeFixture = flag.String("write-fixture", "", "write a home of the present format to this new `folder`")

// A new release that changes the format adds a fixture beside the old one.
func TestWriteFixture(t *testing.T) {
	dir := cmp.Or(*writeFixture, filepath.Join(t.TempDir(), "home"))
	home, id := mailbox.Home(dir), testkit.Identity(t, "bob")
	require.NoError(t, os.Mkdir(dir, 0o700))
	require.NoError(t, id.Save(filepath.Join(dir, "keychain.json"), fixturePassphrase))
	book, err := home.AddressBook()
	require.NoError(t, err)

	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		broker := net.AddBroker()
		require.NoError(t, home.UpdateSettings(func(s *mailbox.Settings) {
			s.Carriers = []mailbox.CarrierSetting{{URL: net.Carrier.URL, Rung: tier.Steady}}
			s.Brokers, s.Directory = []string{broker.URL}, fixtureDirectory
		}))
		alice := net.Agent(mailboxtest.WithIdentity(testkit.Identity(t, "alice")))
		mallory := net.Agent(mailboxtest.WithIdentity(testkit.Identity(t, "mallory")))
		require.NoError(t, book.Add(mailbox.Contact{Peer: alice.Peer(), Name: "alice"}))
		bob := net.Agent(mailboxtest.WithIdentity(id), func(c *mailbox.AgentConfig) { c.AddressBook = book })
		writeFinishedMail(t, alice, bob, mallory)
		(&blobWorld{T: t, net: net, broker: broker, alice: alice, bob: bob}).forge(blob.Mail{Wraps: "note"}, `{"text":"in parts"}`)
		writeUnfinishedMail(t, net, broker, alice, bob)
		require.NoError(t, bob.Mailbox().Backup(t.Context(), filepath.Join(dir, "ledger.sqlite")))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "head.txt"), fmt.Appendln(nil, stats(t, bob).Head), 0o600))

		grant, err := tier.Issue(alice.Identity(), tier.Draft{Holder: id.UUAID(), Tier: tier.Org, Expires: time.Now().Add(time.Hour)})
		require.NoError(t, err)
		require.NoError(t, home.InstallGrant(grant))
		require.NoError(t, home.InstallDelegation(delegate(t, alice.Identity(), id, time.Hour)))
	})
}

func writeFinishedMail(t *testing.T, alice, bob, mallory *mailbox.Agent) {
	box := bob.Mailbox()
	require.NoError(t, box.SetPolicy(t.Context(), mailbox.PolicyDirectory))
	require.NoError(t, box.Allow(t.Context(), testkit.Identity(t, "carol").UUAID()))
	require.NoError(t, box.Block(t.Context(), mallory.Peer().UUAID))
	record(bob, "note")
	alice.Handle("request", echo)
	bob.Handle("request", echo)
	bob.Handle("poison", func(context.Context, *mailbox.Message) error { return mailbox.Permanent(errors.New("no good")) })

	send(t, alice, bob, "old", mailbox.WithKind("note"))
	pass(time.Second)
	_, err := box.Prune(t.Context(), time.Now())
	require.NoError(t, err)
	_, err = alice.Ask(t.Context(), bob.Peer(), mailbox.Text("ping"))
	require.NoError(t, err)
	_, err = bob.Ask(t.Context(), alice.Peer(), mailbox.Text("question"))
	require.NoError(t, err)
	send(t, alice, bob, "bad", mailbox.WithKind("poison"))
	_, err = alice.CreateGroup(t.Context(), "ops", bob.Peer())
	require.NoError(t, err)
	send(t, mallory, bob, "junk")
	require.NoError(t, box.Dismiss(t.Context(), only(t, bob, mailbox.Quarantined).Seq))
	send(t, mallory, bob, "spam")
	_, err = alice.SendFile(t.Context(), bob.Peer(), strings.NewReader(fixtureFile))
	require.NoError(t, err)
	pass(time.Second)
}

func writeUnfinishedMail(t *testing.T, net *mailboxtest.Network, broker *mailboxtest.Broker, alice, bob *mailbox.Agent) {
	net.Carrier.Stop()
	_, err := bob.Send(t.Context(), alice.Peer(), mailbox.Text("unsent"))
	require.ErrorIs(t, err, mailbox.ErrQueued)
	_, err = bob.SendFile(t.Context(), testkit.Identity(t, "carol").Peer(), strings.NewReader("a draft"))
	require.ErrorIs(t, err, mailbox.ErrQueued)
	broker.Stop()
	receiveRefTo(t, alice.Identity(), bob, broker.URL)
	pass(3 * time.Second)
}
