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
// The escrow cannot know what the box held, so the delivery is [Pending] until the
// buyer's confirmation, which may be nil, makes it [Verified]. For a refunded payment
// it has [Failed].
func (v *Verifier) AttestTrade(ctx context.Context, receipt *escrow.Receipt, confirmation []byte) (*Composite, error) {
	// A receipt's fields can be set by anyone; only its bytes are signed.
	receipt, err := escrow.OpenReceipt(receipt.Bytes())
	if err != nil {
		return nil, err
	}
	var delivery *Attestation
	if receipt.Settled() {
		delivery, err = v.Attest(ctx, TradeDelivery(receipt), confirmation)
	} else {
		delivery, err = v.refute(receipt, "the escrow "+receipt.Terms.Escrow.String()+" refunded this payment", receipt.Bytes())
	}
	if err != nil {
		return nil, err
	}
	return v.composeTrade(ctx, receipt, delivery)
}

// AttestCheatedTrade is [Verifier.AttestTrade] for a cheated buyer's evidence and its
// box, which it checks with [escrow.OpenEvidence]. The delivery has [Failed].
func (v *Verifier) AttestCheatedTrade(ctx context.Context, evidence *escrow.Evidence, box []byte) (*Composite, error) {
	evidence, err := escrow.OpenEvidence(evidence.Bytes(), box)
	if err != nil {
		return nil, err
	}
	delivery, err := v.refute(evidence.Receipt, evidence.Fault, evidence.Bytes())
	if err != nil {
		return nil, err
	}
	return v.composeTrade(ctx, evidence.Receipt, delivery)
}

// refute signs that a trade's delivery has failed, as document shows.
func (v *Verifier) refute(receipt *escrow.Receipt, reason string, document []byte) (*Attestation, error) {
	claim, err := Normalise(TradeDelivery(receipt))
	if err != nil {
		return nil, err
	}
	canonical, err := jcs.Transform(document)
	if err != nil {
		return nil, err
	}
	return signAttestation(v.identity, claim, Observation{Failed, reason, escrow.HashOf(canonical)})
}

func (v *Verifier) composeTrade(ctx context.Context, receipt *escrow.Receipt, delivery *Attestation) (*Composite, error) {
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
