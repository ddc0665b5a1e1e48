// Package railtest is the suite that every [escrow.Rail] passes.
package railtest

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
)

const pollInterval = 5 * time.Millisecond

// Network is a payment network under test, on which transfers become final by
// themselves.
type Network struct {
	Asset string
	// Account makes an account that holds at least a million units. The function
	// that it returns builds a new rail for it each time, as a restart would.
	Account func() (open func() escrow.Rail)
	// Balance returns what a handle holds of the asset.
	Balance func(handle string) escrow.Amount
	// Unpayable is a well-formed handle that no transfer can reach.
	Unpayable string
}

// Run runs the suite, with a network from setUp for each test.
func Run(t *testing.T, setUp func(*testing.T) Network) {
	for name, test := range map[string]func(*testing.T, Network){
		"a payment is seen by both sides":     testPayment,
		"a ticket pays once across restarts":  testRestart,
		"open tickets do not collide":         testMany,
		"an impossible payment moves nothing": testRejected,
		"the check tells transfers apart":     testCheck,
		"a handle is proved for one trade":    testProof,
		"bad names are refused":               testNames,
	} {
		t.Run(name, func(t *testing.T) { test(t, setUp(t)) })
	}
}

// Pay makes a payment and waits until it is final.
func Pay(tb testing.TB, rail escrow.Rail, order escrow.Order) escrow.Transfer {
	tb.Helper()
	ticket, err := rail.Prepare(tb.Context(), order, nil)
	require.NoError(tb, err)
	require.NoError(tb, rail.Send(tb.Context(), ticket))
	outcome := Await(tb, rail, ticket)
	require.Equal(tb, escrow.Done, outcome.Progress, outcome.Reason)
	return outcome.Transfer
}

// Await waits until a ticket that was sent is done, failed or unknown.
func Await(tb testing.TB, rail escrow.Rail, ticket escrow.Ticket) escrow.Outcome {
	tb.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(pollInterval) {
		outcome, err := rail.Resolve(tb.Context(), ticket)
		require.NoError(tb, err)
		// A node can lose sight of a transaction while it mines it.
		if outcome.Progress != escrow.InFlight && outcome.Progress != escrow.Unsent {
			return outcome
		}
		require.True(tb, time.Now().Before(deadline), "the ticket never ended")
	}
}

func (n Network) order(to string, amount uint64) escrow.Order {
	return escrow.Order{To: to, Asset: n.Asset, Amount: escrow.NewAmount(amount), Memo: fmt.Sprint("order of ", amount)}
}

func head(t *testing.T, rail escrow.Rail) uint64 {
	position, err := rail.Head(t.Context())
	require.NoError(t, err)
	return position
}

// scan returns all that has come in or gone out after a position.
func scan(t *testing.T, rail escrow.Rail, after uint64) (all []escrow.Transfer) {
	for last := head(t, rail); after < last; {
		transfers, next, err := rail.Scan(t.Context(), after)
		require.NoError(t, err)
		all, after = append(all, transfers...), next
	}
	return all
}

func testPayment(t *testing.T, n Network) {
	alice, bob := n.Account()(), n.Account()()
	before, start := n.Balance(bob.Handle()), head(t, bob)

	first := Pay(t, alice, n.order(bob.Handle(), 700))
	between := head(t, bob)
	back := Pay(t, bob, n.order(alice.Handle(), 1))
	afterSending := n.Balance(bob.Handle())
	second := Pay(t, alice, n.order(bob.Handle(), 300))

	assert.Equal(t, n.order(bob.Handle(), 700).SentBy(alice.Handle()), first.Movement)
	assert.False(t, first.Time.IsZero())
	assert.Equal(t, []escrow.Transfer{first, back, second}, scan(t, bob, start))
	assert.Equal(t, []escrow.Transfer{back, second}, scan(t, bob, between))
	assert.NotEqual(t, before, afterSending)
	assert.Equal(t, afterSending.Add(second.Amount), n.Balance(bob.Handle()))
}

func testRestart(t *testing.T, n Network) {
	alice, bob := n.Account(), n.Account()()
	before, start := n.Balance(bob.Handle()), head(t, bob)
	_, err := alice().Prepare(t.Context(), n.order(bob.Handle(), 9), nil) // Lost before it was journalled.
	require.NoError(t, err)
	prepared, err := alice().Prepare(t.Context(), n.order(bob.Handle(), 500), nil)
	require.NoError(t, err)
	journalled, err := json.Marshal(prepared)
	require.NoError(t, err)
	var ticket escrow.Ticket
	require.NoError(t, json.Unmarshal(journalled, &ticket))

	outcome, err := alice().Resolve(t.Context(), ticket)
	require.NoError(t, err)
	require.Equal(t, escrow.Unsent, outcome.Progress)
	require.Equal(t, before, n.Balance(bob.Handle()), "only Send moves money")

	require.NoError(t, alice().Send(t.Context(), ticket))
	outcome = Await(t, alice(), ticket)
	require.Equal(t, escrow.Done, outcome.Progress)
	assert.Equal(t, outcome, Await(t, alice(), ticket))
	assert.Equal(t, []escrow.Transfer{outcome.Transfer}, scan(t, bob, start))
	assert.Equal(t, before.Add(escrow.NewAmount(500)), n.Balance(bob.Handle()))
}

