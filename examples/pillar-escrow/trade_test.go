package main

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm"
	"github.com/pillar-go/pillar/escrow/evm/evmtest"
	"github.com/pillar-go/pillar/escrow/zilligon"
	"github.com/pillar-go/pillar/internal/testkit"
)

// mentions reports whether a request's body holds text, and leaves it readable.
func mentions(r *http.Request, text string) bool {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte(text))
}

func (w *world) ledgerUser(name string) *user {
	return w.user(name, "--ledger", "credits.db", "--handle", name, "--tip", "10")
}

func (w *world) openLedger() *zilligon.Ledger {
	ledger := must(zilligon.OpenLedger(w.path("credits.db"), zilligon.Tip{}))
	w.t.Cleanup(func() { _ = ledger.Close() })
	return ledger
}

func TestAllThreeAreKilledInALargeTradeOnTheLedger(t *testing.T) {
	// While "paid" is held up and the escrow does not poll, the trade stands still.
	var paid, flowing atomic.Bool
	w := newWorld(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if !flowing.Load() && mentions(r, `"escrow.paid"`) {
				paid.Store(true)
				<-r.Context().Done()
				return
			}
			next.ServeHTTP(rw, r)
		})
	})
	alice, bob, eve := w.ledgerUser("alice"), w.ledgerUser("bob"), w.ledgerUser("eve")
	assert.Regexp(t, `balance +5000\n`, bob.start("ledger", "mint", "5000").succeeds())
	content := make([]byte, 2<<20)
	rand.Read(content)
	w.write("goods", content)
	sell := slices.Concat([]string{"sell", "goods", "--buyer-handle", "Bob", "--price", "1000", "--fee-allocation", "split"}, eve.as("escrow"), bob.as("buyer"))
	buy := append([]string{"buy", "--seller", string(alice.UUAID), "--max-price", "1005", "--out", "bought"}, eve.as("escrow")...)

	service := eve.start("run-escrow", "--poll", "1h")
	seller, buyer := alice.start(sell...), bob.start(buy...)
	require.Eventually(t, paid.Load, patience, patience/10_000)
	assert.Contains(t, bob.start(buy...).fails(), "escrow-journal-locked")
	for _, p := range []*process{service, seller, buyer} {
		p.kill()
	}
	assert.Regexp(t, `PURCHASE.*\n[0-9a-f]{64} +paid +1000 +gon +alice +bob`, bob.start("status").succeeds())
	assert.Equal(t, escrow.TradeAccepted, eve.status().Escrow.Trades[0].State)

	flowing.Store(true)
	seller, buyer = alice.start(sell...), bob.start(buy...)
	service = eve.start("run-escrow", "--metrics", "127.0.0.1:0")
	bought := buyer.succeeds()
	assert.Contains(t, bought, "1005 gon from bob to eve")
	assert.Contains(t, seller.succeeds(), "995 gon from eve to alice")
	assert.True(t, bytes.Equal(content, must(os.ReadFile(w.path("bought")))))
	assert.Equal(t, bought, bob.start(buy...).succeeds(), "a finished purchase is not made again")

	metrics := testkit.Metrics(t, service.log())
	assert.EqualValues(t, 1, metrics[`pillar_escrow_trades{trade_state="settled"}`])
	assert.Contains(t, metrics, "pillar_escrow_reconciled_timestamp_seconds")
	require.NoError(t, service.cmd.Process.Signal(syscall.SIGTERM))
	service.succeeds()
	assert.Contains(t, service.log(), `msg="deposit sent"`)

	ledger := w.openLedger()
	for handle, want := range map[string]uint64{"alice": 995, "bob": 5000 - 1005 - 10, "eve": 0} {
		assert.Equal(t, escrow.NewAmount(want), must(ledger.Balance(t.Context(), handle)), handle)
	}
	assert.Empty(t, eve.status().Escrow.Trades)
	trades := eve.status("--all").Escrow.Trades
	require.Len(t, trades, 1, "the seller made no second offer")

	receipt := escrow.ReceiptPath("bob/escrow/buyer", trades[0].ID)
	stranger := &user{world: w, name: "nowhere"}
	assert.Equal(t, bought, stranger.start("verify", receipt).succeeds())
	w.write("forged", bytes.Replace(must(os.ReadFile(w.path(receipt))), []byte(`"995"`), []byte(`"999"`), 1))
	assert.Contains(t, stranger.start("verify", "forged").fails(), "escrow-bad-receipt")
}

