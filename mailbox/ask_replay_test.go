package mailbox_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
)

func TestAskingAgainFindsTheReplyToAReplayedRequest(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		alice, bob := openHome(t, t.TempDir(), net.Carrier), net.Agent()
		broken := true
		bob.Handle("request", func(ctx context.Context, m *mailbox.Message) error {
			if broken {
				return mailbox.Permanent(errors.New("broken"))
			}
			return echo(ctx, m)
		})
		ask := func() (*mailbox.Message, error) {
			return alice.Ask(t.Context(), bob.Peer(), mailbox.Text("hello"), mailbox.WithKey("once"))
		}
		for range 2 {
			_, err := ask()
			require.ErrorAs(t, err, new(*mailbox.ReplyError))
		}

		pass(time.Hour)
		broken = false
		require.NoError(t, bob.Mailbox().Replay(t.Context(), only(t, bob, mailbox.DeadLetter).Seq))
		pass(time.Hour)
		net.Carrier.Intercept(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(time.Second) // So that the stored failure is found first.
				next.ServeHTTP(w, r)
			})
		})
		reply, err := ask()
		require.NoError(t, err)
		require.Equal(t, "hello", reply.Text())
		pass(time.Minute)
	})
}
