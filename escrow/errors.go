package escrow

import (
	"fmt"

	"github.com/pillar-go/pillar/escrow/internal/journal"
	"github.com/pillar-go/pillar/refusal"
)

// Faults in a document or an argument.
var (
	ErrBadAmount   = define("escrow-bad-amount", "Write the amount as a whole number of the asset's smallest unit, in digits only")
	ErrBadTerms    = define("escrow-bad-terms", "Correct the terms and offer them again")
	ErrBadMessage  = define("escrow-bad-message", "Send version 1 of the escrow messages, as a party to the trade")
	ErrBadReceipt  = define("escrow-bad-receipt", "Use the receipt exactly as the escrow sent it")
	ErrBadEvidence = define("escrow-bad-evidence", "Use the evidence and the box exactly as the buyer stored them")
	ErrBadHandle   = define("escrow-bad-handle", "Name an account that can exist on this rail")
	ErrBadProof    = define("escrow-bad-proof", "Accept with the rail key of the handle that the terms name")
	ErrBadAsset    = define("escrow-asset-not-allowed", "Choose an asset that is on the rail's allowlist")
)

// Ways in which a trade does not come about.
var (
	ErrUnknownTrade = define("escrow-unknown-trade", "The escrow has no such offer; the seller must make it first")
	ErrHandleBusy   = define("escrow-handle-busy", "Pay this handle's other accepted offer in the asset, or let it expire")
	ErrTooManyOpen  = define("escrow-too-many-offers", "Wait until some open offers are paid or expire")
	ErrNoOffer      = define("escrow-no-offer", "No fitting offer came; check the seller, the asset and the highest price")
	ErrExpired      = define("escrow-expired", "Make a new offer; the escrow refunds a payment that came late")
	ErrCancelled    = define("escrow-cancelled", "The seller could not be paid, so the key stays secret and the buyer is owed a refund; check the seller's handle")
	ErrCheated      = define("escrow-cheated", "The seller's key does not give the promised content; keep the evidence and the box")
)

// Faults that an operator meets.
var (
	ErrJournalLocked  = journal.ErrLocked
	ErrJournalDamaged = journal.ErrDamaged
	ErrJournalFailed  = journal.ErrFailed
	ErrWrongJournal   = define("escrow-wrong-journal", "Use the release, identity, rail and handle that this journal was written with")
	ErrAssetInUse     = define("escrow-asset-in-use", "Allow the asset again, and retire it until its trades have ended")
	ErrCannotSettle   = define("escrow-cannot-settle", "List the deposits and choose an action that fits this one's state")
)

// What a [Rail] answers with. Any other error from a rail means "try again".
var (
	ErrNotFinal   = define("escrow-not-final", "Ask again once the rail has confirmed the transfer")
	ErrCannotKnow = define("escrow-cannot-know", "Ask a rail that can see this transfer")
	ErrRailBusy   = define("escrow-rail-busy", "Wait until the transfers in flight have ended")
	ErrRejected   = define("escrow-transfer-rejected", "The rail refused the transfer and moved nothing; check the balance and the payee")
)

func define(code, fix string) *refusal.Error { return &refusal.Error{Code: code, Fix: fix} }

func because(refused *refusal.Error, format string, args ...any) error {
	return refused.WithCause(fmt.Errorf(format, args...))
}