// trap is a node that never answers the first transaction, though it mines it.
type trap struct {
	node   http.Handler
	sprung atomic.Bool
}

func (n *trap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if n.sprung.Load() || !mentions(r, "eth_sendRawTransaction") {
		n.node.ServeHTTP(w, r)
		return
	}
	n.node.ServeHTTP(httptest.NewRecorder(), r)
	n.sprung.Store(true)
	<-r.Context().Done()
}

func (w *world) chainUser(name string, chain *evmtest.Chain, account evmtest.Account) (*user, *trap) {
	node := &trap{node: httputil.NewSingleHostReverseProxy(must(url.Parse(chain.URL)))}
	u := w.user(name, "--chain-id", strconv.FormatUint(chain.ID, 10), "--node", w.serve(node))
	u.key = account.Key
	w.write(name+"/escrow/allowlist.json", indented(chain.Allowlist))
	return u, node
}

func TestBothPayersAreKilledAsTheirTransactionIsMined(t *testing.T) {
	for _, symbol := range []string{"eth", "TEST"} {
		t.Run(symbol, func(t *testing.T) {
			if testing.Short() && symbol == "eth" {
				t.Skip("the token covers this under -short")
			}
			w, chain := newWorld(t, nil), evmtest.New(t)
			payee, payer, holder := chain.Account(), chain.Account(), chain.Account()
			alice := w.user("alice", "--chain-id", strconv.FormatUint(chain.ID, 10), "--handle", payee.Address)
			bob, bobsNode := w.chainUser("bob", chain, payer)
			eve, evesNode := w.chainUser("eve", chain, holder)
			w.write("goods", []byte("the deliverable"))
			buy := append([]string{"buy", "--seller", string(alice.UUAID), "--asset", symbol, "--max-price", "1000", "--out", "bought", "--poll", "50ms"}, eve.as("escrow")...)

			service, buyer := eve.start("run-escrow", "--poll", "50ms"), bob.start(buy...)
			seller := alice.start(slices.Concat(
				[]string{"sell", "goods", "--buyer-handle", payer.Address, "--asset", symbol, "--price", "1000", "--payout", "900"}, eve.as("escrow"), bob.as("buyer"))...)
			require.Eventually(t, func() bool { return bobsNode.sprung.Load() && evesNode.sprung.Load() }, patience, patience/10_000)
			service.kill()
			buyer.kill()

			buyer = bob.start(buy...)
			eve.start("run-escrow", "--poll", "50ms")
			buyer.succeeds()
			seller.succeeds()
			assert.Equal(t, "the deliverable", string(must(os.ReadFile(w.path("bought")))))
			asset := map[string]string{"eth": evm.Native, "TEST": chain.Token}[symbol]
			assert.Equal(t, evmtest.Funds.Add(escrow.NewAmount(900)), chain.Balance(payee.Address, asset))
			for _, account := range []evmtest.Account{payer, holder} {
				var sent string
				chain.Call(&sent, "eth_getTransactionCount", account.Address, "pending")
				assert.Equal(t, "0x1", sent, "transactions of %s", account.Address)
			}
		})
	}
}

func TestTheOperatorListsAndRefundsAStrayDeposit(t *testing.T) {
	w := newWorld(t, nil)
	eve, ledger := w.ledgerUser("eve"), w.openLedger()
	assert.Contains(t, eve.start("settle", "2", "refund").fails(), "no escrow has run")
	service := eve.start("run-escrow", "--poll", "50ms").await("escrow is running")
	require.NoError(t, ledger.Mint(t.Context(), "bob", escrow.NewAmount(110)))
	require.NoError(t, must(ledger.Wallet(t.Context(), "bob")).Transfer(t.Context(), "eve", escrow.NewAmount(100), "oops"))
	service.await(`level=WARN msg="deposit received"`)
	assert.Contains(t, eve.start("settle", "2", "refund").fails(), "escrow-journal-locked")
	require.NoError(t, service.cmd.Process.Signal(syscall.SIGTERM))
	service.succeeds()

	assert.Regexp(t, `\n2 +held +100 +gon +bob +unclaimed +waits for settle\n`, eve.start("status").succeeds())
	assert.Contains(t, eve.start("settle", "2", "not-sent").fails(), "escrow-cannot-settle")
	assert.Regexp(t, `\n2 +refunding `, eve.start("settle", "2", "Refund").succeeds())
	eve.start("run-escrow").await(`state=refunded`)
	assert.Equal(t, escrow.NewAmount(90), must(ledger.Balance(t.Context(), "bob")))
}
