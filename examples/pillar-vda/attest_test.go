package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/evm"
	"github.com/pillar-go/pillar/escrow/evm/evmtest"
	"github.com/pillar-go/pillar/escrow/zilligon"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/internal/tradetest"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/vda"
)

const content = "the deliverable"

var contentHash = escrow.HashOf([]byte(content))

// deliver has alice send the content through a carrier to bob, who saves it as
// got.txt. It returns the envelope's id.
func (f folder) deliver() string {
	relay := carriertest.New(f.t)
	config := mailbox.HomeConfig{Carriers: []string{relay.URL}, HTTPClient: relay.HTTPClient()}
	alice, bob := must(mailbox.OpenHome(f.path("alice"), config)), must(mailbox.OpenHome(f.path("bob"), config))
	defer alice.Close()
	defer bob.Close()

	ctx, cancel := context.WithTimeout(f.t.Context(), 2*time.Minute)
	defer cancel()
	got := make(chan string, 1)
	bob.Handle(mailbox.KindRequest, func(ctx context.Context, m *mailbox.Message) error {
		got <- m.Text()
		return m.Reply(ctx, nil)
	})
	go func() { _ = bob.Run(ctx) }()
	reply := must(alice.Ask(ctx, bob.Peer(), mailbox.Text(content)))
	f.write("got.txt", []byte(<-got))
	return reply.InReplyTo
}

func TestPaymentAndDeliveryVerifyWithOnlyTheKeyDirectory(t *testing.T) {
	chain, f := evmtest.New(t), newFolder(t, "alice", "bob")
	alice, bob := testkit.Identity(t, "alice").UUAID(), testkit.Identity(t, "bob").UUAID()
	paid := vda.Transfer{
		Network: chain.Rail(chain.Config(chain.Account())).Network(),
		From:    chain.Account().Address, To: chain.Account().Address, Asset: evm.Native, Amount: escrow.NewAmount(1000),
	}
	paid.Transaction = chain.Transact(evmtest.Transaction{From: paid.From, To: paid.To, Value: (*hexutil.Big)(paid.Amount.Big())})
	claims := []vda.Claim{
		paid,
		vda.DataDelivery{Sender: alice, Recipient: bob, ContentHash: contentHash},
		vda.MessageDelivery{Sender: alice, Recipient: bob, EnvelopeID: f.deliver()},
	}
	for _, claim := range claims {
		f.writeClaim(string(claim.Kind()), claim)
	}
	f.write("allowlist.json", must(json.Marshal(chain.Allowlist)))

	f.run("attest transfer --home vera --allowlist allowlist.json --node " + chain.URL + " > a1")
	f.run("prove data-delivery --home bob --content got.txt > confirmation")
	f.run("attest data-delivery --home vera --proof confirmation > a2")
	f.run("prove message-delivery --home alice > disclosure")
	f.run("attest message-delivery --home vera --proof disclosure > a3")
	f.run("compose order-7 a1 a2 a3 --home vera --keys keys.json > receipt")

	var report vda.Report
	require.NoError(t, json.Unmarshal([]byte(f.elsewhere("keys.json", "receipt").run("verify receipt --keys keys.json --json")), &report))
	assert.Equal(t, vda.Verified, report.Verdict)
	var attested []vda.Claim
	for _, found := range report.Attestations {
		attested = append(attested, must(vda.ParseClaim(found.Claim)))
		assert.Equal(t, "vera", found.Verifier)
	}
	assert.ElementsMatch(t, claims, attested)

	f.fails("attest transfer --home vera --node "+chain.URL, "both --node and --allowlist")
	f.fails("compose a1 a2 --home vera --keys keys.json", "put a subject")
	f.fails("prove data-delivery --home bob --content keys.json", "keys.json has the hash")
	f.fails("prove data-delivery --home bob > empty", "give --content")
	f.fails("attest data-delivery --home vera --proof empty", "empty is empty")
	f.fails("prove data-delivery --home alice --content got.txt", "can confirm this")
	f.fails("attest data-delivery --home vera --proof disclosure", "vda-bad-proof")
}

