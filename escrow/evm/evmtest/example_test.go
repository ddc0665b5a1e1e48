package evmtest_test

import (
	"testing"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm/evmtest"
	"github.com/pillar-go/pillar/escrow/railtest"
)

func TestATokenPayment(t *testing.T) {
	chain := evmtest.New(t)
	alice, bob, amount := chain.Account(), chain.Account(), escrow.NewAmount(100)
	railtest.Pay(t, chain.Rail(chain.Config(alice)), escrow.Order{To: bob.Address, Asset: chain.Token, Amount: amount})
	if got := chain.Balance(bob.Address, chain.Token); got != evmtest.Funds.Add(amount) {
		t.Errorf("bob has %s", got)
	}
}

// A chain needs a test and a node, so the example shows a test function.
func ExampleNew() {
	_ = func(t *testing.T) {
		chain := evmtest.New(t)
		alice, bob := chain.Account(), chain.Account()
		railtest.Pay(t, chain.Rail(chain.Config(alice)), escrow.Order{To: bob.Address, Asset: chain.Token, Amount: escrow.NewAmount(100)})
		t.Log(chain.Balance(bob.Address, chain.Token))
	}
}
