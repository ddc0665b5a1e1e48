package escrow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/userfile"
)

// complete takes a claimed deal from wherever it is to its end.
func (b *Buyer) complete(ctx context.Context, d *deal) (*Purchase, error) {
	p := b.party
	box, err := os.ReadFile(p.file(d.id, boxSuffix))
	if err == nil && HashOf(box) != d.BoxHash {
		err = fmt.Errorf("%s has changed on disk", p.file(d.id, boxSuffix))
	}
	if err != nil {
		return nil, err
	}
	if err := b.acceptAndPay(ctx, d); err != nil {
		return nil, err
	}
	paid := paidMessage{about: aboutTrade(d.id), Transfer: p.view(d).payment}
	if err := p.awaitEnd(ctx, d, kindPaid, paid, true); err != nil {
		return nil, err
	}
	receipt, err := p.result(d)
	if errors.Is(err, ErrExpired) || errors.Is(err, ErrCancelled) {
		return nil, b.discard(d, err)
	}
	if err != nil {
		return nil, err
	}
	key, err := unsealKey(p.agent.Identity(), d.id, p.view(d).sealedKey)
	if err != nil {
		return nil, err
	}
	content, err := d.openBox(key, box)
	if err != nil {
		return nil, b.accuse(d, receipt, key, box)
	}
	return &Purchase{Content: content, Receipt: receipt}, nil
}

// acceptAndPay gives up the turn while the escrow is not ready, since that may last
// until the offer expires, or until another of this buyer's purchases has had its turn.
func (b *Buyer) acceptAndPay(ctx context.Context, d *deal) error {
	delays := retry.Delays(500*time.Millisecond, 30*time.Second)
	for b.party.view(d).payment == "" {
		err := b.takeTurn(ctx, d)
		if !notReady(err) {
			return err
		}
		b.party.logger.Info("the escrow is not ready", "trade", d.id, "error", err)
		if retry.Sleep(ctx, delays.NextBackOff()) != nil {
			return interrupted(ctx, d)
		}
	}
	return nil
}

func notReady(err error) bool {
	return errors.Is(err, ErrHandleBusy) || errors.Is(err, ErrUnknownTrade)
}

func (b *Buyer) takeTurn(ctx context.Context, d *deal) error {
	p := b.party
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return interrupted(ctx, d)
	}
	// An earlier run may have left a payment in flight, for this deal or another.
	if err := b.follow(ctx, d); err != nil || p.view(d).payment != "" {
		return err
	}
	payment := d.Payment()
	order := Order{To: payment.To, Asset: payment.Asset, Amount: payment.Amount, Memo: d.id.String()}
	if p.view(d).state == "" {
		// An accept ties up the handle until the expiry, so see first that it can pay.
		if _, err := b.cfg.Rail.Prepare(ctx, order, nil); err != nil {
			return err
		}
	}
	if err := b.accept(ctx, d); err != nil || p.view(d).state != TradeAccepted {
		return err
	}
	if tooLateToPay(&d.Terms) {
		return b.discard(d, ErrExpired)
	}

	p.logger.Info("paying", "trade", d.id, "amount", payment.Amount, "to", payment.To)
	ticket, err := b.cfg.Rail.Prepare(ctx, order, nil)
	if err != nil {
		return err
	}
	outcome, err := launch(ctx, b.cfg.Rail, ticket, b.journalTicket(d))
	if err := b.conclude(d, outcome, err); err != nil {
		return err
	}
	return b.follow(ctx, d)
}

