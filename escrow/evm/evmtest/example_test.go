package evmtest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm/evmtest"
	"github.com/pillar-go/pillar/escrow/railtest"
	"github.com/pillar-go/pillar/internal/testkit"
)

func ExampleNew() {
	t, done := testkit.StandIn() // A test passes its own *testing.T.
	defer done()
	chain := evmtest.New(t)
	alice, bob, amount := chain.Account(), chain.Account(), escrow.NewAmount(100)
	railtest.Pay(t, chain.Rail(chain.Config(alice)), escrow.Order{To: bob.Address, Asset: chain.Token, Amount: amount})
	if got := chain.Balance(bob.Address, chain.Token); got != evmtest.Funds.Add(amount) {
		t.Fatalf("bob has %s", got)
	}
}

// An example with an output could not be skipped where there is no node.
func TestTheExampleRuns(t *testing.T) {
	evmtest.New(t)
	require.NotPanics(t, ExampleNew)
}
