package mailbox_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/internal/vectors"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

func writeFile(t *testing.T, dir, name, content string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
}

func TestConcurrentOpensMintOneIdentity(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "home")
	_, err := mailbox.OpenHome(dir, mailbox.HomeConfig{MustExist: true})
	require.ErrorIs(t, err, mailbox.ErrNoIdentity)
	_, err = mailbox.Home(dir).OpenMailbox()
	require.ErrorIs(t, err, mailbox.ErrNoIdentity)
	require.NoDirExists(t, dir)

	peers := make([]keychain.Peer, 4)
	var opens sync.WaitGroup
	for i := range peers {
		opens.Go(func() {
			if agent, err := mailbox.OpenHome(dir, mailbox.HomeConfig{}); assert.NoError(t, err) {
				peers[i] = agent.Peer()
				assert.ErrorIs(t, agent.Run(t.Context()), mailbox.ErrNoCarriers)
				assert.NoError(t, agent.Close())
			}
		})
	}
	opens.Wait()
	stored, err := mailbox.Home(dir).Peer()
	require.NoError(t, err)
	require.Equal(t, []keychain.Peer{stored, stored, stored, stored}, peers)
}

func TestSetUpAdoptsAnUpstreamKeychain(t *testing.T) {
	cases, _ := vectors.Load[struct {
		File       string `json:"file"`
		Passphrase string `json:"passphrase"`
		UUAID      string `json:"uuaid"`
	}](t, "keychains.json")
	upstream, dir := cases[1], t.TempDir()
	writeFile(t, dir, "keychain.json", upstream.File)

	_, err := mailbox.Home(dir).SetUp(t.Context(), mailbox.SetupConfig{Passphrase: "wrong"})
	require.ErrorIs(t, err, keychain.ErrWrongPassphrase)
	setup, err := mailbox.Home(dir).SetUp(t.Context(), mailbox.SetupConfig{Passphrase: upstream.Passphrase})
	require.NoError(t, err)
	require.False(t, setup.Minted)
	require.Equal(t, upstream.UUAID, setup.Identity.String())
}

func TestSuppliedIdentityHasToMatchTheHome(t *testing.T) {
	open := func(dir string, id *keychain.Identity) error {
		agent, err := mailbox.OpenHome(dir, mailbox.HomeConfig{Identity: id})
		if err != nil {
			return err
		}
		return agent.Close()
	}
	alice, supplied, minted := testkit.Identity(t, "alice"), t.TempDir(), t.TempDir()
	require.NoError(t, open(supplied, alice))
	require.ErrorIs(t, open(supplied, testkit.Identity(t, "bob")), mailbox.ErrIdentityMismatch)
	require.ErrorIs(t, open(supplied, nil), mailbox.ErrIdentityMismatch)
	require.NoError(t, open(supplied, alice))

	setup, err := mailbox.Home(minted).SetUp(t.Context(), mailbox.SetupConfig{})
	require.NoError(t, err)
	id := setup.Identity
	require.ErrorIs(t, open(minted, alice), mailbox.ErrIdentityMismatch)
	require.NoError(t, open(minted, id))
}

func TestCarriersSeedOrOverrideTheSettings(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		dir, bob, dead := t.TempDir(), net.Agent(), net.Carrier.Network().NewCarrier()
		home := mailbox.Home(dir)
		dead.Stop()
		alice := openHome(t, dir, dead)
		_, err := alice.Send(t.Context(), bob.Peer(), mailbox.Text("queued"))
		require.ErrorIs(t, err, mailbox.ErrQueued)
		_, err = alice.Fetch(t.Context())
		require.ErrorIs(t, err, refusal.ErrCarrierUnreachable)
		require.NoError(t, alice.Close())

		require.Equal(t, net.Carrier.URL, stats(t, openHome(t, dir, net.Carrier)).Carriers[0].URL)
		settings, err := home.Settings()
		require.NoError(t, err)
		require.Equal(t, []mailbox.CarrierSetting{{URL: dead.URL}}, settings.Carriers)

		require.NoError(t, home.UpdateSettings(func(s *mailbox.Settings) {
			s.Carriers = append(s.Carriers, mailbox.CarrierSetting{URL: net.Carrier.URL + "/"}, mailbox.CarrierSetting{URL: net.Carrier.URL, Rung: tier.Anchor})
		}))
		require.ErrorContains(t, home.UpdateSettings(func(s *mailbox.Settings) { s.Carriers[0].URL = "ftp://x" }), "carrier 1")
		alice = openHome(t, dir, dead, func(c *mailbox.HomeConfig) { c.Carriers = nil })
		require.Equal(t, net.Carrier.URL, stats(t, alice).Carriers[0].URL, "the higher rung comes first")
		fetched, err := alice.Fetch(t.Context())
		require.NoError(t, err)
		require.ErrorIs(t, fetched.Failures[dead.URL], refusal.ErrCarrierUnreachable)
		require.NoError(t, alice.Close())
		require.Equal(t, []string{"queued"}, record(bob, "message").texts(), "a new carrier gets the outbox")
	})
}