func TestTrade(t *testing.T) {
	f := newFolder(t, "buyer")
	ledger := must(zilligon.OpenLedger(f.path("ledger.db"), zilligon.Tip{}))
	defer ledger.Close()
	for _, handle := range []string{"seller", "buyer"} {
		require.NoError(t, ledger.Mint(t.Context(), handle, escrow.NewAmount(5000)))
	}
	receipt := tradetest.Trade{
		Escrow: must(ledger.Rail(t.Context(), "escrow")), Buyer: must(ledger.Rail(t.Context(), "buyer")),
		SellerHandle: "seller", Asset: zilligon.Asset, Content: []byte(content),
	}.Run(t)
	f.write("receipt", receipt.Bytes())
	f.write("got.txt", []byte(content))

	f.run("trade receipt --home vera --ledger ledger.db > unconfirmed")
	f.fails("verify unconfirmed --keys keys.json", "vda-not-verified:pending")
	f.run("claim --trade receipt > claim")
	f.run("prove claim --home buyer --content got.txt > proof")
	f.run("trade receipt --home vera --ledger ledger.db --proof proof > confirmed")
	assert.Contains(t, f.run("verify confirmed --keys keys.json --claim claim"), "escrow:"+receipt.Trade.String())

	misdirected := vda.TransferOf(ledger.Network(), receipt.Payment)
	misdirected.To = "nobody"
	f.writeClaim("misdirected", misdirected)
	assert.Contains(t, f.run("attest misdirected --home vera --ledger ledger.db"), `"verdict":"failed"`)
	f.fails("attest misdirected --home vera --ledger typo.db", "typo.db")
	assert.NoFileExists(t, f.path("typo.db"))
}

func TestCheatedTrade(t *testing.T) {
	const trade = "92fe73d5039d930349a1dbef3e6c17a2d57cb383f0b734832690050d497804a9"
	f, buyer := newFolder(t), folder{t, "../../escrow/testdata/v1/buyer"}
	f.write("evidence", buyer.read(trade+".evidence.json"))
	f.write("box", buyer.read(trade+".box"))
	f.run("trade evidence --box box --home vera > refuted")
	assert.Contains(t, f.fails("verify refuted --keys keys.json", "vda-not-verified:failed"), "other content")
	f.fails("trade evidence --box keys.json --home vera", "escrow-bad-evidence")
	require.NoError(t, os.Truncate(f.path("box"), 64<<20))
	f.fails("trade evidence --box box --home vera", "too large to be a box")
}

func TestMedia(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, content) }))
	defer server.Close()
	f := newFolder(t)
	f.writeClaim("claim", vda.MediaAvailability{URL: server.URL, ContentHash: contentHash})
	assert.Contains(t, f.run("attest claim --home vera"), `"verdict":"instrument-blind"`)
	assert.Contains(t, f.run("attest claim --home vera --allow-private"), `"verdict":"verified"`)
}

func TestShims(t *testing.T) {
	f := newFolder(t)
	for _, name := range []string{"x402-settlement.json", "x402-requirement.json"} {
		f.write(name, folder{t, "testdata"}.read(name))
	}
	f.run("x402 x402-settlement.json x402-requirement.json > claim")
	assert.Equal(t, folder{t, "testdata"}.run("claim transfer.json --id"), f.run("claim claim --id"))

	f.run("attest claim --home vera > attestation")
	var artifact vda.Artifact
	require.NoError(t, json.Unmarshal([]byte(f.run("a2a attestation --keys keys.json")), &artifact))
	assert.Equal(t, vda.InstrumentBlind, artifact.Metadata.Verdict)
	assert.Equal(t, strings.TrimSpace(string(f.read("attestation"))), string(artifact.Parts[0].Data))
	assert.JSONEq(t, string(vda.MCPTool()), f.run("mcp-tool"))
}
