package escrow_test

import (
	"bytes"
	"encoding/json"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
)

func FuzzAmount(f *testing.F) {
	for _, seed := range []string{"0", " 007 ", "1e3", "1,000", "-1", "1 2", strings.Repeat("9", 90)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		amount, err := escrow.ParseAmount(text)
		var strict escrow.Amount
		require.Equal(t, err == nil && amount.String() == text, strict.UnmarshalText([]byte(text)) == nil)
		if err != nil {
			require.ErrorIs(t, err, escrow.ErrBadAmount)
			return
		}
		want, ok := new(big.Int).SetString(strings.TrimSpace(text), 10)
		require.True(t, ok)
		require.Equal(t, want.String(), amount.String())
		require.Equal(t, want.Cmp(big.NewInt(price)), amount.Cmp(units(price)))
	})
}

func FuzzHash(f *testing.F) {
	f.Add(strings.ToUpper(escrow.HashOf(goods).String()))
	f.Fuzz(func(t *testing.T, text string) {
		if hash := new(escrow.Hash); hash.UnmarshalText([]byte(text)) == nil {
			require.Equal(t, strings.ToLower(text), hash.String())
		}
	})
}

// The next three start from one signed document. Whatever else verifies must say the same.

func FuzzTerms(f *testing.F) {
	var receipt struct {
		Body struct{ Terms json.RawMessage }
	}
	require.NoError(f, json.Unmarshal(readFixture("seller/*.receipt.json"), &receipt))
	want := must(escrow.OpenTerms(receipt.Body.Terms))
	f.Add([]byte(receipt.Body.Terms))
	f.Fuzz(func(t *testing.T, data []byte) {
		if terms, err := escrow.OpenTerms(data); err == nil {
			require.Equal(t, want, terms)
		}
	})
}

func FuzzReceipt(f *testing.F) {
	want := must(escrow.OpenReceipt(readFixture("seller/*.receipt.json")))
	f.Add(want.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := escrow.OpenReceipt(data)
		if err != nil {
			require.ErrorIs(t, err, escrow.ErrBadReceipt)
			return
		}
		require.Equal(t, []any{want.Trade, want.Terms, want.Payment, want.Payout}, []any{got.Trade, got.Terms, got.Payment, got.Payout})
	})
}

func FuzzEvidence(f *testing.F) {
	evidence, box := evidenceFixture()
	want := must(escrow.OpenEvidence(evidence, box))
	f.Add(evidence, box)
	f.Fuzz(func(t *testing.T, data, otherBox []byte) {
		got, err := escrow.OpenEvidence(data, otherBox)
		if err != nil {
			require.ErrorIs(t, err, escrow.ErrBadEvidence)
			return
		}
		require.Equal(t, want.Receipt.Trade, got.Receipt.Trade)
		require.Equal(t, box, otherBox)
	})
}

// FuzzEvents looks for events that the state machine takes, and that settle a
// trade without exactly one payout or send more than came in.
func FuzzEvents(f *testing.F) {
	var events []byte
	for line := range bytes.Lines(readFixture("escrow/journal.jsonl")) {
		var parsed struct{ Entry json.RawMessage }
		require.NoError(f, json.Unmarshal(line, &parsed))
		events = append(append(events, parsed.Entry...), '\n')
	}
	f.Add(events)
	f.Add(bytes.Repeat(events, 2))
	f.Fuzz(func(t *testing.T, lines []byte) {
		report, stats := escrow.ReplayEvents(lines)
		payouts, outgoing := map[escrow.Hash]int{}, map[string]bool{}
		for _, d := range report.Deposits {
			if d.State == escrow.DepositPaidOut {
				payouts[d.Trade]++
			}
			if d.Outgoing != nil {
				require.False(t, outgoing[d.Outgoing.ID])
				outgoing[d.Outgoing.ID] = true
			}
			if d.State == escrow.DepositRefunded {
				require.LessOrEqual(t, d.Outgoing.Amount.Cmp(d.Transfer.Amount), 0)
				require.Equal(t, d.Transfer.From, d.Outgoing.To)
			}
		}
		for _, trade := range report.Trades {
			require.Equal(t, trade.State == escrow.TradeSettled, payouts[trade.ID] > 0)
			require.LessOrEqual(t, payouts[trade.ID], 1)
		}
		require.Len(t, payouts, stats.Trades[escrow.TradeSettled])
	})
}