func TestNewMailboxReadsOrSkipsTheBacklog(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		send(t, alice, bob, "old")
		pass(time.Second)
		net.Delay("message", time.Minute)
		send(t, alice, bob, "old but late")
		pass(time.Second)

		same := mailboxtest.WithIdentity(bob.Identity())
		reading, skipping := net.Agent(same), net.Agent(same, mailboxtest.WithOptions(mailbox.Options{SkipBacklog: true}))
		pass(2 * time.Minute)
		require.NoError(t, skipping.Close())
		send(t, alice, bob, "new")
		pass(time.Second)
		require.Equal(t, []string{"old", "old but late", "new"}, record(reading, "message").texts())
		require.Equal(t, []string{"old but late", "new"}, record(net.Restart(skipping), "message").texts())
	})
}

func TestInstalledGrantAndDelegationAreUsed(t *testing.T) {
	issuer := testkit.Identity(t, "issuer")
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		dir, bob, principal := t.TempDir(), net.Agent(), testkit.Identity(t, "principal")
		home := mailbox.Home(dir)
		setup, err := home.SetUp(t.Context(), mailbox.SetupConfig{})
		require.NoError(t, err)
		device := setup.Identity
		grant, err := tier.Issue(issuer, tier.Draft{Holder: principal.UUAID(), Tier: tier.Org, Expires: time.Now().Add(time.Hour)})
		require.NoError(t, err)
		require.ErrorIs(t, home.InstallGrant(grant), mailbox.ErrIdentityMismatch)
		require.ErrorIs(t, home.InstallDelegation(delegate(t, principal, issuer, time.Hour)), mailbox.ErrIdentityMismatch)
		require.NoError(t, home.InstallDelegation(delegate(t, principal, device, time.Hour)))
		require.NoError(t, home.InstallGrant(grant))

		got := record(bob, "message")
		send(t, openHome(t, dir, net.Carrier), bob, strings.Repeat("x", 300_000))
		require.Equal(t, principal.Peer(), got.all()[0].From)

		require.NoError(t, home.InstallDelegation(nil))
		send(t, openHome(t, dir, net.Carrier), bob, "")
		require.Equal(t, device.Peer(), got.all()[1].From)
	}, func(config *carrier.ServerConfig) { config.TierIssuers = []keychain.PublicKey{issuer.PublicKey()} })
}

func TestDamagedMailboxIsNamedAndLeftAlone(t *testing.T) {
	dir, garbage := t.TempDir(), strings.Repeat("not a database", 1000)
	writeFile(t, dir, "ledger.db", garbage)
	_, err := mailbox.OpenHome(dir, mailbox.HomeConfig{})
	require.ErrorContains(t, err, "ledger.db")
	require.ErrorContains(t, err, "not a database")
	require.NotContains(t, err.Error(), "\n")
	kept, err := os.ReadFile(filepath.Join(dir, "ledger.db"))
	require.NoError(t, err)
	require.Equal(t, garbage, string(kept))
}

func TestAddressBookMistakesAreNamedAndNothingIsOverwritten(t *testing.T) {
	alice, bob := testkit.Identity(t, "alice"), testkit.Identity(t, "bob")
	entry := func(id keychain.UUAID, key fmt.Stringer) string {
		return fmt.Sprintf(`{"uuaid":%q,"publicKey":%q,"name":"x"}`, id, key)
	}
	good := entry(alice.UUAID(), alice.PublicKey())
	for want, agents := range map[string]string{
		"line 2: invalid character":                    "\n" + good + ",",
		"agent 2: key-uuaid-mismatch":                  good + "," + entry(bob.UUAID(), alice.PublicKey()),
		"agent 1: bad-uuaid":                           entry("alice", alice.PublicKey()),
		"agent 1: bad-publicKey":                       entry(alice.UUAID(), alice),
		`the name "x" stands for both`:                 good + "," + entry(bob.UUAID(), bob.PublicKey()),
		`line 1: "/agents/0/key" is no member`:         `{"key":""}`,
		`line 1: "/agents/0/uuaid" has the wrong type`: `{"uuaid":7}`,
	} {
		dir := t.TempDir()
		book, err := mailbox.Home(dir).AddressBook()
		require.NoError(t, err)
		require.NoError(t, book.Add(mailbox.Contact{Peer: alice.Peer()}))
		require.True(t, book.Contains(alice.UUAID()))

		content := `{"agents":[` + agents + "]}"
		writeFile(t, dir, "fleet.json", content)
		err = book.Add(mailbox.Contact{Peer: bob.Peer()})
		require.ErrorIs(t, err, mailbox.ErrBadFile)
		require.ErrorContains(t, err, "fleet.json: "+want)
		require.True(t, book.Contains(alice.UUAID()), "a running agent goes by the last good version")
		kept, err := os.ReadFile(filepath.Join(dir, "fleet.json"))
		require.NoError(t, err)
		require.Equal(t, content, string(kept))
	}
}

