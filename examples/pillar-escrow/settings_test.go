package main

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow/evm/evmtest"
)

const fixture = "testdata/rail-v1.json"

func TestSettingsAsEditorsSaveThem(t *testing.T) {
	w, clean := &world{t: t, dir: t.TempDir()}, string(must(os.ReadFile(fixture)))
	load := func(text string) (settings, error) {
		w.write("rail.json", []byte(text))
		return loadSettings(w.path("rail.json"))
	}
	want := settings{Version: 1, Rail: railEVM, Handle: "0x70997970c51812dc3a010c7d01b50e0d17dc79c8", path: w.path("rail.json"), EVM: &chain{
		ID: 31337, Node: "https://node.example.org", Allowlist: "allowlist.json", RepriceAfter: "5m", MaxGasPrice: 500e9, MaxGas: 150_000,
	}}
	for _, text := range []string{
		clean,
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		strings.NewReplacer(`"evm",`, `" EVM ",`, `"0x`, `" 0x`).Replace(clean),
	} {
		assert.Equal(t, want, must(load(text)))
	}
	for _, c := range []struct{ old, new, want string }{
		{`"version": 1,`, `"version": 2, "newer": true,`, "need version 1, got 2"},
		{`"evm",`, `"zilligon",`, "evm or ledger"},
		{`"evm",`, `"ledger",`, `"ledger"`},
		{`31337`, `0`, `fill in "chainId"`},
		{`31337`, `"31337"`, `/evm/chainId`},
		{`"maxGas"`, `"maxgas"`, `"maxgas"`},
	} {
		_, err := load(strings.Replace(clean, c.old, c.new, 1))
		assert.ErrorIs(t, err, errBadSettings)
		assert.ErrorContains(t, err, c.want)
	}
}

func FuzzSettings(f *testing.F) {
	f.Add(must(os.ReadFile(fixture)))
	f.Add([]byte(`{"version":1,"rail":"ledger","handle":"bob","ledger":"credits.db"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := parseSettings("rail.json", data)
		if err != nil {
			require.ErrorIs(t, err, errBadSettings)
			return
		}
		require.Equal(t, s, must(parseSettings("rail.json", indented(s))))
	})
}

func TestTheTemplatesAllowNothingUntilTheyAreFilledIn(t *testing.T) {
	w, chain := newWorld(t, nil), evmtest.New(t)
	eve, account := w.user("eve"), chain.Account()
	refusal := func() string { return eve.start("run-escrow").fails() }
	assert.Contains(t, refusal(), `fill in "chainId"`)

	assert.NotContains(t, eve.start("init", "--handle", account.Key).fails(), account.Key)
	chain.ID++
	chain.Allowlist.Chains[0].ID++
	again := w.user("eve", "--chain-id", strconv.FormatUint(chain.ID, 10), "--node", chain.URL, "--handle", account.Address)
	assert.Equal(t, eve.Peer, again.Peer)
	assert.Contains(t, eve.start("init", "--chain-id", "1").fails(), "has other settings")
	assert.Regexp(t, "^evm-bad-allowlist: ", refusal())

	w.write("eve/escrow/allowlist.json", indented(chain.Allowlist))
	assert.Contains(t, refusal(), "PILLAR_EVM_KEY is not set")
	eve.key = chain.Account().Key
	assert.Regexp(t, "^evm-bad-key: .* names "+account.Address, refusal())
	eve.key = account.Key
	assert.Regexp(t, "^evm-wrong-chain: ", refusal())
}

func TestAMistakeIsNamedBeforeAnythingIsSent(t *testing.T) {
	w := newWorld(t, nil)
	alice, bob := w.ledgerUser("alice"), w.ledgerUser("bob")
	w.write("goods", []byte("the deliverable"))
	sell := slices.Concat([]string{"sell", "--buyer-handle", "bob", "--price", "1000"}, bob.as("buyer"), bob.as("escrow"))
	buy := append([]string{"buy", "--seller", string(bob.UUAID), "--max-price", "1000"}, bob.as("escrow")...)
	for want, args := range map[string][]string{
		"[fee-allocation payout]":   slices.Concat(sell, []string{"goods"}),
		"escrow-bad-amount":         slices.Concat(sell, []string{"goods", "--payout", "9.5"}),
		"say who bears the fee":     slices.Concat(sell, []string{"goods", "--fee-allocation", "escrow"}),
		"not a new file":            slices.Concat(buy, []string{"--out", "goods"}),
		"cannot be created in typo": slices.Concat(buy, []string{"--out", "typo/goods"}),
		"escrow-no-offer":           slices.Concat(buy, []string{"--out", "new", "--timeout", "1ms"}),
		"its tip stays 10":          {"init", "--ledger", "credits.db", "--handle", "alice", "--tip", "1"},
		"no-identity":               {"status", "--home", "typo"},
	} {
		assert.Contains(t, alice.start(args...).fails(), want)
	}
	assert.Equal(t, "No trades to list.\n", alice.start("status", "--all").succeeds())
}
