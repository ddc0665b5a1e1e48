package evm_test

import (
	"errors"
	"math/big"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm"
	"github.com/pillar-go/pillar/escrow/evm/evmtest"
	"github.com/pillar-go/pillar/escrow/railtest"
	"github.com/pillar-go/pillar/internal/testkit"
)

const (
	alwaysReverts = "0x5f5ffd"
	// burnsGas counts down from 10,000.
	burnsGas = "0x6127105b600190038060035700"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func order(to, asset string, amount uint64) escrow.Order {
	return escrow.Order{To: to, Asset: asset, Amount: escrow.NewAmount(amount)}
}

func network(chain *evmtest.Chain, asset string) railtest.Network {
	unpayable := chain.Account().Address
	chain.SetFault(unpayable, evmtest.Revert)
	chain.Call(nil, "anvil_setCode", unpayable, alwaysReverts)
	return railtest.Network{
		Asset: asset, Unpayable: unpayable,
		Balance: func(handle string) escrow.Amount { return chain.Balance(handle, asset) },
		Account: func() func() escrow.Rail {
			cfg := chain.Config(chain.Account())
			return func() escrow.Rail { return chain.Rail(cfg) }
		},
	}
}

func TestSuiteInCoin(t *testing.T) {
	railtest.Run(t, func(t *testing.T) railtest.Network { return network(evmtest.New(t), evm.Native) })
}

func TestSuiteInToken(t *testing.T) {
	railtest.Run(t, func(t *testing.T) railtest.Network {
		chain := evmtest.New(t)
		return network(chain, chain.Token)
	})
}

// manual is two accounts on the node that mines only when told to. Tests that use
// it must not run in parallel.
type manual struct {
	*evmtest.Chain
	t          *testing.T
	alice, bob evmtest.Account
}

func newManual(t *testing.T) manual {
	chain := evmtest.At(t, testkit.Env(t, "PILLAR_TEST_ANVIL_MANUAL", "run `source .ci/anvil.sh`"))
	return manual{Chain: chain, t: t, alice: chain.Account(), bob: chain.Account()}
}

func (m manual) send(rail *evm.Rail, asset string) escrow.Ticket {
	ticket := must(rail.Prepare(m.t.Context(), order(m.bob.Address, asset, 100), nil))
	require.NoError(m.t, rail.Send(m.t.Context(), ticket))
	return ticket
}

func (m manual) progress(rail *evm.Rail, ticket escrow.Ticket) escrow.Progress {
	return must(rail.Resolve(m.t.Context(), ticket)).Progress
}

func TestNothingCountsBeforeItsConfirmations(t *testing.T) {
	m := newManual(t)
	m.Allowlist.Chains[0].Confirmations = 3
	alice, bob := m.Rail(m.Config(m.alice)), m.Rail(m.Config(m.bob))
	start := must(bob.Head(t.Context()))
	ticket := m.send(alice, m.Token)

	for range 3 {
		assert.Equal(t, escrow.InFlight, m.progress(alice, ticket))
		seen, next, err := bob.Scan(t.Context(), start)
		require.NoError(t, err)
		assert.Empty(t, seen)
		assert.Equal(t, start, next)
		m.Mine()
	}
	paid := must(alice.Resolve(t.Context(), ticket)).Transfer
	seen, _, err := bob.Scan(t.Context(), start)
	require.NoError(t, err)
	assert.Equal(t, []escrow.Transfer{paid}, seen)

	m.Allowlist.Chains[0].Confirmations = 4
	assert.Equal(t, escrow.Undecided, escrow.CheckTransfer(t.Context(), m.Rail(m.Config(m.bob)), paid.ID, paid.Movement).Finding)
}

func TestAPaymentUndoneByAReorganisationIsSentAgain(t *testing.T) {
	m := newManual(t)
	m.Allowlist.Chains[0].Confirmations = 2
	alice := m.Rail(m.Config(m.alice))
	var snapshot string
	m.Call(&snapshot, "evm_snapshot")
	ticket := m.send(alice, evm.Native)
	m.Mine()
	m.Call(nil, "evm_revert", snapshot)

	require.Equal(t, escrow.Unsent, m.progress(alice, ticket))
	require.NoError(t, alice.Send(t.Context(), ticket))
	m.Mine()
	m.Mine()
	assert.Equal(t, escrow.Done, m.progress(alice, ticket))
	assert.Equal(t, evmtest.Funds.Add(escrow.NewAmount(100)), m.Balance(m.bob.Address, evm.Native))
}

func TestATransferThatIsMinedAgainKeepsItsID(t *testing.T) {
	m := newManual(t)
	alice, carol := m.Rail(m.Config(m.alice)), m.Rail(m.Config(m.Account()))
	ahead := must(carol.Prepare(t.Context(), order(m.bob.Address, m.Token, 1), nil))
	var snapshot string
	m.Call(&snapshot, "evm_snapshot")
	ticket := m.send(alice, m.Token)
	m.Mine()
	first := must(alice.Resolve(t.Context(), ticket)).Transfer
	require.NotEmpty(t, first.ID)

	m.Call(nil, "evm_revert", snapshot)
	require.NoError(t, carol.Send(t.Context(), ahead))
	require.NoError(t, alice.Send(t.Context(), ticket))
	m.Mine()
	assert.Equal(t, first.ID, must(alice.Resolve(t.Context(), ticket)).Transfer.ID)
	assert.True(t, strings.HasSuffix(must(carol.Resolve(t.Context(), ahead)).Transfer.ID, ":0"))
}

func TestAStuckPaymentIsRepricedAndPaysOnce(t *testing.T) {
	for _, winner := range []string{"original", "replacement"} {
		t.Run(winner, func(t *testing.T) {
			m := newManual(t)
			cfg := m.Config(m.alice)
			cfg.RepriceAfter = time.Nanosecond
			alice := m.Rail(cfg)
			replacement := must(alice.Resolve(t.Context(), m.send(alice, m.Token))).Replacement
			require.NotNil(t, replacement)

			if winner == "replacement" {
				require.NoError(t, alice.Send(t.Context(), *replacement))
			}
			m.Mine()
			assert.Error(t, alice.Send(t.Context(), *replacement), "the nonce is spent")
			m.Mine()
			assert.Equal(t, escrow.Done, m.progress(alice, *replacement))
			assert.Equal(t, evmtest.Funds.Add(escrow.NewAmount(100)), m.Balance(m.bob.Address, m.Token))
		})
	}
}

// A buyer that is past the expiry replaces only what the network holds.
func TestAReplacementSaysWhetherTheNodeHasTheOriginal(t *testing.T) {
	m := newManual(t)
	cfg := m.Config(m.alice)
	cfg.RepriceAfter = time.Nanosecond
	alice := m.Rail(cfg)
	ticket := must(alice.Prepare(t.Context(), order(m.bob.Address, evm.Native, 100), nil))
	ticket.Data = regexp.MustCompile(`"cap":\d+`).ReplaceAll(ticket.Data, []byte(`"cap":1`)) // As if prices had risen.
	for _, want := range []escrow.Progress{escrow.Unsent, escrow.InFlight} {
		outcome := must(alice.Resolve(t.Context(), ticket))
		assert.Equal(t, want, outcome.Progress)
		assert.NotNil(t, outcome.Replacement)
		if want == escrow.Unsent {
			require.NoError(t, alice.Send(t.Context(), ticket))
		}
	}
	m.Mine()
}

func TestAnUnminedTransactionWithNoTicketIsPending(t *testing.T) {
	m := newManual(t)
	alice := m.Rail(m.Config(m.alice))
	pending := func(open ...escrow.Ticket) bool { return must(alice.Pending(t.Context(), open)) }
	assert.False(t, pending())
	first, second := m.send(alice, evm.Native), m.send(alice, m.Token)
	assert.Equal(t, []bool{true, true, true, false}, []bool{pending(), pending(first), pending(second), pending(second, first)})
	m.Mine()
	assert.False(t, pending())
}

func TestRepricingStopsAtTheLimit(t *testing.T) {
	m := newManual(t)
	cfg := m.Config(m.alice)
	cfg.RepriceAfter, cfg.MaxGasPrice = time.Nanosecond, 5e9
	alice := m.Rail(cfg)
	outcome := must(alice.Resolve(t.Context(), m.send(alice, evm.Native)))
	for outcome.Replacement != nil {
		require.NoError(t, alice.Send(t.Context(), *outcome.Replacement))
		outcome = must(alice.Resolve(t.Context(), *outcome.Replacement))
	}
	assert.Equal(t, escrow.InFlight, outcome.Progress)
	assert.Contains(t, outcome.Reason, "limit of 5000000000 wei")
	m.Mine()
}

func TestTheTransactionThatSpentTheNonceDecides(t *testing.T) {
	wei := func(n int64) *hexutil.Big { return (*hexutil.Big)(big.NewInt(n)) }
	for name, c := range map[string]struct {
		spend func(manual) evmtest.Transaction
		want  escrow.Progress
	}{
		"it cancels":        {func(m manual) evmtest.Transaction { return evmtest.Transaction{To: m.alice.Address} }, escrow.Failed},
		"it pays the same":  {func(m manual) evmtest.Transaction { return evmtest.Transaction{To: m.bob.Address, Value: wei(100)} }, escrow.Done},
		"it pays otherwise": {func(m manual) evmtest.Transaction { return evmtest.Transaction{To: m.bob.Address, Value: wei(99)} }, escrow.Unknown},
		"it runs code": {func(m manual) evmtest.Transaction {
			contract := m.Account().Address
			m.Call(nil, "anvil_setCode", contract, "0x00")
			return evmtest.Transaction{To: contract, Value: wei(100)}
		}, escrow.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			m := newManual(t)
			m.Allowlist.Chains[0].Confirmations = 2
			alice, other := m.Rail(m.Config(m.alice)), c.spend(m)
			ticket := must(alice.Prepare(t.Context(), order(m.bob.Address, evm.Native, 100), nil))
			other.From = m.alice.Address
			m.Transact(other)

			assert.Equal(t, escrow.InFlight, m.progress(alice, ticket), "the other transaction is not final")
			m.Mine()
			assert.Equal(t, c.want, m.progress(alice, ticket))
		})
	}
}

