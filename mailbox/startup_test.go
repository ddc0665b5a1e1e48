package mailbox_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
)

func TestClientOfAnotherIdentityIsRefused(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		box, err := mailbox.Open(mailbox.InMemory)
		require.NoError(t, err)
		defer box.Close()
		_, err = mailbox.NewAgent(mailbox.AgentConfig{
			Identity: testkit.Identity(t, "alice"), Mailbox: box, Client: net.Carrier.Client(testkit.Identity(t, "bob")),
		})
		require.ErrorIs(t, err, mailbox.ErrIdentityMismatch)
	})
}

func TestSkippingTheBacklogKeepsNewMailFromASlowClock(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, id := testkit.Identity(t, "alice"), testkit.Identity(t, "bob")
		datedEarly := seal(t, alice, envelope.Draft{To: id.Peer(), Payload: []byte(`{"text":"new"}`)})
		pass(time.Minute)
		got := record(net.Agent(mailboxtest.WithIdentity(id), mailboxtest.WithOptions(mailbox.Options{SkipBacklog: true})), "message")
		pass(time.Second)
		_, err := net.Carrier.Client(alice).Deliver(t.Context(), datedEarly)
		require.NoError(t, err)
		require.Equal(t, []string{"new"}, got.texts())
	})
}

func TestFirstRunPrunesNothingThatItHasAHandlerFor(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		bob := openHome(t, t.TempDir(), net.Carrier, func(c *mailbox.HomeConfig) {
			c.Identity, c.Options.PruneAfter = testkit.Identity(t, "bob"), time.Minute
		})
		deliver(t, net.Carrier, testkit.Identity(t, "alice"), bob.Peer(), "message", `{"text":"read"}`)
		_, err := bob.Fetch(t.Context())
		require.NoError(t, err)
		require.NoError(t, bob.Mailbox().MarkRead(t.Context(), 1))
		pass(2 * time.Minute)

		// This decides the race between pruning and noting which kinds are handled.
		require.NoError(t, bob.Mailbox().Exec(
			"CREATE TRIGGER jam BEFORE INSERT ON facts WHEN new.name = 'handled-kinds' BEGIN SELECT RAISE(FAIL, 'jammed'); END"))
		got := record(bob, "message")
		run(t, bob)
		pass(time.Second)
		require.NoError(t, bob.Mailbox().Exec("DROP TRIGGER jam"))
		pass(time.Minute)
		require.Equal(t, []string{"read"}, got.texts())
	})
}

func TestShutdownThatIsOutOfTimeCancelsTheHandlers(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := net.Agent(), net.Agent()
		handling := make(chan context.Context)
		bob.Handle("message", func(ctx context.Context, _ *mailbox.Message) error {
			handling <- ctx
			<-ctx.Done()
			return ctx.Err()
		})
		send(t, alice, bob, "")
		ctx := <-handling
		require.ErrorIs(t, bob.Shutdown(within(t, 0)), context.DeadlineExceeded)
		pass(0)
		require.Error(t, ctx.Err())
	})
}
