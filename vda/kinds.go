package vda

import (
	"strings"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/keychain"
)

// Transfer claims that a transaction moved exactly an amount on a rail.
//
// On a network that is neither an EVM chain nor a credit ledger, case may matter, so
// only the rail can spell accounts and assets. [Verifier.Attest] asks it.
type Transfer struct {
	// Network is the rail's [escrow.Observer.Network], as in "eip155:8453".
	Network string `json:"network"`
	// Transaction is the rail's id for the payment. On an EVM chain it is the
	// transaction's hash; a log index after it is dropped.
	Transaction string `json:"transaction"`
	From        string `json:"from"`
	To          string `json:"to"`
	// Asset is, on an EVM chain, "native" or a token's address. A symbol is refused
	// there, since it means different tokens to different verifiers.
	Asset  string        `json:"asset"`
	Amount escrow.Amount `json:"amount"`
}

// TransferOf returns the claim that a rail's transfer happened on network.
func TransferOf(network string, transfer escrow.Transfer) Transfer {
	return Transfer{
		Network: network, Transaction: transfer.ID,
		From: transfer.From, To: transfer.To, Asset: transfer.Asset, Amount: transfer.Amount,
	}
}

// Kind returns [KindTransfer].
func (Transfer) Kind() Kind { return KindTransfer }

func (c Transfer) normalise(s *speller) Claim {
	c.Network = s.network(c.Network)
	c.Amount = s.amount(c.Amount)
	switch {
	case strings.HasPrefix(c.Network, evmPrefix):
		hash, _, _ := strings.Cut(c.Transaction, ":")
		c.Transaction = s.hex("transaction", hash, 64)
		c.From, c.To = s.hex("from", c.From, 40), s.hex("to", c.To, 40)
		if c.Asset = fold(c.Asset); c.Asset != "native" {
			c.Asset = s.hex(`asset (unless "native")`, c.Asset, 40)
		}
		return c
	case strings.HasPrefix(c.Network, ledgerPrefix):
		c.Transaction = s.row(c.Transaction)
		c.From, c.To = fold(c.From), fold(c.To)
		if c.Asset = fold(c.Asset); c.Asset == "gons" {
			c.Asset = "gon"
		}
	}
	c.Transaction, c.Asset = s.text("transaction", c.Transaction), s.text("asset", c.Asset)
	c.From, c.To = s.text("from", c.From), s.text("to", c.To)
	return c
}

// DataDelivery claims that a recipient got content from a sender. Its proof is the
// recipient's [Confirm].
type DataDelivery struct {
	Sender      keychain.UUAID `json:"sender"`
	Recipient   keychain.UUAID `json:"recipient"`
	ContentHash Hash           `json:"contentHash"`
	// Reference optionally names the one delivery that is meant, such as an order.
	Reference string `json:"reference,omitzero"`
}

// Kind returns [KindDataDelivery].
func (DataDelivery) Kind() Kind { return KindDataDelivery }

func (c DataDelivery) normalise(s *speller) Claim {
	c.Sender, c.Recipient = s.uuaid("sender", c.Sender), s.uuaid("recipient", c.Recipient)
	c.ContentHash = s.hash(c.ContentHash)
	if c.Reference = strings.TrimSpace(c.Reference); c.Reference != "" {
		c.Reference = s.text("reference", c.Reference)
	}
	return c
}

// MessageDelivery claims that a recipient acknowledged a sender's envelope. Its
// proof is the sender's [DiscloseAck]. It says nothing of the envelope's content.
type MessageDelivery struct {
	Sender     keychain.UUAID `json:"sender"`
	Recipient  keychain.UUAID `json:"recipient"`
	EnvelopeID string         `json:"envelopeId"`
}

// Kind returns [KindMessageDelivery].
func (MessageDelivery) Kind() Kind { return KindMessageDelivery }

func (c MessageDelivery) normalise(s *speller) Claim {
	c.Sender, c.Recipient = s.uuaid("sender", c.Sender), s.uuaid("recipient", c.Recipient)
	// An ack may hold the id under any name, so no other string may pass for one.
	if c.EnvelopeID = s.text("envelopeId", c.EnvelopeID); !strings.HasPrefix(c.EnvelopeID, "env-") {
		s.refuse("envelopeId", `need an id that begins with "env-"`)
	}
	return c
}

// MediaAvailability claims that a URL serves content to anyone who asks.
type MediaAvailability struct {
	URL         string `json:"url"`
	ContentHash Hash   `json:"contentHash"`
}

// Kind returns [KindMediaAvailability].
func (MediaAvailability) Kind() Kind { return KindMediaAvailability }

func (c MediaAvailability) normalise(s *speller) Claim {
	return MediaAvailability{URL: s.url(c.URL), ContentHash: s.hash(c.ContentHash)}
}

// FiatSettlement claims that an issuer, such as a bank, settled a payment. Its
// proof is the issuer's [Confirm], so it is at best [IssuerAttested].
type FiatSettlement struct {
	// Issuer is a name in the verifier's [VerifierConfig.Issuers].
	Issuer string `json:"issuer"`
	// Reference is the issuer's id for the payment.
	Reference string `json:"reference"`
	Payer     string `json:"payer"`
	Payee     string `json:"payee"`
	// Currency is an ISO 4217 code, and Amount counts its minor unit.
	Currency string        `json:"currency"`
	Amount   escrow.Amount `json:"amount"`
}

// Kind returns [KindFiatSettlement].
func (FiatSettlement) Kind() Kind { return KindFiatSettlement }

func (c FiatSettlement) normalise(s *speller) Claim {
	c.Issuer, c.Reference = s.text("issuer", fold(c.Issuer)), s.text("reference", c.Reference)
	c.Payer, c.Payee = s.text("payer", c.Payer), s.text("payee", c.Payee)
	c.Currency, c.Amount = s.currency(c.Currency), s.amount(c.Amount)
	return c
}
