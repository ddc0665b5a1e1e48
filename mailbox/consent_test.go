package mailbox_test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
	"github.com/pillar-go/pillar/refusal"
)

func reasons(t *testing.T, agent *mailbox.Agent) (all []string) {
	synctest.Wait()
	for _, entry := range entries(t, agent, mailbox.Query{State: mailbox.Quarantined}) {
		all = append(all, entry.Reason)
	}
	return all
}

func delegate(t *testing.T, principal, device *keychain.Identity, lifetime time.Duration) *delegation.Delegation {
	d, err := delegation.Issue(principal, delegation.Draft{Delegate: device.Peer(), NotAfter: time.Now().Add(lifetime)})
	require.NoError(t, err)
	return d
}

func TestPolicies(t *testing.T) {
	for policy, want := range map[mailbox.Policy]struct{ handled, reasons []string }{
		mailbox.PolicyOpen:      {[]string{"stranger", "listed", "allowed"}, []string{"blocked"}},
		mailbox.PolicyDirectory: {[]string{"listed", "allowed"}, []string{"not-in-address-book", "blocked"}},
		mailbox.PolicyAllowlist: {[]string{"allowed"}, []string{"not-on-allowlist", "not-on-allowlist", "blocked"}},
	} {
		t.Run(string(policy), func(t *testing.T) {
			onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
				bob, stranger, listed, allowed, blocked := net.Agent(), net.Agent(), net.Agent(), net.Agent(), net.Agent()
				got := record(bob, "message")
				require.NoError(t, bob.Mailbox().SetPolicy(t.Context(), policy))
				require.NoError(t, bob.AddressBook().Add(mailbox.Contact{Peer: listed.Peer()}, mailbox.Contact{Peer: blocked.Peer()}))
				require.NoError(t, bob.Mailbox().Allow(t.Context(), allowed.Peer().UUAID))
				require.NoError(t, bob.Mailbox().Block(t.Context(), blocked.Peer().UUAID))
				send(t, stranger, bob, "stranger")
				send(t, listed, bob, "listed")
				send(t, allowed, bob, "allowed")
				send(t, blocked, bob, "blocked")
				require.ElementsMatch(t, want.handled, got.texts())
				require.Equal(t, want.reasons, reasons(t, bob))
			})
		})
	}
}

func TestBlockGoesByKeyAndAllowByWholeName(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		bob, eve, principal := net.Agent(), testkit.Identity(t, "eve"), testkit.Identity(t, "principal")
		box := bob.Mailbox()
		renamed, err := eve.As("pillar", "device")
		require.NoError(t, err)

		require.NoError(t, box.SetPolicy(t.Context(), " AllowList "))
		require.NoError(t, box.Allow(t.Context(), eve.UUAID()))
		deliver(t, net.Carrier, renamed, bob.Peer(), "message", `{}`)
		require.Equal(t, []string{"not-on-allowlist"}, reasons(t, bob))

		require.NoError(t, box.SetPolicy(t.Context(), mailbox.PolicyOpen))
		require.NoError(t, box.Block(t.Context(), renamed.UUAID()))
		deliver(t, net.Carrier, eve, bob.Peer(), "message", `{}`)
		send(t, net.Agent(mailboxtest.WithIdentity(eve), under(delegate(t, principal, eve, time.Hour))), bob, "")
		require.Equal(t, []string{"not-on-allowlist", "blocked", "blocked"}, reasons(t, bob))
		trust, err := box.Trust(t.Context())
		require.NoError(t, err)
		require.Equal(t, mailbox.Trust{Policy: mailbox.PolicyOpen, Blocked: []keychain.UUAID{renamed.UUAID()}}, trust)

		require.NoError(t, box.Unlist(t.Context(), eve.UUAID()))
		deliver(t, net.Carrier, renamed, bob.Peer(), "message", `{}`)
		only(t, bob, mailbox.Pending)
		require.ErrorIs(t, box.Block(t.Context(), "eve"), refusal.ErrBadUUAID)
		require.ErrorContains(t, box.SetPolicy(t.Context(), "closed"), "not a policy")
	})
}

func TestTrueAnswersAlwaysPass(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		bob.Handle("request", echo)
		require.NoError(t, alice.Mailbox().Block(t.Context(), bob.Peer().UUAID))
		reply, err := alice.Ask(within(t, time.Second), bob.Peer(), nil)
		require.NoError(t, err)
		require.Empty(t, reasons(t, alice))

		deliver(t, net.Carrier, bob.Identity(), alice.Peer(), "reply", fmt.Sprintf(`{"inReplyTo":%q}`, reply.InReplyTo))
		deliver(t, net.Carrier, bob.Identity(), alice.Peer(), "ack", `{"inReplyTo":"env-made-up"}`)
		require.Equal(t, []string{"blocked", "blocked"}, reasons(t, alice))
	})
}

