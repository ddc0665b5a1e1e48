package mailbox_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
)

func TestSendsDuringABlipDoNotLengthenThePause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := mailboxtest.New(t)
		alice, bob := network.Agent(), network.Agent()
		network.Carrier.Stop()
		for i := range 20 {
			_, err := alice.Send(t.Context(), bob.Peer(), i)
			require.ErrorIs(t, err, mailbox.ErrQueued)
		}
		network.Carrier.Start()

		time.Sleep(5 * time.Second)
		status, err := alice.Mailbox().Status(t.Context())
		require.NoError(t, err)
		require.Zero(t, status.Outbox)
	})
}
