package vda_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm"
	"github.com/pillar-go/pillar/escrow/evm/evmtest"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/vda"
)

// fakeRail spells in lower case, and answers as its test tells it to.
type fakeRail struct {
	network string
	lookup  func(context.Context) ([]escrow.Transfer, error)
}

func (r fakeRail) Network() string                       { return r.network }
func (fakeRail) ParseHandle(text string) (string, error) { return strings.ToLower(text), nil }
func (fakeRail) ParseAsset(text string) (string, error)  { return strings.ToLower(text), nil }
func (r fakeRail) Lookup(ctx context.Context, _ string, _ escrow.Movement) ([]escrow.Transfer, error) {
	return r.lookup(ctx)
}

func railShowing(c vda.Transfer) fakeRail {
	return fakeRail{c.Network, func(context.Context) ([]escrow.Transfer, error) {
		return []escrow.Transfer{{ID: c.Transaction, Position: 12, From: c.From, To: c.To, Asset: c.Asset, Amount: c.Amount}}, nil
	}}
}

func onRail(tb testing.TB, rail escrow.Observer) *vda.Verifier {
	return vera(tb, vda.VerifierConfig{Rails: []escrow.Observer{rail}})
}

func TestTransferOnAnvil(t *testing.T) {
	chain := evmtest.New(t)
	payer, payee := chain.Account(), chain.Account()
	observer := evm.Config{URL: chain.URL, ChainID: chain.ID, Allowlist: chain.Allowlist}
	rail := chain.Rail(observer)
	paid := vda.Transfer{Network: rail.Network(), From: payer.Address, To: payee.Address, Asset: evm.Native, Amount: escrow.NewAmount(1000)}
	paid.Transaction = chain.Transact(evmtest.Transaction{From: payer.Address, To: payee.Address, Value: (*hexutil.Big)(paid.Amount.Big())})

	for _, c := range []struct {
		member, value string
		want          vda.Verdict
	}{
		{"amount", "1000", vda.Verified},
		{"amount", "999", vda.Failed},
		{"to", payment.To, vda.Failed},
		{"asset", chain.Token, vda.Failed},
		{"asset", payment.Asset, vda.InstrumentBlind},
		{"network", "eip155:1", vda.InstrumentBlind},
		{"transaction", payment.Transaction, vda.Pending},
	} {
		a := attest(t, onRail(t, rail), must(vda.ParseClaim(with(paid, c.member, c.value))), nil)
		assert.Equal(t, c.want, a.Verdict(), "%s %s: %s", c.member, c.value, a.Reason())
	}

	observer.Allowlist.Chains[0].Confirmations = 1 << 40
	assert.Equal(t, vda.Pending, attest(t, onRail(t, chain.Rail(observer)), paid, nil).Verdict(), "it is not final")

	observer.Allowlist.Chains[0].Confirmations = 1
	proxy := testkit.NewProxy(t, "")
	observer.URL = "http://" + proxy.Addr
	assert.Equal(t, vda.Pending, attest(t, onRail(t, chain.Rail(observer)), paid, nil).Verdict(), "the node is down")
}

func TestOutageIsPendingAndItsCauseStaysPrivate(t *testing.T) {
	var log bytes.Buffer
	down := fakeRail{payment.Network, func(context.Context) ([]escrow.Transfer, error) { return nil, errors.New("node.internal is down") }}
	a := attest(t, vera(t, vda.VerifierConfig{Rails: []escrow.Observer{down}, Logger: slog.New(slog.NewTextHandler(&log, nil))}), payment, nil)
	assert.Equal(t, vda.Pending, a.Verdict())
	assert.NotContains(t, string(a.Bytes()), "node.internal")
	assert.Contains(t, log.String(), "node.internal")
}

func TestSilentRailIsPendingUnlessTheCallerGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := onRail(t, fakeRail{payment.Network, func(ctx context.Context) ([]escrow.Transfer, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}})
		assert.Equal(t, vda.Pending, attest(t, v, payment, nil).Verdict())

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := v.Attest(ctx, payment, nil)
		require.ErrorIs(t, err, context.Canceled)
	})
}

func TestRailSpellsAccountsOnOtherNetworks(t *testing.T) {
	spelled := tip
	spelled.Network = "provider.example"
	typed := spelled
	typed.From, typed.Asset = "Alice", "GON"
	a := attest(t, onRail(t, railShowing(spelled)), typed, nil)
	assert.Equal(t, vda.Verified, a.Verdict())
	assert.Equal(t, spelled, a.Claim())
}

func TestNewVerifierRefusesBadSettings(t *testing.T) {
	_, err := vda.NewVerifier(vda.VerifierConfig{})
	require.ErrorContains(t, err, "Identity")
	_, err = vda.NewVerifier(vda.VerifierConfig{Identity: testkit.Identity(t, "vera"), Rails: []escrow.Observer{railShowing(tip), railShowing(tip)}})
	require.ErrorContains(t, err, "two serve the network ledger:abc")
}

func TestPackageDoesNotLinkGoEthereum(t *testing.T) {
	linked := string(must(exec.Command("go", "list", "-deps", ".").Output()))
	assert.Contains(t, linked, "pillar/escrow\n")
	assert.NotContains(t, linked, "go-ethereum")
}
