package mailbox_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"zombiezen.com/go/sqlite"
	"zombiezen.com/go/sqlite/sqlitex"

	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/tier"
)

const (
	fixturePassphrase = "correct horse"
	fixtureDirectory  = "https://mesh.example.org/directory.json"
	fixtureFile       = "a report"
)

// fixtureHome returns a copy of the fixture.
func fixtureHome(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/home")))
	require.NoError(t, os.Rename(filepath.Join(dir, "ledger.sqlite"), filepath.Join(dir, "ledger.db")))
	return dir
}

// successor stands in for the fixture's carrier, and notes where each read starts.
type successor struct {
	*carriertest.Carrier
	since sync.Map
}

func (s *successor) RoundTrip(r *http.Request) (*http.Response, error) {
	s.since.Store(r.URL.Query().Get("since"), true)
	moved := r.Clone(r.Context())
	moved.URL.Host = strings.TrimPrefix(s.URL, "https://")
	return s.HTTPClient().Transport.RoundTrip(moved)
}

func TestHomeOfVersion1OpensWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(30 * time.Minute) // The fixture was written on this clock.
		dir, next := fixtureHome(t), &successor{Carrier: carriertest.New(t)}
		requireFixtureFiles(t, mailbox.Home(dir))
		bob, err := mailbox.OpenHome(dir, mailbox.HomeConfig{
			Passphrase: fixturePassphrase, MustExist: true, HTTPClient: &http.Client{Transport: next},
			Options: mailbox.Options{QuarantinePerKey: 2000, Blobs: mailbox.BlobOptions{BytesPerSender: int64(len(fixtureFile))}},
		})
		require.NoError(t, err)
		defer bob.Close()
		require.Equal(t, testkit.Identity(t, "bob").Peer(), bob.Peer())
		requireFixtureMail(t, bob)
		requireFixturePeers(t, bob)
		requireFixtureGoesOn(t, bob, next)
	})
}

func requireFixtureFiles(t *testing.T, home mailbox.Home) {
	alice, bob := testkit.Identity(t, "alice").Peer(), testkit.Identity(t, "bob").Peer()
	settings, err := home.Settings()
	require.NoError(t, err)
	require.Len(t, settings.Carriers, 1)
	assert.Equal(t, tier.Steady, settings.Carriers[0].Rung)
	assert.Len(t, settings.Brokers, 1)
	assert.Equal(t, fixtureDirectory, settings.Directory)
	grant, err := home.Grant()
	require.NoError(t, err)
	assert.Equal(t, bob.UUAID, grant.Holder())
	acting, err := home.Delegation()
	require.NoError(t, err)
	assert.Equal(t, alice, acting.Principal())

	box, err := home.OpenMailbox()
	require.NoError(t, err)
	defer box.Close()
	exported, err := os.ReadFile(filepath.Join(string(home), "head.txt"))
	require.NoError(t, err)
	head, err := mailbox.ParseHead(string(exported))
	require.NoError(t, err)
	_, err = box.Verify(t.Context(), head)
	require.NoError(t, err)
	counts, err := box.Stats(t.Context())
	require.NoError(t, err)
	assert.Equal(t, bob.UUAID, counts.Owner)
	assert.Positive(t, counts.QuarantineBytes)
}

func requireFixtureMail(t *testing.T, bob *mailbox.Agent) {
	var mail []string
	for _, entry := range entries(t, bob, mailbox.Query{}) {
		reason, _, _ := strings.Cut(entry.Reason, ":")
		mail = append(mail, fmt.Sprintf("%s %s %s [%s]", entry.State, entry.Kind, contentOf(t, bob, entry), reason))
	}
	require.Equal(t, []string{
		"handled note (pruned) []",
		"handled request ping []",
		"sent ack {} []",
		"sent reply ping []",
		"sent request question []",
		"handled ack {} []",
		"handled reply question []",
		"dead-letter poison bad [no good]",
		"pending message ops []",
		"dismissed message junk []",
		"quarantined message spam [blocked]",
		"handled blob-ref (no file) []",
		"pending blob-ref a report []",
		"sent ack {} []",
		"handled blob-ref (no file) []",
		"handled note in parts []",
		"sent ack {} []",
		"queued message unsent []",
		"queued blob-ref a draft []",
		"unfetched blob-ref (no file) [blob-broker-unreachable]",
	}, mail)
}