func TestANameWithSpacesCannotSpoilTheBook(t *testing.T) {
	home := mailbox.Home(t.TempDir())
	require.NoError(t, home.AddContact(mailbox.Contact{Peer: testkit.Identity(t, "bob").Peer(), Name: "bob"}))
	require.ErrorContains(t, home.AddContact(mailbox.Contact{Peer: testkit.Identity(t, "eve").Peer(), Name: "bob "}), "stands for both")
	_, err := home.AddressBook()
	require.NoError(t, err)
}

func TestLookup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, c := t.TempDir(), carriertest.New(t)
		alice, carol := testkit.Identity(t, "alice").Peer(), testkit.Identity(t, "carol").Peer()
		writeFile(t, dir, "fleet.json", fmt.Sprintf("\uFEFF{\"agents\": [\r\n{\"uuaid\": \" %s\", \"publicKey\": \"%X \", \"name\": \"Alice\"}]}\r\n", alice, alice.PublicKey[:]))
		bob := openHome(t, dir, c)
		require.NoError(t, bob.AddressBook().Add(mailbox.Contact{Peer: alice}), "which keeps her name")
		_, err := bob.Send(t.Context(), carol, nil)
		require.NoError(t, err)
		for name, want := range map[string]keychain.Peer{"alice": alice, alice.String(): alice, carol.String(): carol} {
			found, err := bob.Lookup(t.Context(), name)
			require.NoError(t, err)
			require.Equal(t, want, found)
		}
		require.NoError(t, bob.AddressBook().Remove(alice.UUAID))
		for _, name := range []string{"alice", alice.String(), ""} {
			_, err := bob.Lookup(t.Context(), name)
			require.ErrorIs(t, err, mailbox.ErrUnknownPeer)
		}
	})
}

func TestLookupOutlivesAMistakeInTheBook(t *testing.T) {
	dir, alice := t.TempDir(), testkit.Identity(t, "alice").Peer()
	require.NoError(t, mailbox.Home(dir).AddContact(mailbox.Contact{Peer: alice, Name: "alice"}))
	bob := openHome(t, dir, carriertest.New(t), func(c *mailbox.HomeConfig) { c.Identity = testkit.Identity(t, "bob") })
	writeFile(t, dir, "fleet.json", `{"agents": [,`)
	found, err := bob.Lookup(t.Context(), "alice")
	require.NoError(t, err)
	require.Equal(t, alice, found)
	_, err = bob.Lookup(t.Context(), "carol")
	require.ErrorIs(t, err, mailbox.ErrBadFile)
}

func TestTheBookNeverGrowsPastWhatCanBeRead(t *testing.T) {
	home := mailbox.Home(t.TempDir())
	err := home.AddContact(mailbox.Contact{Peer: testkit.Identity(t, "bob").Peer(), Name: strings.Repeat("b", 32<<20)})
	require.ErrorContains(t, err, "32 MiB")
	_, err = home.AddressBook()
	require.NoError(t, err)
}

func TestConcurrentEditsOfTheBookAreAllKept(t *testing.T) {
	home := mailbox.Home(t.TempDir())
	var edits sync.WaitGroup
	for i := range 8 {
		book, err := home.AddressBook()
		require.NoError(t, err)
		contact := mailbox.Contact{Peer: testkit.Identity(t, strconv.Itoa(i)).Peer()}
		edits.Go(func() { assert.NoError(t, book.Add(contact)) })
	}
	edits.Wait()
	book, err := home.AddressBook()
	require.NoError(t, err)
	contacts, err := book.Contacts()
	require.NoError(t, err)
	require.Len(t, contacts, 8)
}
