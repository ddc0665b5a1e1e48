package mailbox_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
)

func TestServeGivesHandlersTheirGrace(t *testing.T) {
	onNetwork(t, func(t *testing.T, net *mailboxtest.Network) {
		dir, alice := t.TempDir(), net.Agent()
		bob := openHome(t, dir, net.Carrier)
		bob.Handle("request", func(ctx context.Context, m *mailbox.Message) error {
			var work time.Duration
			if err := m.Decode(&work); err != nil {
				return err
			}
			if err := mailbox.Pause(ctx, work); err != nil {
				return err
			}
			return m.Reply(ctx, nil)
		})
		quick, err := alice.Request(t.Context(), bob.Peer(), 5*time.Second)
		require.NoError(t, err)
		_, err = alice.Request(t.Context(), bob.Peer(), time.Hour)
		require.NoError(t, err)

		start := time.Now()
		require.NoError(t, bob.Serve(within(t, time.Second), 10*time.Second))
		require.Equal(t, 11*time.Second, time.Since(start))
		_, err = alice.Await(within(t, time.Second), quick)
		require.NoError(t, err)
		require.Zero(t, only(t, openHome(t, dir, net.Carrier), mailbox.Pending).Attempts)
	})
}
