package carriertest_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

func Example() {
	t := new(testing.T) // A test passes its own.
	c := carriertest.New(t)
	defer c.Stop()
	alice, _ := keychain.Generate()
	env, _ := envelope.Seal(alice, envelope.Draft{To: alice.Peer(), Kind: "note"})

	c.Refuse(refusal.ErrCarrierFull)
	_, err := c.Client(alice).Deliver(context.Background(), env)
	fmt.Println(refusal.Code(err))

	c.Refuse(nil)
	_, err = c.Client(alice).Deliver(context.Background(), env)
	fmt.Println(err, c.Held(alice.UUAID())[0].Kind())
	// Output:
	// carrier-full
	// <nil> note
}

func TestFaultsAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, alice := carriertest.New(t), testkit.Identity(t, "alice")
		deliver := func() string {
			env, err := envelope.Seal(alice, envelope.Draft{To: alice.Peer()})
			require.NoError(t, err)
			_, err = c.Client(alice).Deliver(t.Context(), env)
			return refusal.Code(err)
		}
		for range 400 {
			require.Empty(t, deliver(), "budgets are off")
		}
		c.Stop()
		assert.Equal(t, "carrier-unreachable", deliver())
		c.Start()
		assert.Len(t, c.Held(alice.UUAID()), 400)
		c.Wipe()
		assert.Empty(t, deliver())
		assert.Len(t, c.Held(alice.UUAID()), 1)

		c.Refuse(refusal.ErrDelegationInvalid.WithDetail("expired"))
		assert.Equal(t, "delegation-invalid:expired", deliver())
		_, err := c.Client(alice).Fetch(t.Context(), c.URL, carrier.Query{})
		assert.ErrorIs(t, err, refusal.ErrDelegationInvalid)

		time.Sleep(14*24*time.Hour + time.Hour)
		assert.Empty(t, c.Held(alice.UUAID()))
	})
}

func TestNetworkReachesOnlyItsOwn(t *testing.T) {
	own := carriertest.NewNetwork(t)
	url := own.Serve(http.NotFoundHandler())
	response, err := own.HTTPClient().Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusNotFound, response.StatusCode)

	_, err = carriertest.New(t).HTTPClient().Get(url) //nolint:bodyclose // There is no response.
	assert.ErrorContains(t, err, "not on this test network")
}
