package escrow_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm"
	"github.com/pillar-go/pillar/escrow/evm/evmtest"
	"github.com/pillar-go/pillar/escrow/zilligon"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/mailbox/mailboxtest"
)

const (
	price = 1000
	fee   = 5
	funds = 1_000_000
)

var (
	units = escrow.NewAmount
	goods = []byte("the deliverable")
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// bank is a payment network with a fee of 5.
type bank struct {
	asset string
	// open returns the rail of a new, funded account.
	open    func(name string) escrow.Rail
	balance func(handle string) escrow.Amount
	// unpayable returns a handle that no transfer reaches.
	unpayable func() string
	// exact is set if an account pays nothing but the fee for a transfer.
	exact  bool
	poll   time.Duration
	ledger *zilligon.Ledger
	chain  *evmtest.Chain
}

func ledgerBank(tb testing.TB) bank {
	skipIfShort(tb)
	ledger := must(zilligon.OpenLedger(":memory:", zilligon.Tip{Flat: units(fee)}))
	tb.Cleanup(func() { _ = ledger.Close() })
	return bank{
		asset: zilligon.Asset, exact: true, ledger: ledger, poll: 5 * time.Second,
		open: func(name string) escrow.Rail {
			require.NoError(tb, ledger.Mint(tb.Context(), name, units(funds)))
			return walletRail(must(ledger.Wallet(tb.Context(), name)), name, true)
		},
		balance:   func(handle string) escrow.Amount { return must(ledger.Balance(tb.Context(), handle)) },
		unpayable: func() string { return "nobody" },
	}
}

func walletRail(wallet zilligon.Wallet, handle string, synchronous bool) escrow.Rail {
	return must(zilligon.New(zilligon.Config{
		Wallet: wallet, Network: "test", Handle: handle, Tip: zilligon.Tip{Flat: units(fee)}, Synchronous: synchronous,
	}))
}

func chainBank(tb testing.TB, token bool) bank {
	skipIfShort(tb)
	chain, asset := evmtest.New(tb), evm.Native
	if token {
		asset = chain.Token
	}
	return bank{
		asset: asset, chain: chain, poll: 25 * time.Millisecond,
		open:    func(string) escrow.Rail { return chain.Rail(chain.Config(chain.Account())) },
		balance: func(handle string) escrow.Amount { return chain.Balance(handle, asset) },
		unpayable: func() string {
			address := chain.Account().Address
			chain.SetFault(address, evmtest.Revert)
			chain.Call(nil, "anvil_setCode", address, "0x5f5ffd")
			return address
		},
	}
}

// onEachRail runs a test on the ledger, in made-up time, and on anvil in coin and in a token.
func onEachRail(t *testing.T, test func(*testing.T, bank)) {
	onLedgerAndChain(t, test)
	t.Run("coin", func(t *testing.T) { test(t, chainBank(t, false)) })
}

// onLedgerAndChain is for a test to which a chain's assets are all the same.
func onLedgerAndChain(t *testing.T, test func(*testing.T, bank)) {
	t.Run("ledger", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, ledgerBank(t)) }) })
	t.Run("token", func(t *testing.T) { test(t, chainBank(t, true)) })
}

// onLedger runs a test in made-up time. The test starts the service.
func onLedger(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, ledgerBank(t))) })
}

// member is an agent with an account.
type member struct {
	*mailbox.Agent
	rail   escrow.Rail
	handle string
	before escrow.Amount
}

// world is a seller alice, a buyer bob and an escrow eve.
type world struct {
	bank
	tb              testing.TB
	dir             string
	net             *mailboxtest.Network
	alice, bob, eve *member

	seller  *escrow.Seller
	buyer   *escrow.Buyer
	service *escrow.Service
	// tune changes the service's settings at each start.
	tune func(*escrow.ServiceConfig)
	stop func()
}

func newWorld(tb testing.TB, b bank) *world {
	w := &world{bank: b, tb: tb, dir: tb.TempDir(), net: mailboxtest.New(tb), tune: func(*escrow.ServiceConfig) {}, stop: func() {}}
	w.alice, w.bob, w.eve = w.join("alice"), w.join("bob"), w.join("eve")
	tb.Cleanup(func() { w.stop() })
	return w
}

func (w *world) agent(name string) *mailbox.Agent {
	return w.net.Agent(func(cfg *mailbox.AgentConfig) {
		cfg.Identity, cfg.Logger = testkit.Identity(w.tb, name), slog.New(slog.DiscardHandler)
		cfg.Options = mailbox.Options{RetryDelay: w.poll, MaxAttempts: 100}
	})
}

func (w *world) join(name string) *member {
	m := &member{rail: w.open(name), Agent: w.agent(name)}
	m.handle = m.rail.Handle()
	m.before = w.balance(m.handle)
	return m
}

// gained returns by how much a member's balance has changed.
func (w *world) gained(m *member) int64 {
	now := w.balance(m.handle).Big()
	return now.Sub(now, m.before.Big()).Int64()
}

func (w *world) journal() string { return filepath.Join(w.dir, "escrow", "journal.jsonl") }