func (b *Buyer) accept(ctx context.Context, d *deal) (err error) {
	accepted := acceptance{Trade: d.id}
	if prover := b.cfg.Rail.Prover(); prover != nil {
		if accepted.Proof, err = prover.Prove(ctx, d.id); err != nil {
			return err
		}
	}
	signed, err := signDocument(b.party.agent.Identity(), acceptanceVersion, accepted)
	if err != nil {
		return err
	}
	inTime, cancel := context.WithDeadline(ctx, d.Expires.Add(-payMargin))
	defer cancel()
	refused, err := b.party.insist(inTime, d, kindAccept, acceptMessage{about: aboutTrade(d.id), Acceptance: signed}, true,
		func(d deal) bool { return d.state != "" && d.state != TradeOffered })
	switch {
	case notReady(refused):
		return refused
	case refused != nil:
		return b.discard(d, refused)
	case err != nil && ctx.Err() == nil && inTime.Err() != nil:
		return b.discard(d, because(ErrExpired, "the escrow did not acknowledge the accept in time"))
	}
	return err
}

// follow waits until no payment is in flight. It fails if that of own does.
func (b *Buyer) follow(ctx context.Context, own *deal) error {
	p := b.party
	for first := true; ; first = false {
		p.mu.Lock()
		paying := slices.Collect(maps.Values(p.ledger.paying))
		p.mu.Unlock()
		if len(paying) == 0 {
			return nil
		}
		if !first && retry.Sleep(ctx, b.cfg.PollInterval) != nil {
			return interrupted(ctx, own)
		}
		for _, d := range paying {
			outcome, err := b.step(ctx, d)
			if err := b.conclude(d, outcome, err); err != nil && (d == own || !errors.Is(err, ErrRejected)) {
				return err
			}
		}
	}
}

// step pushes a payment on. Once the trade is past paying, it follows only one
// that the network holds, since that would block the account's next.
func (b *Buyer) step(ctx context.Context, d *deal) (Outcome, error) {
	now := b.party.view(d)
	if now.state.Final() || time.Now().After(d.Expires) {
		outcome, err := b.cfg.Rail.Resolve(ctx, *now.ticket)
		if err != nil {
			return outcome, err
		}
		if outcome.Progress == Unknown || outcome.Progress == Unsent {
			// If it does arrive after all, the escrow refunds it.
			return Outcome{Progress: Done, Transfer: Transfer{ID: givenUp}}, nil
		}
	}
	return push(ctx, b.cfg.Rail, *now.ticket, b.journalTicket(d))
}

// givenUp stands for the id of a payment that is no longer followed. It counts as
// made, so that there is never another.
const givenUp = "unknown"

func (b *Buyer) journalTicket(d *deal) func(Ticket) error {
	return func(ticket Ticket) error {
		return b.party.commit(partyEvent{Type: partyPrepared, Trade: d.id, Ticket: &ticket})
	}
}

// conclude records what a step on the rail came to. A rail that is down is waited for.
func (b *Buyer) conclude(d *deal, outcome Outcome, stepErr error) error {
	p := b.party
	switch {
	case stepErr != nil:
		p.logger.Warn("the payment will be looked at again", "trade", d.id, "error", stepErr)
		return p.journal.Sync()
	case outcome.Progress == Done:
		return p.commit(partyEvent{Type: partySent, Trade: d.id, Transfer: outcome.Transfer.ID})
	case outcome.Progress == Failed:
		return cmp.Or(p.commit(partyEvent{Type: partyFailed, Trade: d.id}), because(ErrRejected, "%s", outcome.Reason))
	case outcome.Reason != "":
		p.logger.Warn("the payment has stalled", "trade", d.id, "reason", outcome.Reason)
	}
	return nil
}

// accuse signs and stores the evidence, and keeps the box.
func (b *Buyer) accuse(d *deal, receipt *Receipt, key, box []byte) error {
	p := b.party
	signed, err := signDocument(p.agent.Identity(), evidenceVersion, evidenceBody{Receipt: receipt.raw, Key: key})
	if err != nil {
		return err
	}
	cheated := &CheatedError{EvidencePath: p.file(d.id, evidenceSuffix), BoxPath: p.file(d.id, boxSuffix)}
	if cheated.Evidence, err = OpenEvidence(signed, box); err != nil {
		return err
	}
	if err := userfile.Replace(cheated.EvidencePath, signed); err != nil {
		return err
	}
	return p.abandon(d, cheated)
}
