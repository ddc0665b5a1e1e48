package vda

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pillar-go/pillar/escrow"
)

// x402Networks holds the names that version 1 gives to chains.
var x402Networks = map[string]string{
	"base": "eip155:8453", "base-sepolia": "eip155:84532",
	"polygon": "eip155:137", "polygon-amoy": "eip155:80002",
	"avalanche": "eip155:43114", "avalanche-fuji": "eip155:43113",
}

type x402Settlement struct {
	Success     bool   `json:"success"`
	ErrorReason string `json:"errorReason"`
	Transaction string `json:"transaction"`
	Network     string `json:"network"`
	Payer       string `json:"payer"`
}

type x402Requirement struct {
	Scheme   string        `json:"scheme"`
	Network  string        `json:"network"`
	Asset    string        `json:"asset"`
	PayTo    string        `json:"payTo"`
	AmountV1 escrow.Amount `json:"maxAmountRequired"`
	AmountV2 escrow.Amount `json:"amount"`
	// Accepts is set instead of the rest in a whole 402 answer.
	Accepts []x402Requirement `json:"accepts"`
}

// on returns the one requirement that a settlement on network can answer.
func (r x402Requirement) on(network string) (x402Requirement, error) {
	offered := r.Accepts
	if offered == nil {
		offered = []x402Requirement{r}
	}
	offered = slices.DeleteFunc(offered, func(r x402Requirement) bool {
		return r.Network != "" && x402Network(r.Network) != network
	})
	if len(offered) != 1 {
		return r, fmt.Errorf("it was settled on %.64q, and %d requirements are for that network", network, len(offered))
	}
	switch r = offered[0]; {
	case r.Scheme != "" && fold(r.Scheme) != "exact":
		return r, fmt.Errorf("only the exact scheme fixes an amount, not %.64q", r.Scheme)
	case !r.AmountV1.IsZero() && !r.AmountV2.IsZero() && r.AmountV1 != r.AmountV2:
		return r, errors.New("amount and maxAmountRequired differ")
	}
	return r, nil
}

// FromX402 translates an x402 settlement of version 1 or 2 into a claim. settlement
// is the X-PAYMENT-RESPONSE or PAYMENT-RESPONSE header, or the JSON in it. It names
// no payee, asset or amount, so those come from the payment requirement, or from a
// 402 answer that accepts just one on the settlement's network.
//
// The result carries no verdict: a settlement is only its sender's word until a
// [Verifier] has asked the chain.
func FromX402(settlement, requirement []byte) (Transfer, error) {
	var paid x402Settlement
	var asked x402Requirement
	if err := decodeX402(settlement, &paid); err != nil {
		return Transfer{}, because(ErrBadX402, "settlement: %w", err)
	}
	if err := decodeX402(requirement, &asked); err != nil {
		return Transfer{}, because(ErrBadX402, "requirement: %w", err)
	}
	network := x402Network(paid.Network)
	switch {
	case !paid.Success:
		return Transfer{}, because(ErrBadX402, "the settlement reports no success: %.80q", paid.ErrorReason)
	case network == "":
		return Transfer{}, because(ErrBadX402, "unknown network %.64q; name it as eip155:<chain id>", paid.Network)
	}
	asked, err := asked.on(network)
	if err != nil {
		return Transfer{}, ErrBadX402.WithCause(err)
	}
	claim, err := Normalise(Transfer{
		Network: network, Transaction: paid.Transaction,
		From: paid.Payer, To: asked.PayTo, Asset: asked.Asset, Amount: cmp.Or(asked.AmountV2, asked.AmountV1),
	})
	if err != nil {
		return Transfer{}, ErrBadX402.WithCause(err)
	}
	return claim.(Transfer), nil
}

// x402Network returns a CAIP-2 name, or "".
func x402Network(name string) string {
	var s speller
	if name = s.network(name); s.fault != nil || !strings.Contains(name, ":") {
		return x402Networks[fold(name)]
	}
	return name
}

func decodeX402(data []byte, out any) (err error) {
	if len(data) > maxClaimSize {
		return fmt.Errorf("it is over %d bytes", maxClaimSize)
	}
	if data = bytes.TrimSpace(data); !bytes.HasPrefix(data, []byte("{")) {
		header := bytes.Trim(data[bytes.IndexByte(data, ':')+1:], " \t=") // With its name or without.
		if data, err = base64.RawStdEncoding.AppendDecode(nil, header); err != nil {
			return fmt.Errorf("it is neither a JSON object nor base64: %w", err)
		}
	}
	return decodeTyped(data, out)
}