func TestATokenIsJudgedByItsLog(t *testing.T) {
	for fault, want := range map[evmtest.Fault]escrow.Progress{
		evmtest.Revert: escrow.Failed, evmtest.ReturnFalse: escrow.Failed, evmtest.Skim: escrow.Unknown,
	} {
		chain := evmtest.New(t)
		alice, bob := chain.Rail(chain.Config(chain.Account())), chain.Rail(chain.Config(chain.Account()))
		start := must(bob.Head(t.Context()))
		ticket := must(alice.Prepare(t.Context(), order(bob.Handle(), chain.Token, 100), nil))
		chain.SetFault(bob.Handle(), fault)
		require.NoError(t, alice.Send(t.Context(), ticket))
		assert.Equal(t, want, railtest.Await(t, alice, ticket).Progress, "fault %d", fault)

		var arrived escrow.Amount
		for last := must(bob.Head(t.Context())); start < last; {
			seen, next, err := bob.Scan(t.Context(), start)
			require.NoError(t, err)
			for _, transfer := range seen {
				arrived = arrived.Add(transfer.Amount)
			}
			start = next
		}
		assert.Equal(t, chain.Balance(bob.Handle(), chain.Token).Sub(evmtest.Funds), arrived, "fault %d", fault)
	}
}

func TestATokenOffTheAllowlistIsNotMoney(t *testing.T) {
	chain, lookalike := evmtest.New(t), evmtest.New(t)
	bob, mallory := chain.Rail(chain.Config(chain.Account())), lookalike.Rail(lookalike.Config(lookalike.Account()))
	paid := railtest.Pay(t, mallory, order(bob.Handle(), lookalike.Token, 100))

	seen, _, err := bob.Scan(t.Context(), paid.Position-1)
	require.NoError(t, err)
	assert.Empty(t, seen)
	hash, _, _ := strings.Cut(paid.ID, ":")
	want := paid.Movement
	assert.Equal(t, escrow.Matches, escrow.CheckTransfer(t.Context(), mallory, hash, want).Finding)
	assert.Equal(t, escrow.Unknowable, escrow.CheckTransfer(t.Context(), bob, hash, want).Finding)
	want.Asset = "TEST"
	assert.Equal(t, escrow.Differs, escrow.CheckTransfer(t.Context(), bob, hash, want).Finding)
	want.Asset = "ETH"
	assert.Equal(t, escrow.Unknowable, escrow.CheckTransfer(t.Context(), bob, hash, want).Finding, "a contract may have moved coin")
	assert.Equal(t, escrow.Undecided, escrow.CheckTransfer(t.Context(), bob, "0x"+strings.Repeat("1", 64), want).Finding)
}

