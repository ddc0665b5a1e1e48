package evm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm"
)

const (
	fixture      = "testdata/allowlist-v1.json"
	fixtureToken = "0x5FbDB2315678afecb367f032d93F642f64180aa3"
)

func load(t *testing.T, text string) (evm.Allowlist, error) {
	path := filepath.Join(t.TempDir(), "allowlist.json")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return evm.LoadAllowlist(path)
}

// offline returns a rail that is never asked to reach its node.
func offline(list evm.Allowlist) (*evm.Rail, error) {
	return evm.New(evm.Config{URL: "http://127.0.0.1:8545", ChainID: 31337, Allowlist: list})
}

func TestAllowlistAsEditorsSaveIt(t *testing.T) {
	clean := string(must(os.ReadFile(fixture)))
	for _, text := range []string{
		clean,
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		strings.NewReplacer(fixtureToken, " "+strings.ToUpper(fixtureToken)+" ", "native", "Native").Replace(clean),
	} {
		rail := must(offline(must(load(t, text))))
		assert.Equal(t, strings.ToLower(fixtureToken), must(rail.ParseAsset("test")))
		assert.Equal(t, escrow.NewAmount(1e14), must(rail.Fee(evm.Native, escrow.NewAmount(1))))
	}
}

func TestAllowlistFailsClosed(t *testing.T) {
	clean := string(must(os.ReadFile(fixture)))
	for _, c := range []struct{ old, new, want string }{
		{`"version": 1`, `"version": 2, "newer": true`, "need version 1, got 2"},
		{`"confirmations": 2,`, ``, "confirmations must be at least 1"},
		{`"confirmations"`, `"confirmation"`, `"confirmation"`},
		{`"fee": "0",`, ``, "needs a symbol and a fee"},
		{`"fee": "0"`, `"fee": "0.5"`, "escrow-bad-amount"},
		{`"fee": "0"`, `"fee": 0`, "/assets/1/fee"},
		{`"TEST"`, `"eth"`, "listed twice"},
		{`"TEST"`, `"0x00"`, "taken for another asset"},
		{`0x5FbD`, `0x5FbE`, "fails its checksum"},
		{`deployed from Token.sol`, ` `, `asset "TEST": provenance`},
		{`"alice"`, `""`, "chain 31337: provenance"},
	} {
		_, err := load(t, strings.Replace(clean, c.old, c.new, 1))
		assert.ErrorIs(t, err, evm.ErrBadAllowlist)
		assert.ErrorContains(t, err, c.want)
	}
	_, err := evm.LoadAllowlist("testdata/missing.json")
	assert.ErrorIs(t, err, evm.ErrBadAllowlist)
	_, err = offline(evm.Allowlist{})
	assert.ErrorIs(t, err, evm.ErrBadAllowlist)
	_, err = offline(evm.Allowlist{Version: 1})
	assert.ErrorIs(t, err, evm.ErrChainNotAllowed)
}

func FuzzAllowlist(f *testing.F) {
	f.Add(string(must(os.ReadFile(fixture))))
	f.Fuzz(func(t *testing.T, text string) {
		list, err := load(t, text)
		if err != nil {
			require.ErrorIs(t, err, evm.ErrBadAllowlist)
		} else if _, err := offline(list); err != nil {
			require.ErrorIs(t, err, evm.ErrChainNotAllowed)
		}
	})
}

func Example() {
	allowlist, err := evm.LoadAllowlist("testdata/allowlist-v1.json")
	if err != nil {
		panic(err)
	}
	// Without a Key the rail only reads, which is enough for escrow.CheckTransfer.
	rail, err := evm.New(evm.Config{URL: "http://127.0.0.1:8545", ChainID: 31337, Allowlist: allowlist})
	if err != nil {
		panic(err)
	}
	defer rail.Close()

	fmt.Println(rail.Network())
	fmt.Println(rail.ParseAsset("TEST"))
	fmt.Println(rail.ParseAsset("USDC"))
	// Output:
	// eip155:31337
	// 0x5fbdb2315678afecb367f032d93f642f64180aa3 <nil>
	//  escrow-asset-not-allowed: Choose an asset that is on the rail's allowlist ("USDC" on eip155:31337)
}

func FuzzAddress(f *testing.F) {
	f.Add(fixtureToken)
	f.Add(" " + strings.ToUpper(fixtureToken[2:]))
	f.Fuzz(func(t *testing.T, text string) {
		if address, err := evm.ParseAddress(text); err == nil {
			require.Equal(t, "0x"+strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "0x"), address)
		}
	})
}

func FuzzProof(f *testing.F) {
	rail := must(evm.New(evm.Config{
		URL: "http://127.0.0.1:8545", ChainID: 31337, Allowlist: must(evm.LoadAllowlist(fixture)),
		Key: func() (string, error) { return strings.Repeat("11", 32), nil },
	}))
	f.Add(must(rail.Prover().Prove(f.Context(), escrow.HashOf([]byte("one trade")))))
	f.Fuzz(func(t *testing.T, proof string) {
		require.ErrorIs(t, rail.Prover().Verify(rail.Handle(), escrow.HashOf([]byte("another")), proof), escrow.ErrBadProof)
	})
}
