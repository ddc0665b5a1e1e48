package mailbox_test

import (
	"context"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
	"github.com/pillar-go/pillar/refusal"
)

// filled returns an offline agent whose mailbox holds n messages.
func filled(t *testing.T, n int) *mailbox.Agent {
	box, err := mailbox.Open(mailbox.InMemory)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, box.Close()) })
	bob, err := mailbox.NewAgent(mailbox.AgentConfig{Identity: testkit.Identity(t, "bob"), Mailbox: box})
	require.NoError(t, err)
	alice := testkit.Identity(t, "alice")
	for i := range n {
		draft := envelope.Draft{To: bob.Peer(), ID: "id" + strconv.Itoa(i+1), Kind: "kind" + strconv.Itoa(i%2), Payload: []byte(strconv.Itoa(i + 1))}
		require.NoError(t, bob.Receive(t.Context(), seal(t, alice, draft).Bytes()))
	}
	return bob
}

func TestVerifyNamesTheFirstBadEntry(t *testing.T) {
	for want, damage := range map[string][]string{
		"entry 3 was altered":                   {"UPDATE entries SET kind = 'x' WHERE seq >= 3"},
		"entry 1 was altered":                   {"UPDATE entries SET at = at + 1 WHERE seq = 1"},
		"entry 2 was removed":                   {"DELETE FROM entries WHERE seq = 2"},
		"entry 4 had its body altered":          {"UPDATE bodies SET envelope = envelope || ' ' WHERE seq = 4"},
		"entry 1 had its body altered":          {"UPDATE bodies SET payload = x'00'"},
		"entry 3 had its body removed":          {"DELETE FROM bodies WHERE seq = 3", "DELETE FROM queue"},
		"entry 5 and all after it were removed": {"DELETE FROM entries WHERE seq = 5"},
		"entry 2 was altered or is out of order": {
			"UPDATE entries SET seq = 9 WHERE seq = 2", "UPDATE entries SET seq = 2 WHERE seq = 4", "UPDATE entries SET seq = 4 WHERE seq = 9",
		},
	} {
		box := filled(t, 5).Mailbox()
		_, err := box.Verify(t.Context())
		require.NoError(t, err)
		require.NoError(t, box.Exec(damage...))
		_, err = box.Verify(t.Context())
		require.ErrorContains(t, err, want)
		require.ErrorIs(t, err, mailbox.ErrDamaged)
		require.ErrorAs(t, err, new(*mailbox.ChainError))
	}
}

func TestExportedHeadRevealsACutTailAndARewrite(t *testing.T) {
	box := filled(t, 5).Mailbox()
	head, err := box.Head(t.Context())
	require.NoError(t, err)
	exported, err := mailbox.ParseHead(" " + head.String() + "\r\n")
	require.NoError(t, err)
	verified, err := box.Verify(t.Context(), exported)
	require.NoError(t, err)
	require.Equal(t, head, verified)

	require.NoError(t, box.Exec("DELETE FROM entries WHERE seq > 3", "DELETE FROM bodies WHERE seq > 3"))
	_, err = box.Verify(t.Context())
	require.NoError(t, err)
	_, err = box.Verify(t.Context(), exported)
	require.ErrorContains(t, err, "entry 4 and all after it were removed")
	_, err = filled(t, 6).Mailbox().Verify(t.Context(), exported)
	require.ErrorContains(t, err, "entry 5 differs from the exported head")
}

func TestAlteredEntryNeverReachesAHandler(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		send(t, alice, bob, "altered")
		send(t, alice, bob, "intact")
		synctest.Wait()
		require.NoError(t, bob.Mailbox().Exec("UPDATE entries SET peer = 'uuaid:a:b:c' WHERE seq = 1"))
		require.Equal(t, []string{"intact"}, record(bob, "message").texts())
		require.Contains(t, only(t, bob, mailbox.DeadLetter).Reason, "entry 1 was altered")
	})
}

func TestQueriesPageAndFilter(t *testing.T) {
	bob := filled(t, 300)
	require.NoError(t, bob.Mailbox().MarkRead(t.Context(), 1, 2, 299))
	for want, q := range map[[2]int64]mailbox.Query{
		{300, 1}:  {},
		{297, 3}:  {Unread: true},
		{10, 251}: {After: 250, Limit: 10},
		{150, 2}:  {Kind: "kind1", Peer: testkit.Identity(t, "alice").UUAID()},
		{1, 77}:   {ID: "id77"},
		{1, 300}:  {Unread: true, After: 298},
		{299, 2}:  {State: mailbox.Pending, After: 1},
	} {
		found := entries(t, bob, q)
		require.Equal(t, want, [2]int64{int64(len(found)), found[0].Seq}, "%+v", q)
	}
	for m, err := range bob.Messages(t.Context(), mailbox.Query{Unread: true}) {
		require.NoError(t, err)
		require.Equal(t, strconv.FormatInt(m.Seq, 10), m.Text())
		require.NoError(t, bob.Mailbox().MarkRead(t.Context(), m.Seq))
	}
	unread, err := bob.Mailbox().CountUnread(t.Context())
	require.NoError(t, err)
	require.Zero(t, unread)
	_, err = bob.Message(t.Context(), 301)
	require.ErrorIs(t, err, mailbox.ErrNoSuchMail)

	pruned, err := bob.Mailbox().Prune(t.Context(), time.Now().Add(time.Hour))
	require.NoError(t, err)
	require.Equal(t, 300, pruned)
}

