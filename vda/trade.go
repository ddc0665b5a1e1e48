package vda

import (
	"context"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/jcs"
)

// TradeDelivery returns the claim that the buyer got the content for the payment in
// receipt. A buyer that has opened the box can [Confirm] it.
func TradeDelivery(receipt *escrow.Receipt) DataDelivery {
	terms := receipt.Terms
	return DataDelivery{
		Sender: terms.Seller.UUAID, Recipient: terms.Buyer.UUAID, ContentHash: terms.ContentHash,
		// A trade may be settled for one payment and refund another.
		Reference: tradeSubject(receipt) + ":" + receipt.Payment.ID,
	}
}

func tradeSubject(receipt *escrow.Receipt) string { return "escrow:" + receipt.Trade.String() }

// AttestTrade exports an escrow's receipt as a composite with the subject
// "escrow:<trade id>". Its parts are the payment and the payout or refund, as the
// rail shows them, and the [TradeDelivery].
//
// The escrow is blind to the content, so its word makes the delivery only
// [IssuerAttested]; the buyer's confirmation, which may be nil, makes it [Verified].
// For a refunded payment the delivery has [Failed].
func (v *Verifier) AttestTrade(ctx context.Context, receipt *escrow.Receipt, confirmation []byte) (*Composite, error) {
	// A receipt's fields can be set by anyone; only its bytes are signed.
	receipt, err := escrow.OpenReceipt(receipt.Bytes())
	if err != nil {
		return nil, err
	}
	delivery, err := v.attestDelivery(ctx, receipt, confirmation)
	if err != nil {
		return nil, err
	}
	parts := []*Attestation{delivery}
	for _, transfer := range []*escrow.Transfer{&receipt.Payment, receipt.Payout, receipt.Refund} {
		if transfer == nil {
			continue
		}
		part, err := v.Attest(ctx, TransferOf(receipt.Terms.Rail, *transfer), nil)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return v.Compose(tradeSubject(receipt), parts...)
}

func (v *Verifier) attestDelivery(ctx context.Context, receipt *escrow.Receipt, confirmation []byte) (*Attestation, error) {
	claim, err := Normalise(TradeDelivery(receipt))
	if err != nil {
		return nil, err
	}
	canonical, err := jcs.Transform(receipt.Bytes())
	if err != nil {
		return nil, err
	}
	theEscrow := "the escrow " + receipt.Terms.Escrow.String()
	found := Observation{IssuerAttested, theEscrow + " released the key", escrow.HashOf(canonical)}
	switch {
	case !receipt.Settled():
		found.Verdict, found.Reason = Failed, theEscrow+" refunded this payment"
	case len(confirmation) > 0:
		return v.Attest(ctx, claim, confirmation)
	}
	return signAttestation(v.identity, claim, found)
}
