package evm

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/refusal"
)

// Native is the asset that stands for a chain's own coin. Any other asset is a
// token's contract address in lower case.
const Native = "native"

const maxAllowlistSize = 1 << 20

// Faults in a rail's set-up.
var (
	ErrBadAllowlist    = &refusal.Error{Code: "evm-bad-allowlist", Fix: "Correct the allowlist; nothing is allowed until all of it is valid"}
	ErrChainNotAllowed = &refusal.Error{Code: "evm-chain-not-allowed", Fix: "Review the chain and add it to the allowlist"}
	ErrWrongChain      = &refusal.Error{Code: "evm-wrong-chain", Fix: "Use a node of the configured chain"}
	ErrBadKey          = &refusal.Error{Code: "evm-bad-key", Fix: "Supply the account's private key as 64 hex digits"}
)

// Allowlist is the chains and assets that an operator has reviewed. Nothing else
// is traded, and none is built in.
type Allowlist struct {
	// Version is 1.
	Version int     `json:"version"`
	Chains  []Chain `json:"chains"`
}

// Chain is an allowed chain.
type Chain struct {
	ID   uint64 `json:"chainId"`
	Name string `json:"name,omitzero"`
	// Confirmations is how many blocks, its own included, make a transfer final.
	Confirmations uint64     `json:"confirmations"`
	Provenance    Provenance `json:"provenance"`
	Assets        []Asset    `json:"assets"`
}

// Asset is an allowed coin or ERC-20 token.
type Asset struct {
	Symbol string `json:"symbol"`
	// Contract is the token's address, or [Native].
	Contract string `json:"contract"`
	// Fee is what an escrow keeps of each payout or refund, in the asset's smallest
	// unit. It stands in for the gas, which the escrow pays in coin. Required.
	Fee        *escrow.Amount `json:"fee"`
	Provenance Provenance     `json:"provenance"`
}

// Provenance records who allowed an entry, when and on what grounds. All of it
// is required.
type Provenance struct {
	Reviewer string `json:"reviewer"`
	Date     string `json:"date"`
	Source   string `json:"source"`
}

// LoadAllowlist reads and checks an allowlist file.
func LoadAllowlist(path string) (Allowlist, error) {
	data, err := userfile.Read(path, maxAllowlistSize)
	if err != nil {
		return Allowlist{}, ErrBadAllowlist.WithCause(err)
	}
	var list Allowlist
	// A newer version is refused as such, and not for the members that it adds.
	if err = json.Unmarshal(data, &list, json.RejectUnknownMembers(true)); err == nil || list.Version > 1 {
		err = list.validate()
	}
	if err != nil {
		return Allowlist{}, ErrBadAllowlist.WithCause(fmt.Errorf("%s: %w", path, err))
	}
	return list, nil
}

func (l Allowlist) validate() error {
	if l.Version != 1 {
		return fmt.Errorf("need version 1, got %d", l.Version)
	}
	for i, chain := range l.Chains {
		if slices.ContainsFunc(l.Chains[:i], func(c Chain) bool { return c.ID == chain.ID }) {
			return fmt.Errorf("chain %d is listed twice", chain.ID)
		}
		if _, err := chain.index(); err != nil {
			return fmt.Errorf("chain %d: %w", chain.ID, err)
		}
	}
	return nil
}

// assets is a chain's allowed assets, ready for use.
type assets struct {
	byName map[string]string // Lower-case symbols and contracts.
	fees   map[string]escrow.Amount
	tokens []string
}

func (c Chain) index() (assets, error) {
	index := assets{byName: map[string]string{}, fees: map[string]escrow.Amount{}}
	if c.ID == 0 || c.Confirmations == 0 {
		return index, errors.New("chainId and confirmations must be at least 1")
	}
	if err := c.Provenance.validate(); err != nil {
		return index, err
	}
	for _, asset := range c.Assets {
		if err := index.add(asset); err != nil {
			return index, fmt.Errorf("asset %.40q: %w", asset.Symbol, err)
		}
	}
	return index, nil
}

func (a *assets) add(asset Asset) (err error) {
	symbol, contract := fold(asset.Symbol), fold(asset.Contract)
	if contract != Native {
		if contract, err = ParseAddress(asset.Contract); err != nil {
			return fmt.Errorf("contract must be %q or an address: %w", Native, err)
		}
		a.tokens = append(a.tokens, contract)
	}
	switch {
	case symbol == "" || asset.Fee == nil:
		return errors.New(`it needs a symbol and a fee, in a string of digits, that covers the gas of a transfer`)
	case a.byName[symbol] != "" || a.byName[contract] != "":
		return errors.New("its symbol or its contract is listed twice")
	case symbol != contract && (symbol == Native || strings.HasPrefix(symbol, "0x")):
		return errors.New("its symbol could be taken for another asset")
	}
	a.byName[symbol], a.byName[contract], a.fees[contract] = contract, contract, *asset.Fee
	return asset.Provenance.validate()
}

func (p Provenance) validate() error {
	if fold(p.Reviewer) == "" || fold(p.Date) == "" || fold(p.Source) == "" {
		return errors.New("provenance needs a reviewer, a date and a source")
	}
	return nil
}

func fold(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