func TestPruneKeepsWhatIsNeededTheChainAndTheDedupe(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, eve, bob := net.Agent(), net.Agent(), net.Agent()
		box := bob.Mailbox()
		got := record(bob, "handled")
		bob.Handle("dead", func(context.Context, *mailbox.Message) error { return mailbox.Permanent(errors.New("no")) })
		bob.Handle("unhandled", func(ctx context.Context, _ *mailbox.Message) error { <-ctx.Done(); return ctx.Err() }, mailbox.Concurrent)
		require.NoError(t, box.Block(t.Context(), eve.Peer().UUAID))
		for _, kind := range []string{"read", "dead", "unhandled", "unread", "handled"} {
			send(t, alice, bob, "", mailbox.WithKind(kind))
		}
		send(t, eve, bob, "", mailbox.WithKind("quarantined"))
		synctest.Wait()
		require.NoError(t, box.MarkRead(t.Context(), 1, 2, 3))
		send(t, bob, alice, "", mailbox.WithKind("sent"))
		pass(time.Hour)
		send(t, bob, alice, "", mailbox.WithKind("recent"))
		cutoff := time.Now()
		pruned, err := box.Prune(t.Context(), cutoff)
		require.NoError(t, err)
		require.Equal(t, 3, pruned)

		for kind, refused := range map[string]error{"refused": refusal.ErrNotAdmitted, "unsent": refusal.ErrCarrierFull} {
			net.Carrier.Refuse(refused)
			_, err = bob.Send(t.Context(), net.Agent().Peer(), nil, mailbox.WithKind(kind))
			require.ErrorIs(t, err, refused)
		}
		pruned, err = box.Prune(t.Context(), cutoff.Add(time.Hour))
		require.NoError(t, err)
		require.Equal(t, 1, pruned)
		var kept []string
		for _, entry := range entries(t, bob, mailbox.Query{}) {
			if !entry.Pruned {
				kept = append(kept, entry.Kind)
			}
		}
		require.ElementsMatch(t, []string{"dead", "unhandled", "unread", "quarantined", "refused", "unsent"}, kept)

		head, err := box.Verify(t.Context())
		require.NoError(t, err)
		_, err = bob.Message(t.Context(), 1)
		require.ErrorIs(t, err, mailbox.ErrPruned)
		for _, env := range net.Carrier.Held(bob.Peer().UUAID) {
			require.NoError(t, bob.Receive(t.Context(), env.Bytes()))
		}
		require.Len(t, got.all(), 1)
		require.Equal(t, head, stats(t, bob).Head)
	})
}

func TestRunPrunesByAge(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		bob := net.Agent(mailboxtest.WithOptions(mailbox.Options{PruneAfter: 2 * time.Hour}))
		record(bob, "message")
		send(t, bob, bob, "hi")
		pass(90 * time.Minute)
		require.False(t, only(t, bob, mailbox.Handled).Pruned)
		pass(2 * time.Hour)
		require.True(t, only(t, bob, mailbox.Handled).Pruned)
	})
}

func TestNoPlaintextOnDiskAndBackupIsWhole(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		const secret = "the eagle lands at noon"
		dir, alice := t.TempDir(), net.Agent()
		alice.Handle("request", echo)
		bob := openHome(t, dir, net.Carrier, func(c *mailbox.HomeConfig) { c.Identity = testkit.Identity(t, "bob") })
		_, err := bob.Ask(t.Context(), alice.Peer(), mailbox.Text(secret))
		require.NoError(t, err)

		backup := filepath.Join(dir, "backup.db")
		require.NoError(t, bob.Mailbox().Backup(t.Context(), backup))
		require.ErrorIs(t, bob.Mailbox().Backup(t.Context(), backup), os.ErrExist)
		head := stats(t, bob).Head
		require.NoError(t, bob.Close())
		files, err := filepath.Glob(filepath.Join(dir, "*"))
		require.NoError(t, err)
		for _, file := range files {
			data, err := os.ReadFile(file)
			require.NoError(t, err)
			for _, hidden := range []string{secret, string(bob.Identity().Seed()), hex.EncodeToString(bob.Identity().Seed())} {
				require.NotContains(t, string(data), hidden, file)
			}
		}
		require.NoFileExists(t, filepath.Join(dir, "keychain.json"))

		restored, err := mailbox.Open(backup)
		require.NoError(t, err)
		defer restored.Close()
		_, err = restored.Verify(t.Context(), head)
		require.NoError(t, err)
	})
}
