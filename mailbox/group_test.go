package mailbox_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
	"github.com/pillar-go/pillar/refusal"
)

func groups(t *testing.T, agent *mailbox.Agent) []mailbox.Group {
	synctest.Wait()
	all, err := agent.Mailbox().Groups(t.Context())
	require.NoError(t, err)
	return all
}

func TestGroupLife(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob, carol, dave := net.Agent(), net.Agent(), net.Agent(), net.Agent()
		atAlice, atCarol := record(alice, "message"), record(carol, "message")
		group, err := alice.CreateGroup(t.Context(), "ops", bob.Peer(), carol.Peer(), bob.Peer())
		require.NoError(t, err)
		require.Len(t, group.Members, 3)
		require.Equal(t, []mailbox.Group{group}, groups(t, bob))

		var id string
		for range 2 {
			id, err = bob.SendGroup(t.Context(), group.ID, mailbox.Text("hi"), mailbox.WithKey("greeting"))
			require.NoError(t, err, "bob has carol's key from the group")
		}
		require.Len(t, atAlice.all(), 1)
		for _, m := range []*mailbox.Message{atAlice.all()[0], atCarol.all()[1]} {
			require.Equal(t, &mailbox.GroupTag{ID: group.ID, Name: "ops", MessageID: id}, m.Group)
			require.JSONEq(t, `{"text":"hi"}`, string(m.Payload))
		}
		require.False(t, bob.AddressBook().Contains(carol.Peer().UUAID), "a hint confers no trust")

		require.NoError(t, bob.AddToGroup(t.Context(), group.ID, dave.Peer()))
		require.Equal(t, dave.Peer().String(), atAlice.texts()[1])
		require.NoError(t, dave.RenameGroup(t.Context(), group.ID, "night shift"))
		synctest.Wait()
		require.NoError(t, carol.LeaveGroup(t.Context(), group.ID))
		want := mailbox.Group{ID: group.ID, Name: "night shift", Members: []keychain.UUAID{alice.Peer().UUAID, bob.Peer().UUAID, dave.Peer().UUAID}}
		for _, agent := range []*mailbox.Agent{alice, bob, carol, dave} {
			require.Equal(t, []mailbox.Group{want}, groups(t, agent))
		}

		_, err = carol.SendGroup(t.Context(), group.ID, nil)
		require.ErrorIs(t, err, mailbox.ErrUnknownGroup)
		_, err = bob.SendGroup(t.Context(), group.ID, "no object")
		require.ErrorIs(t, err, refusal.ErrBadPayload)
		require.ErrorContains(t, bob.RenameGroup(t.Context(), group.ID, strings.Repeat("é", 101)), "at most 100")
	})
}

func TestOnlyMembersChangeARoster(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		bob, alice, eve, keyless := net.Agent(), testkit.Identity(t, "alice"), testkit.Identity(t, "eve"), testkit.Identity(t, "keyless")
		got := record(bob, "message")
		const id = "grp-0123456789abcdef"
		post := func(from *keychain.Identity, version int, rest string, members ...fmt.Stringer) *mailbox.Message {
			list := strings.ReplaceAll(fmt.Sprintf("%q", members), " ", ",")
			deliver(t, net.Carrier, from, bob.Peer(), "message",
				fmt.Sprintf(`{"_group":{"v":%d,"id":%q,"msgId":"gm-1-2","members":%s,%s}}`, version, id, list, rest))
			return got.all()[len(got.all())-1]
		}

		require.Nil(t, post(eve, 1, `"name":"not hers"`, alice, bob.Peer()).Group)
		later := post(alice, 2, `"name":"too new"`, alice, bob.Peer())
		require.Nil(t, later.Group)
		require.Contains(t, string(later.Payload), "_group")
		require.Empty(t, groups(t, bob))

		require.NotNil(t, post(alice, 1, `"name":"ops"`, alice, bob.Peer()).Group)
		require.Nil(t, post(eve, 1, `"name":"hers","op":"rename"`, eve, alice, bob.Peer()).Group)
		post(alice, 1, fmt.Sprintf(`"name":"no rename","keys":{%q:%q}`, keyless, eve.PublicKey()), keyless)
		want := mailbox.Group{ID: id, Name: "ops", Members: []keychain.UUAID{alice.UUAID(), bob.Peer().UUAID, keyless.UUAID()}}
		require.Equal(t, []mailbox.Group{want}, groups(t, bob))

		_, err := bob.SendGroup(t.Context(), id, nil)
		require.ErrorIs(t, err, mailbox.ErrUnknownPeer, "a hint that does not own its UUAID is not used")
		require.ErrorContains(t, err, keyless.String())
		require.Len(t, net.Carrier.Held(alice.UUAID()), 1, "the others get their copies")
	})
}

func TestGatedGroupMailChangesNothingUntilReleased(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		require.NoError(t, bob.Mailbox().SetPolicy(t.Context(), mailbox.PolicyAllowlist))
		group, err := alice.CreateGroup(t.Context(), "ops", bob.Peer())
		require.NoError(t, err)
		require.Empty(t, groups(t, bob))
		require.NoError(t, bob.Release(t.Context(), 1))
		require.Equal(t, []mailbox.Group{group}, groups(t, bob))
		require.Equal(t, mailbox.GroupCreate, record(bob, "message").all()[0].Group.Op)
	})
}

func TestCopiesForAGroupAreBounded(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, members := net.Agent(), make([]keychain.Peer, 65)
		for i := range members {
			members[i] = testkit.Identity(t, fmt.Sprint("member ", i)).Peer()
		}
		group, err := alice.CreateGroup(t.Context(), "many", members...)
		require.NoError(t, err)
		_, err = alice.SendGroup(t.Context(), group.ID, mailbox.Text(strings.Repeat("x", 1<<20)))
		require.ErrorContains(t, err, "65 copies")
		require.ErrorIs(t, err, refusal.ErrBlobTooLarge)
	})
}

func TestAGroupMessageThatCannotBeSealedForOneMemberGoesToNone(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		wrongKey := keychain.Peer{UUAID: testkit.Identity(t, "carol").UUAID(), PublicKey: bob.Peer().PublicKey}
		_, err := alice.CreateGroup(t.Context(), "ops", bob.Peer(), wrongKey)
		require.ErrorIs(t, err, refusal.ErrKeyUUAIDMismatch)
		require.Empty(t, entries(t, alice, mailbox.Query{}))
		require.Empty(t, groups(t, alice))
	})
}

func TestAGroupMessageTravelsAsBlobs(t *testing.T) {
	inBlobWorld(t, mailbox.BlobOptions{}, func(w *blobWorld) {
		group, err := w.alice.CreateGroup(w.Context(), "ops", w.net.Agent().Peer(), w.bob.Peer())
		require.NoError(w, err)
		_, err = w.alice.SendGroup(w.Context(), group.ID, mailbox.Text(oversized))
		require.NoError(w, err)
		handled := w.settle(0)
		require.Len(w, handled, 2)
		require.True(w, handled[1].Text() == oversized)
		require.Equal(w, group.ID, handled[1].Group.ID)
	})
}
