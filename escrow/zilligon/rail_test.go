package zilligon_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/railtest"
	"github.com/pillar-go/pillar/escrow/zilligon"
)

var gons = escrow.NewAmount

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func openLedger(t *testing.T, path string, tip zilligon.Tip) *zilligon.Ledger {
	ledger := must(zilligon.OpenLedger(path, tip))
	t.Cleanup(func() { assert.NoError(t, ledger.Close()) })
	return ledger
}

// newLedger has alice with 1,000 Gons and bob with none, at a tip of 1.
func newLedger(t *testing.T) *zilligon.Ledger {
	ledger := openLedger(t, ":memory:", zilligon.Tip{Flat: gons(1)})
	require.NoError(t, ledger.Mint(t.Context(), "Alice", gons(1000)))
	must(ledger.Wallet(t.Context(), "bob"))
	return ledger
}

func TestSuite(t *testing.T) {
	railtest.Run(t, func(t *testing.T) railtest.Network {
		ledger := openLedger(t, filepath.Join(t.TempDir(), "ledger.db"), zilligon.Tip{Flat: gons(2), BasisPoints: 100})
		accounts := 0
		return railtest.Network{
			Asset: zilligon.Asset, Unpayable: "nobody",
			Balance: func(handle string) escrow.Amount { return must(ledger.Balance(t.Context(), handle)) },
			Account: func() func() escrow.Rail {
				accounts++
				handle := fmt.Sprint("account-", accounts)
				require.NoError(t, ledger.Mint(t.Context(), handle, gons(1_000_000)))
				return func() escrow.Rail { return must(ledger.Rail(t.Context(), handle)) }
			},
		}
	})
}

// slowWallet times out, and makes the transfer only when told to.
type slowWallet struct {
	zilligon.Wallet
	finish func() error
}

func (w *slowWallet) Transfer(ctx context.Context, to string, amount escrow.Amount, memo string) error {
	w.finish = func() error { return w.Wallet.Transfer(ctx, to, amount, memo) }
	return errors.New("timeout")
}

func TestATransferWithoutARowIsUnknownAndHoldsUpTheNext(t *testing.T) {
	wallet := &slowWallet{Wallet: must(newLedger(t).Wallet(t.Context(), "alice"))}
	rail := must(zilligon.New(zilligon.Config{Wallet: wallet, Network: "remote", Handle: "alice"}))
	order := escrow.Order{To: "bob", Asset: zilligon.Asset, Amount: gons(10), Memo: "first"}
	ticket := must(rail.Prepare(t.Context(), order, nil))
	require.Error(t, rail.Send(t.Context(), ticket))

	assert.Equal(t, escrow.Unknown, must(rail.Resolve(t.Context(), ticket)).Progress)
	_, err := rail.Prepare(t.Context(), order, []escrow.Ticket{ticket})
	assert.ErrorIs(t, err, escrow.ErrRailBusy)

	require.NoError(t, wallet.finish())
	assert.Equal(t, escrow.Done, must(rail.Resolve(t.Context(), ticket)).Progress)
}

func TestAWalletKnowsOnlyItsOwnRows(t *testing.T) {
	ledger := newLedger(t)
	alice, carol := must(ledger.Rail(t.Context(), "alice")), must(ledger.Rail(t.Context(), "carol"))
	paid := railtest.Pay(t, alice, escrow.Order{To: "bob", Asset: zilligon.Asset, Amount: gons(10), Memo: "m"})

	assert.Equal(t, escrow.Unknowable, escrow.CheckTransfer(t.Context(), carol, paid.ID, paid.Movement).Finding)
	assert.Equal(t, escrow.Undecided, escrow.CheckTransfer(t.Context(), alice, "99", paid.Movement).Finding)
	require.NoError(t, ledger.Close())
	assert.Equal(t, escrow.Undecided, escrow.CheckTransfer(t.Context(), alice, paid.ID, paid.Movement).Finding)
}

func TestConcurrentTransfersNeverOverdraw(t *testing.T) {
	ledger := newLedger(t)
	alice := must(ledger.Wallet(t.Context(), "alice"))
	var group sync.WaitGroup
	for range 400 {
		group.Go(func() {
			if err := alice.Transfer(t.Context(), "bob", gons(2), ""); err != nil {
				assert.ErrorIs(t, err, escrow.ErrRejected)
			}
		})
	}
	group.Wait()
	assert.Equal(t, gons(1), must(ledger.Balance(t.Context(), "alice")))
	assert.Equal(t, gons(666), must(ledger.Balance(t.Context(), "bob")))
	assert.EqualValues(t, 334, must(must(ledger.Rail(t.Context(), "bob")).Head(t.Context())), "the head is past the first page")
}

func TestBalancesHaveNoUpperBound(t *testing.T) {
	ledger, huge := newLedger(t), must(escrow.ParseAmount(strings.Repeat("9", 100)))
	require.NoError(t, ledger.Mint(t.Context(), "alice", huge))
	require.NoError(t, must(ledger.Wallet(t.Context(), "alice")).Transfer(t.Context(), "bob", huge, ""))
	assert.Equal(t, huge, must(ledger.Balance(t.Context(), "bob")))
}

func TestTipRoundsUp(t *testing.T) {
	tip := zilligon.Tip{Flat: gons(1), BasisPoints: 250}
	assert.Equal(t, gons(2), tip.On(gons(40)))
	assert.Equal(t, gons(3), tip.On(gons(41)))
}

func TestLedgerOfVersion1Opens(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger.db")
	require.NoError(t, os.WriteFile(path, must(os.ReadFile("testdata/ledger-v1.sqlite")), 0o600))
	ledger := openLedger(t, path, zilligon.Tip{})

	assert.Equal(t, gons(898), must(ledger.Balance(t.Context(), "alice")))
	bob := must(ledger.Rail(t.Context(), "bob"))
	assert.Equal(t, gons(2), must(bob.Fee(zilligon.Asset, gons(100))), "the file keeps its tip")
	transfers, _, err := bob.Scan(t.Context(), 0)
	require.NoError(t, err)
	require.Len(t, transfers, 1)
	assert.Equal(t, escrow.Movement{From: "alice", To: "bob", Asset: "gon", Amount: gons(100)}, transfers[0].Movement)
	assert.Equal(t, "thanks", transfers[0].Memo)
	assert.Equal(t, gons(100), must(ledger.Balance(t.Context(), "bob")))
	assert.Equal(t, "ledger:f3z2c4oqshhsxw2f", ledger.Network())
	minted, _, err := must(ledger.Rail(t.Context(), "alice")).Scan(t.Context(), 0)
	require.NoError(t, err)
	require.Len(t, minted, 2, "the mint, and the transfer out")
	assert.Equal(t, gons(1000), minted[0].Amount)
}

func ExampleLedger() {
	ctx := context.Background()
	ledger := must(zilligon.OpenLedger(":memory:", zilligon.Tip{Flat: escrow.NewAmount(2)}))
	defer ledger.Close()
	_ = ledger.Mint(ctx, "alice", escrow.NewAmount(1000))
	alice, bob := must(ledger.Wallet(ctx, "alice")), must(ledger.Rail(ctx, "bob"))

	_ = alice.Transfer(ctx, "bob", escrow.NewAmount(100), "thanks")
	fmt.Println(must(ledger.Balance(ctx, "alice")))
	want := escrow.Movement{From: "alice", To: "bob", Asset: zilligon.Asset, Amount: escrow.NewAmount(100)}
	fmt.Println(escrow.CheckTransfer(ctx, bob, "2", want).Finding)
	// Output:
	// 898
	// matches
}