func TestAPeerWhomWeWroteToGetsOnlyWhatIsOwedPastThePolicy(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, eve := net.Agent(), testkit.Identity(t, "eve")
		got := record(alice, mailbox.AnyKind)
		require.NoError(t, alice.Mailbox().SetPolicy(t.Context(), mailbox.PolicyAllowlist))
		message, err := alice.Send(t.Context(), eve.Peer(), nil)
		require.NoError(t, err)
		request, err := alice.Request(t.Context(), eve.Peer(), nil)
		require.NoError(t, err)

		for _, id := range []string{message, request, request} {
			deliver(t, net.Carrier, eve, alice.Peer(), "ack", fmt.Sprintf(`{"inReplyTo":%q}`, id))
			deliver(t, net.Carrier, eve, alice.Peer(), "reply", fmt.Sprintf(`{"inReplyTo":%q}`, id))
		}
		require.Len(t, got.all(), 2)
		for _, m := range got.all() {
			require.Equal(t, request, m.InReplyTo)
		}
		require.Len(t, reasons(t, alice), 4)
	})
}

func TestAnotherProcessChangesTrustAndReleases(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		dir, alice := t.TempDir(), net.Agent()
		bob, command := openHome(t, dir, net.Carrier), openHome(t, dir, net.Carrier)
		bob.Handle("request", echo)
		run(t, bob)
		require.NoError(t, command.Mailbox().SetPolicy(t.Context(), mailbox.PolicyDirectory))

		id, err := alice.Request(t.Context(), bob.Peer(), nil)
		require.NoError(t, err)
		held := only(t, command, mailbox.Quarantined)
		require.Empty(t, net.Carrier.Held(alice.Peer().UUAID), "gated mail is not acked")
		require.NoError(t, command.Release(t.Context(), held.Seq))
		_, err = alice.Await(within(t, time.Second), id)
		require.NoError(t, err)
		require.ErrorIs(t, command.Release(t.Context(), held.Seq), mailbox.ErrNoSuchMail)
		require.Zero(t, stats(t, bob).QuarantineBytes)

		require.NoError(t, command.AddressBook().Add(mailbox.Contact{Peer: alice.Peer()}))
		_, err = alice.Ask(within(t, time.Second), bob.Peer(), nil)
		require.NoError(t, err)
	})
}

func TestAdmitLetsChosenMailPassButNotTheBlocked(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, eve, bob := net.Agent(), net.Agent(), net.Agent()
		got := record(bob, "message")
		require.NoError(t, bob.Mailbox().SetPolicy(t.Context(), mailbox.PolicyAllowlist))
		require.NoError(t, bob.Mailbox().Block(t.Context(), eve.Peer().UUAID))
		bob.Admit(func(m *mailbox.Message) bool { return m.Text() == "trade" })
		send(t, alice, bob, "trade")
		send(t, alice, bob, "spam")
		send(t, eve, bob, "trade")
		require.Equal(t, []string{"trade"}, got.texts())
		require.Equal(t, []string{"not-on-allowlist", "blocked"}, reasons(t, bob))
	})
}

