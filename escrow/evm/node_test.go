package evm_test

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm"
	"github.com/pillar-go/pillar/escrow/evm/evmtest"
	"github.com/pillar-go/pillar/escrow/railtest"
)

type request struct {
	Method string           `json:"method"`
	Params []jsontext.Value `json:"params"`
}

// behindProvider returns the rail of a new account. Its node answers with status and
// the error that refuse gives, if there is one.
func behindProvider(t *testing.T, chain *evmtest.Chain, status int, refuse func(request) string) *evm.Rail {
	node := httputil.NewSingleHostReverseProxy(must(url.Parse(chain.URL)))
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked request
		body := must(io.ReadAll(r.Body))
		assert.NoError(t, json.Unmarshal(body, &asked))
		if refusal := refuse(asked); refusal != "" {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,"error":`+refusal+`}`)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		node.ServeHTTP(w, r)
	}))
	t.Cleanup(provider.Close)
	cfg := chain.Config(chain.Account())
	cfg.URL = provider.URL
	return chain.Rail(cfg)
}

func scanToHead(t *testing.T, rail *evm.Rail, after uint64) (all []escrow.Transfer) {
	for last := must(rail.Head(t.Context())); after < last; {
		seen, next, err := rail.Scan(t.Context(), after)
		require.NoError(t, err)
		all, after = append(all, seen...), next
	}
	return all
}

// Such a transaction's "to" is null.
func TestAContractCreationDoesNotStopTheScan(t *testing.T) {
	chain := evmtest.New(t)
	alice, bob := chain.Rail(chain.Config(chain.Account())), chain.Rail(chain.Config(chain.Account()))
	start := must(bob.Head(t.Context()))
	created := chain.Transact(evmtest.Transaction{From: chain.Account().Address, Data: []byte{0}})
	paid := railtest.Pay(t, alice, order(bob.Handle(), evm.Native, 100))

	assert.Equal(t, []escrow.Transfer{paid}, scanToHead(t, bob, start))
	assert.Equal(t, escrow.Unknowable, escrow.CheckTransfer(t.Context(), bob, created, paid.Movement).Finding)
}

func TestTheScanFitsAProvidersBlockRange(t *testing.T) {
	chain := evmtest.New(t)
	bob := behindProvider(t, chain, http.StatusBadRequest, func(asked request) string {
		var filter struct {
			From hexutil.Uint64 `json:"fromBlock"`
			To   hexutil.Uint64 `json:"toBlock"`
		}
		if asked.Method == "eth_getLogs" && json.Unmarshal(asked.Params[0], &filter) == nil && filter.To-filter.From >= 3 {
			return `{"code":-32600,"message":"the block range is too wide"}`
		}
		return ""
	})
	start := must(bob.Head(t.Context()))
	chain.Call(nil, "anvil_mine", "0xa")
	paid := railtest.Pay(t, chain.Rail(chain.Config(chain.Account())), order(bob.Handle(), chain.Token, 100))
	assert.Equal(t, []escrow.Transfer{paid}, scanToHead(t, bob, start))
}

func TestTheScanFitsGethsLimitOnAddresses(t *testing.T) {
	chain := evmtest.New(t)
	allowed := &chain.Allowlist.Chains[0]
	for i := range 1000 {
		other := allowed.Assets[len(allowed.Assets)-1]
		other.Symbol, other.Contract = fmt.Sprint("T", i), fmt.Sprintf("0x%040x", i+1)
		allowed.Assets = append(allowed.Assets, other)
	}
	slices.Reverse(allowed.Assets)
	bob := behindProvider(t, chain, http.StatusOK, func(asked request) string {
		var filter struct {
			Contracts []string `json:"address"`
		}
		if asked.Method == "eth_getLogs" && json.Unmarshal(asked.Params[0], &filter) == nil && len(filter.Contracts) > 1000 {
			return `{"code":-32000,"message":"too many addresses"}`
		}
		return ""
	})
	start := must(bob.Head(t.Context()))
	paid := railtest.Pay(t, chain.Rail(chain.Config(chain.Account())), order(bob.Handle(), chain.Token, 100))
	assert.Equal(t, []escrow.Transfer{paid}, scanToHead(t, bob, start))
}

// A node that is behind gives out a spent nonce. The search for what spent it is
// made at every pass, so it must not grow with the chain.
func TestTheSearchForANonceEndsAtALaterOne(t *testing.T) {
	chain := evmtest.New(t)
	var highest atomic.Uint64
	alice := behindProvider(t, chain, http.StatusOK, func(asked request) string {
		var number hexutil.Uint64
		if asked.Method == "eth_getBlockByNumber" && json.Unmarshal(asked.Params[0], &number) == nil {
			highest.Store(uint64(number))
		}
		return ""
	})
	bob := chain.Account().Address
	railtest.Pay(t, alice, order(bob, evm.Native, 1))
	stale := must(alice.Prepare(t.Context(), order(bob, evm.Native, 2), nil))
	stale.Data = bytes.Replace(stale.Data, []byte(`"nonce":1`), []byte(`"nonce":0`), 1)
	later := railtest.Pay(t, alice, order(bob, evm.Native, 3))
	chain.Mine()

	assert.Equal(t, escrow.InFlight, must(alice.Resolve(t.Context(), stale)).Progress)
	assert.Equal(t, later.Position, highest.Load())
}

func TestOnlyAFailedExecutionRejectsAPayment(t *testing.T) {
	chain := evmtest.New(t)
	payee := chain.Account().Address
	for refusal, rejected := range map[string]bool{
		`{"code":3,"message":"execution reverted: blocked","data":"0x"}`:       true,
		`{"code":-32015,"message":"VM execution error","data":"revert"}`:       true,
		`{"code":-32000,"message":"invalid opcode: INVALID"}`:                  true,
		`{"code":-32000,"message":"invalid jump destination"}`:                 true,
		`{"code":-32000,"message":"gas required exceeds allowance (5000000)"}`: true,
		`{"code":-32000,"message":"insufficient funds for transfer"}`:          false,
		`{"code":-32005,"message":"rate limit exceeded"}`:                      false,
		`{"code":-32000,"message":"header not found"}`:                         false,
	} {
		for _, status := range []int{http.StatusOK, http.StatusBadRequest} {
			rail := behindProvider(t, chain, status, func(asked request) string {
				return map[string]string{"eth_estimateGas": refusal}[asked.Method]
			})
			_, err := rail.Prepare(t.Context(), order(payee, evm.Native, 1), nil)
			require.Error(t, err)
			assert.Equal(t, rejected, escrow.ErrRejected.Is(err), "HTTP %d, %s: %v", status, refusal, err)
		}
	}
}

// A rejection would cancel the trade, although a top-up mends this.
func TestALackOfCoinRejectsNoPayment(t *testing.T) {
	chain := evmtest.New(t)
	rail := behindProvider(t, chain, http.StatusOK, func(asked request) string {
		return map[string]string{"eth_estimateGas": `{"code":-32003,"message":"EVM error: OutOfFunds"}`}[asked.Method]
	})
	chain.Call(nil, "anvil_setBalance", rail.Handle(), "0x1")
	_, err := rail.Prepare(t.Context(), order(chain.Account().Address, evm.Native, 2), nil)
	assert.ErrorContains(t, err, "add coin")
	assert.NotErrorIs(t, err, escrow.ErrRejected)
}

// No account has the zero address, but a token names it as the payer of a mint.
func TestAMintIsATransferLikeAnyOther(t *testing.T) {
	chain := evmtest.New(t)
	var start hexutil.Uint64
	chain.Call(&start, "eth_blockNumber")
	rail := chain.Rail(chain.Config(chain.Account()))
	minted := scanToHead(t, rail, uint64(start))
	require.Len(t, minted, 1)
	assert.Equal(t, escrow.Matches, escrow.CheckTransfer(t.Context(), rail, minted[0].ID, minted[0].Movement).Finding)
}