func contentOf(t *testing.T, agent *mailbox.Agent, entry mailbox.Entry) string {
	if entry.Pruned {
		return "(pruned)"
	}
	m, err := agent.Message(t.Context(), entry.Seq)
	require.NoError(t, err)
	if entry.Kind != mailbox.KindFile {
		return m.Text()
	}
	file, err := m.File(t.Context())
	if err != nil {
		return "(no file)"
	}
	content, err := io.ReadAll(file)
	require.NoError(t, err)
	return string(content)
}

func requireFixturePeers(t *testing.T, bob *mailbox.Agent) {
	alice, carol := testkit.Identity(t, "alice").Peer(), testkit.Identity(t, "carol").Peer()
	named, err := bob.Lookup(t.Context(), "alice")
	require.NoError(t, err)
	assert.Equal(t, alice, named)
	require.NoError(t, bob.AddressBook().Remove(alice.UUAID))
	for _, peer := range []keychain.Peer{alice, carol} {
		learned, err := bob.Lookup(t.Context(), peer.UUAID.String())
		require.NoError(t, err)
		assert.Equal(t, peer, learned)
	}

	trust, err := bob.Mailbox().Trust(t.Context())
	require.NoError(t, err)
	assert.Equal(t, mailbox.Trust{
		Policy:  mailbox.PolicyDirectory,
		Allowed: []keychain.UUAID{carol.UUAID}, Blocked: []keychain.UUAID{testkit.Identity(t, "mallory").UUAID()},
	}, trust)
	groups, err := bob.Mailbox().Groups(t.Context())
	require.NoError(t, err)
	require.Len(t, groups, 1)
	assert.Equal(t, "ops", groups[0].Name)
	assert.ElementsMatch(t, []keychain.UUAID{alice.UUAID, bob.Peer().UUAID}, groups[0].Members)
}

// requireFixtureGoesOn checks what shows only once the agent is back at work.
func requireFixtureGoesOn(t *testing.T, bob *mailbox.Agent, next *successor) {
	require.NoError(t, bob.Mailbox().Replay(t.Context(), only(t, bob, mailbox.DeadLetter).Seq))
	assert.Equal(t, 1, stats(t, bob).Backlog, "the kinds that had a handler are known")
	assert.Equal(t, 2, stats(t, bob).Carriers[0].Copies)
	spam := seal(t, testkit.Identity(t, "mallory"), envelope.Draft{To: bob.Peer()})
	require.NoError(t, bob.Receive(t.Context(), spam.Bytes()))
	assert.EqualValues(t, 1, stats(t, bob).Dropped, "the quarantine knows how much it has of each key")

	_, err := bob.Fetch(t.Context())
	require.NoError(t, err)
	pass(time.Minute)
	assert.EqualValues(t, 2, next.Stats().Accepted, "the queued message and the queued file's reference")
	assert.Contains(t, only(t, bob, mailbox.Unfetched).Reason, "blob-over-budget", "the fetched file still counts")
	resumed := false
	for since := range next.since.Range {
		resumed = resumed || since != "" && since != "0"
	}
	assert.True(t, resumed, "reading goes on from the cursor")

	asked := entries(t, bob, mailbox.Query{State: mailbox.Sent, Kind: mailbox.KindRequest})[0]
	reply, err := bob.Await(within(t, time.Second), asked.ID)
	require.NoError(t, err)
	assert.Equal(t, "question", reply.Text())
}

// A migration that is edited, instead of followed by another, would leave the files
// of earlier releases behind.
func TestAnOldMailboxGetsTheSchemaOfANewOne(t *testing.T) {
	schemaOf := func(dir string) (statements []string) {
		path := filepath.Join(dir, "ledger.db")
		box, err := mailbox.Open(path)
		require.NoError(t, err)
		require.NoError(t, box.Close())
		conn, err := sqlite.OpenConn(path)
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, sqlitex.ExecuteTransient(conn, "SELECT sql FROM sqlite_schema ORDER BY name", &sqlitex.ExecOptions{
			ResultFunc: func(row *sqlite.Stmt) error {
				statements = append(statements, row.ColumnText(0))
				return nil
			},
		}))
		return statements
	}
	require.Equal(t, schemaOf(t.TempDir()), schemaOf(fixtureHome(t)))
}

func TestMailboxOfANewerVersionIsRefusedByName(t *testing.T) {
	path := filepath.Join(fixtureHome(t), "ledger.db")
	conn, err := sqlite.OpenConn(path)
	require.NoError(t, err)
	require.NoError(t, errors.Join(sqlitex.ExecuteTransient(conn, "PRAGMA user_version = 99", nil), conn.Close()))
	_, err = mailbox.Open(path)
	require.ErrorContains(t, err, "schema version 99")
}
