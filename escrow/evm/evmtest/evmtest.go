// Package evmtest gives tests funded accounts and a token on a running anvil,
// Foundry's development node. Each [Chain] has a token and accounts of its own,
// so tests can share a node that mines on every transaction.
package evmtest

import (
	"crypto/rand"
	_ "embed" // For the token's bytecode.
	"encoding/hex"
	"math/big"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm"
	"github.com/pillar-go/pillar/escrow/evm/internal/jsonrpc"
	"github.com/pillar-go/pillar/internal/testkit"
)

//go:embed testdata/Token.bin
var tokenCode string

// Funds is what a new account holds, in coin and in the token.
var Funds = escrow.AmountOf(new(big.Int).Exp(big.NewInt(10), big.NewInt(24), nil))

// Fee is the allowlist's fee for both assets.
var Fee = escrow.NewAmount(5)

// Fault is how the token mistreats transfers to an account.
type Fault int64

// The token's faults.
const (
	Revert      Fault = iota + 1 // The transfer reverts.
	ReturnFalse                  // It succeeds, and moves nothing.
	Skim                         // One unit less arrives.
)

// Chain is a node and a token on it.
type Chain struct {
	URL string
	ID  uint64
	// Token is the contract of an ERC-20 whose symbol is TEST.
	Token string
	// Allowlist allows the coin, as ETH, and the token, at one confirmation.
	Allowlist evm.Allowlist

	tb    testing.TB
	node  *jsonrpc.Client
	admin string
}

// Account is a key and its address.
type Account struct{ Key, Address string }

// New uses the node that PILLAR_TEST_ANVIL names. Without it the test is skipped.
func New(tb testing.TB) *Chain {
	tb.Helper()
	return At(tb, testkit.Env(tb, "PILLAR_TEST_ANVIL", "set it to the URL of an anvil node, or run `source .ci/anvil.sh`"))
}

// At deploys a token on the node at url.
func At(tb testing.TB, url string) *Chain {
	tb.Helper()
	node, err := jsonrpc.New(url, nil)
	require.NoError(tb, err)
	tb.Cleanup(node.Close)
	c := &Chain{URL: url, tb: tb, node: node}
	var id hexutil.Uint64
	c.Call(&id, "eth_chainId")
	c.ID, c.admin = uint64(id), c.coinAccount().Address

	c.Transact(Transaction{From: c.admin, Data: common.FromHex(tokenCode)})
	c.Token = hexutil.Encode(crypto.CreateAddress(common.HexToAddress(c.admin), 0).Bytes())
	reviewed := evm.Provenance{Reviewer: "evmtest", Date: "2026-01-01", Source: "deployed by the test"}
	c.Allowlist = evm.Allowlist{Version: 1, Chains: []evm.Chain{{
		ID: c.ID, Name: "anvil", Confirmations: 1, Provenance: reviewed,
		Assets: []evm.Asset{
			{Symbol: "ETH", Contract: evm.Native, Fee: &Fee, Provenance: reviewed},
			{Symbol: "TEST", Contract: c.Token, Fee: &Fee, Provenance: reviewed},
		},
	}}}
	return c
}

// Call makes a JSON-RPC call that must succeed. result may be nil.
func (c *Chain) Call(result any, method string, params ...any) {
	c.tb.Helper()
	require.NoError(c.tb, c.node.Call(c.tb.Context(), result, method, params...))
}

// Transaction is what [Chain.Transact] sends.
type Transaction struct {
	From  string        `json:"from"`
	To    string        `json:"to,omitzero"`
	Value *hexutil.Big  `json:"value,omitzero"`
	Data  hexutil.Bytes `json:"data,omitzero"`
}

// Transact sends from an account of this chain without a rail, mines the
// transaction, and returns its hash.
func (c *Chain) Transact(tx Transaction) (hash string) {
	c.tb.Helper()
	c.Call(&hash, "eth_sendTransaction", tx)
	for {
		var receipt *struct{}
		if c.Call(&receipt, "eth_getTransactionReceipt", hash); receipt != nil {
			return hash
		}
		c.Mine()
	}
}

// Mine adds a block.
func (c *Chain) Mine() { c.Call(nil, "evm_mine") }

func (c *Chain) coinAccount() Account {
	secret := make([]byte, 32)
	rand.Read(secret)
	address := crypto.PubkeyToAddress(crypto.ToECDSAUnsafe(secret).PublicKey)
	c.Call(nil, "anvil_setBalance", address, (*hexutil.Big)(Funds.Big()))
	c.Call(nil, "anvil_impersonateAccount", address)
	return Account{Key: hex.EncodeToString(secret), Address: hexutil.Encode(address[:])}
}

// Account returns a new account that holds [Funds].
func (c *Chain) Account() Account {
	c.tb.Helper()
	account := c.coinAccount()
	c.Transact(Transaction{From: c.admin, To: c.Token, Data: encode("mint(address,uint256)", account.Address, Funds.Big())})
	return account
}

// SetFault makes the token mistreat transfers to address.
func (c *Chain) SetFault(address string, fault Fault) {
	c.tb.Helper()
	c.Transact(Transaction{From: c.admin, To: c.Token, Data: encode("setFault(address,uint8)", address, big.NewInt(int64(fault)))})
}

// Balance returns what address holds of [evm.Native] or of the token.
func (c *Chain) Balance(address, asset string) escrow.Amount {
	c.tb.Helper()
	var digits string
	if asset == evm.Native {
		c.Call(&digits, "eth_getBalance", address, "latest")
	} else {
		c.Call(&digits, "eth_call", Transaction{From: c.admin, To: asset, Data: encode("balanceOf(address)", address, new(big.Int))}, "latest")
	}
	return escrow.AmountOf(common.HexToHash(digits).Big())
}

// Config returns the settings of a rail for account.
func (c *Chain) Config(account Account) evm.Config {
	return evm.Config{URL: c.URL, ChainID: c.ID, Allowlist: c.Allowlist, Key: func() (string, error) { return account.Key, nil }}
}

// Rail returns a rail that is closed when the test ends.
func (c *Chain) Rail(cfg evm.Config) *evm.Rail {
	c.tb.Helper()
	rail, err := evm.New(cfg)
	require.NoError(c.tb, err)
	c.tb.Cleanup(func() { _ = rail.Close() })
	return rail
}

func encode(function, address string, n *big.Int) []byte {
	return slices.Concat(crypto.Keccak256([]byte(function))[:4], common.HexToHash(address).Bytes(), common.BigToHash(n).Bytes())
}
