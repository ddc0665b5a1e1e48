package escrow

import (
	"encoding/json"
	"errors"
	"slices"
)

const receiptVersion = "pillar-escrow-receipt/1"

// Receipt is an escrow's signed word on what it did with one payment. It holds
// the terms as the seller signed them and the buyer accepted them.
type Receipt struct {
	// Trade is the hash of the terms.
	Trade Hash
	Terms Terms
	// Payment is what the buyer sent the escrow.
	Payment Transfer
	// Payout is what the escrow sent the seller. If it is set, the trade is
	// settled and the key was released.
	Payout *Transfer
	// Refund is what the escrow sent back instead, for Reason.
	Refund *Transfer
	Reason Reason

	raw []byte
}

type receiptBody struct {
	Terms      json.RawMessage `json:"terms"`
	Acceptance json.RawMessage `json:"acceptance"`
	Payment    Transfer        `json:"payment"`
	Payout     *Transfer       `json:"payout,omitzero"`
	Refund     *Transfer       `json:"refund,omitzero"`
	Reason     Reason          `json:"reason,omitzero"`
}

// OpenReceipt verifies, offline, the signatures of all three parties and that
// the transfers fit the terms. Anyone can run an escrow: the caller judges
// whether it trusts Terms.Escrow, or asks the rail with [CheckTransfer].
func OpenReceipt(data []byte) (*Receipt, error) {
	receipt, err := readReceipt(data)
	if err != nil {
		return nil, ErrBadReceipt.WithCause(err)
	}
	return receipt, nil
}

func readReceipt(data []byte) (*Receipt, error) {
	doc, err := readDocument[receiptBody](data, receiptVersion, maxDocumentSize)
	if err != nil {
		return nil, err
	}
	body := doc.body
	terms, err := openTerms(body.Terms)
	if err != nil {
		return nil, err
	}
	if err := doc.Verify(signatureMember, terms.Escrow.PublicKey); err != nil {
		return nil, err
	}
	if _, err := terms.openAcceptance(body.Acceptance); err != nil {
		return nil, err
	}
	if !body.fits(&terms.Terms) {
		return nil, errors.New("the transfers do not fit the terms")
	}
	return &Receipt{
		Trade: terms.id, Terms: terms.Terms, Payment: body.Payment,
		Payout: body.Payout, Refund: body.Refund, Reason: body.Reason, raw: slices.Clone(data),
	}, nil
}

func (b *receiptBody) fits(terms *Terms) bool {
	if b.Payout != nil {
		return b.Refund == nil && b.Payment.Movement == terms.Payment() && b.Payout.Movement == terms.Payout()
	}
	paid := b.Payment
	return b.Refund != nil && paid.From == terms.BuyerHandle && paid.To == terms.EscrowHandle &&
		b.Refund.Movement == Movement{From: paid.To, To: paid.From, Asset: paid.Asset, Amount: b.Refund.Amount} &&
		b.Refund.Amount.Cmp(paid.Amount) <= 0
}

// Settled reports whether the seller was paid and the key released.
func (r *Receipt) Settled() bool { return r.Payout != nil }

// Bytes returns the signed document, which [OpenReceipt] reads. Do not change it.
func (r *Receipt) Bytes() []byte { return r.raw }

// MarshalJSON returns the signed document.
func (r *Receipt) MarshalJSON() ([]byte, error) { return r.raw, nil }