func TestPrepareRefusesWhatWouldWasteMoney(t *testing.T) {
	chain := evmtest.New(t)
	alice, greedy := chain.Rail(chain.Config(chain.Account())), chain.Account().Address
	chain.Call(nil, "anvil_setCode", greedy, burnsGas)

	_, err := alice.Prepare(t.Context(), order(greedy, evm.Native, 1), nil)
	assert.ErrorIs(t, err, escrow.ErrRejected)
	assert.ErrorContains(t, err, "the limit is 200000")
	_, err = alice.Prepare(t.Context(), order(chain.Token, chain.Token, 1), nil)
	assert.ErrorIs(t, err, escrow.ErrRejected)
	_, err = alice.Fee(evm.Native, escrow.AmountOf(new(big.Int).Lsh(big.NewInt(1), 256)))
	assert.ErrorIs(t, err, escrow.ErrBadAmount)

	chain.Call(nil, "anvil_setBalance", alice.Handle(), "0x1")
	_, err = alice.Prepare(t.Context(), order(greedy, chain.Token, 1), nil)
	assert.ErrorContains(t, err, "add coin")
	assert.NotErrorIs(t, err, escrow.ErrRejected, "a lack of gas is the operator's to mend")
}

func TestTheChainIDIsChecked(t *testing.T) {
	chain := evmtest.New(t)
	cfg := chain.Config(chain.Account())
	cfg.ChainID = 8453
	_, err := evm.New(cfg)
	require.ErrorIs(t, err, evm.ErrChainNotAllowed)

	cfg.Allowlist.Chains[0].ID = 8453
	rail := chain.Rail(cfg)
	_, _, err = rail.Scan(t.Context(), 0)
	assert.ErrorIs(t, err, evm.ErrWrongChain)
	_, err = rail.Prepare(t.Context(), order(chain.Account().Address, evm.Native, 1), nil)
	assert.ErrorIs(t, err, evm.ErrWrongChain)
}

func TestTheKeyIsAskedForAtEachSignature(t *testing.T) {
	chain := evmtest.New(t)
	alice, bob := chain.Account(), chain.Account()
	key, keyErr := " 0X"+strings.ToUpper(alice.Key)+"\r\n", error(nil)
	cfg := chain.Config(alice)
	cfg.Key = func() (string, error) { return key, keyErr }
	rail := chain.Rail(cfg)
	prepare := func() error {
		_, err := rail.Prepare(t.Context(), order(bob.Address, evm.Native, 1), nil)
		return err
	}
	require.NoError(t, prepare())

	keyErr = errors.New("the vault is sealed")
	assert.ErrorIs(t, prepare(), keyErr)
	key, keyErr = bob.Key, nil
	assert.ErrorIs(t, prepare(), evm.ErrBadKey)
	key = alice.Key[:63] + "z"
	assert.EqualError(t, prepare(), evm.ErrBadKey.Error(), "nothing of the key is repeated")
}