func TestForgeriesAreQuarantinedAndShadowNothing(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, eve, id := testkit.Identity(t, "alice"), testkit.Identity(t, "eve"), testkit.Identity(t, "bob")
		genuine := seal(t, alice, envelope.Draft{To: id.Peer(), Payload: []byte(`{"text":"real"}`)})
		rows := [][]byte{
			bytes.Replace(genuine.Bytes(), []byte(`"kind":"message"`), []byte(`"kind":"request"`), 1),
			seal(t, alice, envelope.Draft{To: eve.Peer(), ID: genuine.ID()}).Bytes(),
			seal(t, eve, envelope.Draft{To: id.Peer(), ID: genuine.ID(), Payload: fmt.Appendf(nil, `{"_from":%q,"_from":%q}`, alice, eve)}).Bytes(),
			[]byte(`17`),
			[]byte(`17`),
			genuine.Bytes(),
			genuine.Bytes(),
		}
		lying := net.Carrier.Network().Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			var page []string
			for i, row := range rows {
				page = append(page, fmt.Sprintf(`{"seq":%d,"envelope":%s}`, i+1, row))
			}
			fmt.Fprintf(w, `{"envelopes":[%s],"now":0}`, strings.Join(page, ","))
		}))
		client, err := carrier.NewClient(carrier.ClientConfig{Identity: id, Carriers: []string{lying}, HTTPClient: net.Carrier.HTTPClient()})
		require.NoError(t, err)
		bob := net.Agent(func(config *mailbox.AgentConfig) { config.Identity, config.Client = id, client })

		require.Equal(t, []string{"real"}, record(bob, mailbox.AnyKind).texts())
		require.Equal(t, []string{"bad-signature", "wrong-recipient", "from-mismatch", "not-object"}, reasons(t, bob))
		for _, entry := range entries(t, bob, mailbox.Query{State: mailbox.Quarantined}) {
			require.ErrorIs(t, bob.Release(t.Context(), entry.Seq), mailbox.ErrNotAuthentic)
			_, err := bob.Message(t.Context(), entry.Seq)
			require.ErrorIs(t, err, mailbox.ErrNotAuthentic)
		}
		require.ErrorIs(t, bob.Receive(t.Context(), rows[0]), refusal.ErrBadSignature)
		require.ErrorIs(t, bob.Receive(t.Context(), rows[1]), refusal.ErrWrongRecipient)
	})
}

func TestDelegatedMail(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		principal, key, bob := net.Agent(), testkit.Identity(t, "device"), net.Agent()
		device := net.Agent(mailboxtest.WithIdentity(key), under(delegate(t, principal.Identity(), key, time.Hour)))
		_, err := device.Ask(t.Context(), bob.Peer(), nil)
		require.ErrorIs(t, err, mailbox.ErrDelegateCannotAsk)

		device.Handle("request", echo)
		_, err = bob.Ask(within(t, time.Second), device.Peer(), nil)
		require.NoError(t, err, "a delegate answers its own mail as itself")

		send(t, device, bob, "in time", mailbox.WithKind("request"))
		synctest.Wait()
		require.NoError(t, bob.Close())
		send(t, device, bob, "in transit", mailbox.WithKind("request"))
		pass(2 * time.Hour)
		_, err = device.Send(t.Context(), bob.Peer(), nil)
		require.Equal(t, "delegation-invalid:expired", refusal.Code(err))

		bob = net.Restart(bob)
		got := record(bob, "request")
		require.Equal(t, []string{"in time"}, got.texts())
		require.Equal(t, principal.Peer(), got.all()[0].From)
		env, err := got.all()[0].Envelope()
		require.NoError(t, err, "stored mail outlives its delegation")
		require.Equal(t, key.Peer(), env.Delegation().Delegate())

		lapsed := only(t, bob, mailbox.Quarantined)
		require.Equal(t, "delegation-invalid:expired", lapsed.Reason)
		require.Equal(t, principal.Peer().UUAID, lapsed.Peer)
		require.NoError(t, bob.Release(t.Context(), lapsed.Seq))
		require.Equal(t, []string{"in time", "in transit"}, got.texts())
		require.Len(t, entries(t, principal, mailbox.Query{Kind: "ack"}), 2, "answers go to the principal")

		require.NoError(t, bob.Mailbox().Exec("DELETE FROM cursors"))
		require.Empty(t, record(net.Restart(bob), "request").all(), "reading it all again changes nothing")
		require.Empty(t, reasons(t, bob))
	})
}

func TestQuarantineIsBoundedForStrangersOnly(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		// Each of these messages counts about 32,000 bytes.
		bob := net.Agent(mailboxtest.WithOptions(mailbox.Options{QuarantinePerKey: 70_000, QuarantineTotal: 100_000}))
		eve, mallory, friend, text := net.Agent(), net.Agent(), net.Agent(), strings.Repeat("x", 10_000)
		require.NoError(t, bob.Mailbox().SetPolicy(t.Context(), mailbox.PolicyAllowlist))
		require.NoError(t, bob.AddressBook().Add(mailbox.Contact{Peer: friend.Peer()}))
		counts := func(sender *mailbox.Agent, messages int) [2]int {
			for range messages {
				send(t, sender, bob, text)
			}
			return [2]int{stats(t, bob).Quarantined, int(stats(t, bob).Dropped)}
		}
		require.Equal(t, [2]int{2, 1}, counts(eve, 3))
		require.Equal(t, [2]int{3, 2}, counts(mallory, 2))
		require.NoError(t, bob.Mailbox().Dismiss(t.Context(), 1))
		require.Equal(t, [2]int{3, 2}, counts(eve, 1))
		require.Equal(t, [2]int{6, 2}, counts(friend, 3))
	})
}
