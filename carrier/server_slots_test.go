package carrier_test

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
)

func TestOneDelegateHasOnlyItsShareOfThePolls(t *testing.T) {
	for wantOpen, limits := range map[int64]carrier.Limits{16: carrier.PublicLimits(), 48: carrier.FleetLimits()} {
		bubble(t, func(t *testing.T, relay, bob *keychain.Identity) {
			c := public(t, limits)
			for range 2 { // The share comes back when the polls end.
				ctx, hangUp := context.WithCancel(t.Context())
				var polls sync.WaitGroup
				poll := func(reader *keychain.Identity, token *delegation.Delegation) {
					query := carrier.Query{Wait: time.Minute, Delegation: token}
					polls.Go(func() { _, _ = c.Client(reader).Fetch(ctx, c.URL, query) })
					synctest.Wait()
				}
				for i := range 48 {
					draft := delegation.Draft{Delegate: relay.Peer(), Kinds: []string{delegation.KindInbox}}
					token, err := delegation.Issue(testkit.Identity(t, strconv.Itoa(i)), draft)
					require.NoError(t, err)
					poll(relay, token)
				}
				assert.Equal(t, wantOpen, c.Stats().OpenPolls)
				poll(bob, nil)
				assert.Equal(t, wantOpen+1, c.Stats().OpenPolls)
				hangUp()
				polls.Wait()
				synctest.Wait()
			}
		})
	}
}
