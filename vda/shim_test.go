package vda_test

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/vda"
)

func x402(network, amountMember string) (settlement, requirement object) {
	return object{"success": true, "errorReason": nil, "transaction": payment.Transaction, "network": network, "payer": payment.From},
		object{"scheme": "exact", "network": network, "asset": payment.Asset, "payTo": payment.To, amountMember: "1000", "extra": object{"name": "USDC"}}
}

func TestX402VersionsGiveOneClaim(t *testing.T) {
	for network, amountMember := range map[string]string{"base": "maxAmountRequired", "eip155:8453": "amount"} {
		settlement, requirement := x402(network, amountMember)
		_, elsewhere := x402("polygon", amountMember)
		header := base64.StdEncoding.EncodeToString(canonical(settlement))
		for _, paid := range []string{string(canonical(settlement)), header, "PAYMENT-RESPONSE: " + header + "\r\n"} {
			for _, asked := range []object{requirement, {"accepts": []object{elsewhere, requirement}}} {
				claim, err := vda.FromX402([]byte(paid), canonical(asked))
				require.NoError(t, err)
				assert.Equal(t, payment, claim)
			}
		}
	}

	for name, chain := range map[string]string{
		"base-sepolia": "84532", "polygon": "137", "polygon-amoy": "80002", "avalanche": "43114", "avalanche-fuji": "43113",
	} {
		settlement, requirement := x402(name, "maxAmountRequired")
		assert.Equal(t, "eip155:"+chain, must(vda.FromX402(canonical(settlement), canonical(requirement))).Network)
	}
}

func TestX402Refusals(t *testing.T) {
	for cause, edit := range map[string]func(paid, asked object){
		"insufficient_funds": func(paid, _ object) { paid["success"], paid["errorReason"] = false, "insufficient_funds" },
		"no success":         func(paid, _ object) { delete(paid, "success") },
		"need a JSON bool":   func(paid, _ object) { paid["success"] = "true" },
		"unknown network":    func(paid, _ object) { paid["network"] = "moon" },
		"from:":              func(paid, _ object) { delete(paid, "payer") },
		"0 requirements":     func(_, asked object) { asked["network"] = "polygon" },
		"2 requirements":     func(_, asked object) { asked["accepts"] = []object{maps.Clone(asked), maps.Clone(asked)} },
		"exact scheme":       func(_, asked object) { asked["scheme"] = "upto" },
		"differ":             func(_, asked object) { asked["maxAmountRequired"] = "2000" },
		"whole number":       func(_, asked object) { asked["amount"] = "0.01" },
	} {
		paid, asked := x402("base", "amount")
		edit(paid, asked)
		_, err := vda.FromX402(canonical(paid), canonical(asked))
		require.ErrorIs(t, err, vda.ErrBadX402)
		assert.ErrorContains(t, err, cause)
	}
}

func TestTranslationNeverRaisesAVerdict(t *testing.T) {
	settlement, requirement := x402("base", "amount")
	claim := must(vda.FromX402(canonical(settlement), canonical(requirement)))
	assert.Equal(t, vda.InstrumentBlind, attest(t, vera(t, vda.VerifierConfig{}), claim, nil).Verdict(), "success is only the server's word")

	keys := listing(t, "vera")
	for _, verdict := range worstToBest {
		a := saying(t, "vera", media, verdict)
		composite := must(vera(t, vda.VerifierConfig{}).Compose("order-7", a, saying(t, "vera", payment, vda.Verified)))
		for _, document := range []vda.Document{a, composite} {
			var received vda.Artifact
			require.NoError(t, json.Unmarshal(must(json.Marshal(decode(must(json.Marshal(vda.ToA2A(document)))))), &received))
			assert.Equal(t, verdict, received.Metadata.Verdict)
			assert.Equal(t, verdict, must(keys.Report(must(keys.Open(received.Parts[0].Data)))).Verdict)
		}
	}
	assert.Equal(t, vda.Unsupported, must(keys.Report()).Verdict)
}

func TestMCPToolDescribesTheReport(t *testing.T) {
	var tool struct {
		Name, Description         string
		InputSchema, OutputSchema struct {
			Required   []string
			Properties map[string]struct{ Enum []vda.Verdict }
		}
	}
	require.NoError(t, json.Unmarshal(vda.MCPTool(), &tool))
	assert.Equal(t, "vda_verify", tool.Name)
	assert.Equal(t, []string{"document"}, tool.InputSchema.Required)
	assert.Equal(t, worstToBest, tool.OutputSchema.Properties["verdict"].Enum)
	assert.ElementsMatch(t, slices.Collect(maps.Keys(decode(fixture(t, "report")))), tool.OutputSchema.Required)
}

func FuzzFromX402(f *testing.F) {
	settlement, requirement := x402("base", "amount")
	f.Add(canonical(settlement), canonical(object{"accepts": []object{requirement}}))
	f.Add(base64.StdEncoding.AppendEncode(nil, canonical(settlement)), canonical(requirement))
	f.Fuzz(func(t *testing.T, settlement, requirement []byte) {
		if claim, err := vda.FromX402(settlement, requirement); err == nil {
			requireStable(t, claim)
		} else {
			require.ErrorIs(t, err, vda.ErrBadX402)
		}
	})
}