func (w *world) serviceConfig() escrow.ServiceConfig {
	cfg := escrow.ServiceConfig{Agent: w.eve.Agent, Rail: w.eve.rail, Journal: w.journal(), PollInterval: w.poll}
	w.tune(&cfg)
	return cfg
}

// serve starts the service, in place of any that runs.
func (w *world) serve() { w.serveUntil(new(tripwire)) }

func (w *world) serveUntil(wire *tripwire) {
	w.stop()
	cfg := w.serviceConfig()
	cfg.Rail = mortalRail{cfg.Rail, wire}
	service, err := escrow.OpenMortalService(w.tb.Context(), cfg, wire)
	if wire.Dead() && err != nil {
		return
	}
	require.NoError(w.tb, err)
	ran := make(chan error, 1)
	go func() { ran <- service.Run(context.Background()) }()
	w.service, w.stop = service, sync.OnceFunc(func() {
		w.eve.Agent = w.net.Restart(w.eve.Agent)
		require.NoError(w.tb, service.Close())
		if err := <-ran; !wire.Dead() {
			require.NoError(w.tb, err)
		}
	})
}

func (w *world) openSeller() {
	if w.seller != nil {
		w.alice.Agent = w.net.Restart(w.alice.Agent)
		require.NoError(w.tb, w.seller.Close())
	}
	seller := must(escrow.OpenSeller(escrow.SellerConfig{
		Agent: w.alice.Agent, Dir: filepath.Join(w.dir, "seller"), Escrow: w.eve.Peer(), Network: w.eve.rail.Network(), Handle: w.alice.handle,
	}))
	w.tb.Cleanup(func() { _ = seller.Close() })
	w.seller = seller
}

func (w *world) openBuyer() {
	if w.buyer != nil {
		w.bob.Agent = w.net.Restart(w.bob.Agent)
		require.NoError(w.tb, w.buyer.Close())
	}
	w.buyer = w.newBuyer(w.bob, "buyer")
}

func (w *world) newBuyer(m *member, folder string) *escrow.Buyer {
	buyer := must(escrow.OpenBuyer(escrow.BuyerConfig{
		Agent: m.Agent, Dir: filepath.Join(w.dir, folder), Escrow: w.eve.Peer(), Rail: m.rail,
		Sellers: []keychain.UUAID{w.alice.Peer().UUAID}, PollInterval: w.poll,
	}))
	w.tb.Cleanup(func() { _ = buyer.Close() })
	return buyer
}

// start opens all three roles.
func (w *world) start() {
	w.serve()
	w.openSeller()
	w.openBuyer()
}

func (w *world) listing() escrow.Listing {
	return escrow.Listing{
		Buyer: w.bob.Peer(), BuyerHandle: w.bob.handle, Content: goods,
		Asset: w.asset, Price: units(price), FeeAllocation: escrow.FeeSeller,
	}
}

func (w *world) want() escrow.Want {
	return escrow.Want{Seller: w.alice.Peer().UUAID, Asset: w.asset, MaxPrice: units(price + fee)}
}

// background starts work, and returns a function that waits for its result.
func background[T any](work func() (T, error)) func() (T, error) {
	result := sync.OnceValues(work)
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = result()
	}()
	return func() (T, error) {
		<-done
		return result()
	}
}

// within returns a context that ends after d. In made-up time that bounds a test
// that would otherwise poll for ever.
func (w *world) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(w.tb.Context(), d)
	w.tb.Cleanup(cancel)
	return ctx
}

func (w *world) sell(listing escrow.Listing) func() (*escrow.Receipt, error) {
	ctx, seller := w.within(time.Hour), w.seller
	return background(func() (*escrow.Receipt, error) { return seller.Sell(ctx, listing) })
}

func (w *world) buy(want escrow.Want) func() (*escrow.Purchase, error) {
	ctx, buyer := w.within(time.Hour), w.buyer
	return background(func() (*escrow.Purchase, error) { return buyer.Buy(ctx, want) })
}

// trade sells and buys one listing, and checks what both sides get.
func (w *world) trade(listing escrow.Listing) *escrow.Purchase {
	sold := w.sell(listing)
	purchase, err := w.buy(w.want())()
	require.NoError(w.tb, err)
	receipt, err := sold()
	require.NoError(w.tb, err)
	assert.Equal(w.tb, listing.Content, purchase.Content)
	assert.Equal(w.tb, receipt, purchase.Receipt)
	return purchase
}

// until waits for a condition.
func (w *world) until(condition func() bool) {
	w.tb.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !condition(); time.Sleep(w.poll) {
		require.True(w.tb, time.Now().Before(deadline), "still waiting, with %+v", w.service.Report().Deposits)
	}
}

// untilStill waits until the escrow has seen so many deposits, and has nothing
// left to send or tell.
func (w *world) untilStill(deposits int) []escrow.Deposit {
	w.tb.Helper()
	w.until(func() bool {
		seen, stats := len(w.service.Report().Deposits), w.service.Stats()
		return seen >= deposits && stats.Deposits[escrow.DepositPaying]+stats.Deposits[escrow.DepositRefunding]+stats.Untold == 0
	})
	all := w.service.Report().Deposits
	require.Len(w.tb, all, deposits)
	return all
}