// testMany prepares as many equal payments as the rail allows before it sends any.
func testMany(t *testing.T, n Network) {
	const count = 6
	alice, bob := n.Account()(), n.Account()()
	before := n.Balance(bob.Handle())
	paid := map[string]bool{}
	var open []escrow.Ticket
	drain := func() {
		for _, ticket := range open {
			require.NoError(t, alice.Send(t.Context(), ticket))
		}
		pending, err := alice.Pending(t.Context(), open)
		require.NoError(t, err)
		require.False(t, pending, "the open tickets explain all that was sent")
		for _, ticket := range open {
			outcome := Await(t, alice, ticket)
			require.Equal(t, escrow.Done, outcome.Progress, outcome.Reason)
			paid[outcome.Transfer.ID] = true
		}
		open = nil
	}
	for i := range count {
		order := n.order(bob.Handle(), 100)
		order.Memo = fmt.Sprint("payment ", i)
		ticket, err := alice.Prepare(t.Context(), order, open)
		if errors.Is(err, escrow.ErrRailBusy) {
			drain()
			ticket, err = alice.Prepare(t.Context(), order, nil)
		}
		require.NoError(t, err)
		open = append(open, ticket)
	}
	drain()
	assert.Len(t, paid, count)
	assert.Equal(t, before.Add(escrow.NewAmount(100*count)), n.Balance(bob.Handle()))
}

func testRejected(t *testing.T, n Network) {
	alice, bob := n.Account()(), n.Account()()
	before := n.Balance(alice.Handle())
	ticket, err := alice.Prepare(t.Context(), n.order(n.Unpayable, 100), nil)
	if err == nil {
		err = alice.Send(t.Context(), ticket)
	}
	require.ErrorIs(t, err, escrow.ErrRejected)
	assert.Equal(t, before, n.Balance(alice.Handle()))
	Pay(t, alice, n.order(bob.Handle(), 100))
}

func testCheck(t *testing.T, n Network) {
	alice, bob, carol := n.Account()(), n.Account()(), n.Account()()
	paid := Pay(t, alice, n.order(bob.Handle(), 100))
	assert.Equal(t, escrow.Check{Finding: escrow.Matches, Transfer: paid}, escrow.CheckTransfer(t.Context(), bob, paid.ID, paid.Movement))

	find := func(id string, change func(*escrow.Movement)) escrow.Finding {
		want := paid.Movement
		change(&want)
		return escrow.CheckTransfer(t.Context(), bob, id, want).Finding
	}
	assert.Equal(t, escrow.Matches, find(paid.ID, func(m *escrow.Movement) { m.To = " " + m.To + "\n" }))
	assert.Equal(t, escrow.Differs, find(paid.ID, func(m *escrow.Movement) { m.Amount = escrow.NewAmount(99) }))
	assert.Equal(t, escrow.Differs, find(paid.ID, func(m *escrow.Movement) { m.From = carol.Handle() }))
	assert.Equal(t, escrow.Differs, find(paid.ID, func(m *escrow.Movement) { m.From, m.To = m.To, m.From }))
	assert.Equal(t, escrow.Differs, find(paid.ID, func(m *escrow.Movement) { m.From = "no such handle!" }))
	assert.Equal(t, escrow.Differs, find("no such id", func(*escrow.Movement) {}))
	assert.Equal(t, escrow.Unknowable, find(paid.ID, func(m *escrow.Movement) { m.Asset = "no-such-asset" }))
}

func testProof(t *testing.T, n Network) {
	alice, bob := n.Account()(), n.Account()()
	trade := escrow.HashOf([]byte("a trade"))
	if alice.Prover() == nil {
		order := n.order(bob.Handle(), 1)
		order.Memo = trade.String()
		assert.Equal(t, order.Memo, Pay(t, alice, order).Memo)
		return
	}
	proof, err := alice.Prover().Prove(t.Context(), trade)
	require.NoError(t, err)
	verify := bob.Prover().Verify
	assert.NoError(t, verify(alice.Handle(), trade, proof))
	assert.ErrorIs(t, verify(bob.Handle(), trade, proof), escrow.ErrBadProof)
	assert.ErrorIs(t, verify(alice.Handle(), escrow.HashOf([]byte("another")), proof), escrow.ErrBadProof)
	assert.ErrorIs(t, verify(alice.Handle(), trade, ""), escrow.ErrBadProof)
}

func testNames(t *testing.T, n Network) {
	rail := n.Account()()
	handle, err := rail.ParseHandle(rail.Handle())
	require.NoError(t, err)
	assert.Equal(t, rail.Handle(), handle)
	for _, bad := range []string{"", "two words", "line\nbreak"} {
		_, err := rail.ParseHandle(bad)
		assert.ErrorIs(t, err, escrow.ErrBadHandle, "%q", bad)
	}
	_, err = rail.ParseAsset("no-such-asset")
	assert.ErrorIs(t, err, escrow.ErrBadAsset)
	_, err = rail.Fee("no-such-asset", escrow.NewAmount(1))
	assert.ErrorIs(t, err, escrow.ErrBadAsset)
}
