package carrier_test

import (
	"context"
	"net/http"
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

func TestNetworksGetEvenPartsOfAFullCarriersPolls(t *testing.T) {
	bubble(t, func(t *testing.T, _, _ *keychain.Identity) {
		c := public(t, carrier.Limits{})
		var mu sync.Mutex
		var polls sync.WaitGroup
		waiting := map[string]int{}
		note := func(address string, change int) {
			mu.Lock()
			defer mu.Unlock()
			waiting[address] += change
		}
		open := func(address string, count int) {
			for i := range count {
				reader := testkit.Identity(t, address+strconv.Itoa(i))
				headers := append(auth(reader, reader.UUAID(), time.Now()), from, address)
				note(address, 1)
				polls.Go(func() {
					start := time.Now()
					got := call(t, c.HTTPClient(), http.MethodGet, c.URL+"/v1/inbox/"+reader.UUAID().String()+"?wait=25", nil, headers...)
					assert.Equal(t, map[time.Duration]string{0: "503 busy", 25 * time.Second: "200"}[time.Since(start)], got.verdict())
					note(address, -1)
				})
				synctest.Wait()
			}
		}
		open("10.0.0.1", 60)
		assert.Equal(t, map[string]int{"10.0.0.1": 48}, waiting, "what no one else needs is not kept back")
		open("10.0.0.2", 2)
		assert.Equal(t, map[string]int{"10.0.0.1": 46, "10.0.0.2": 2}, waiting)
		open("10.0.0.3", 60)
		open("10.0.0.1", 60)
		assert.Equal(t, map[string]int{"10.0.0.1": 23, "10.0.0.2": 2, "10.0.0.3": 23}, waiting)
		assert.EqualValues(t, 48, c.Stats().OpenPolls)
		polls.Wait()
		assert.Zero(t, c.Stats().OpenPolls)
	})
}
