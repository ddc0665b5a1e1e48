package escrow

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/pillar-go/pillar/refusal"
)

const parallelNews = 64

// news is a trade at one moment. It may be sent once the journal has been synced.
type news struct {
	// Only what never changes may be read through trade.
	trade    *trade
	state    TradeState
	count    int
	accepted bool
	receipts []receiptBody
}

func (t *trade) snapshot() news {
	n := news{trade: t, state: t.state, count: t.news, accepted: t.acceptance != nil}
	receipt := func(d *deposit) receiptBody {
		return receiptBody{Terms: t.raw, Acceptance: t.acceptance, Payment: d.Transfer, Reason: d.Reason}
	}
	if t.state == TradeSettled {
		settled := receipt(t.payment)
		settled.Payout = t.payment.Outgoing
		n.receipts = append(n.receipts, settled)
	}
	for _, d := range t.refunds[max(0, len(t.refunds)-maxRefunds):] {
		refunded := receipt(d)
		refunded.Refund = d.Outgoing
		n.receipts = append(n.receipts, refunded)
	}
	return n
}

// sendStatus is the only place where K leaves the escrow.
func (s *Service) sendStatus(ctx context.Context, n news, kind string) (err error) {
	id, t := s.cfg.Agent.Identity(), n.trade
	to, out := t.Seller, status{about: aboutTrade(t.id), State: n.state}
	if kind == kindPurchase {
		to = t.Buyer
	}
	if kind == kindPurchase && n.state == TradeSettled {
		if out.Key, err = unsealKey(id, t.id, t.sealedKey); err != nil {
			return err
		}
	}
	for _, body := range n.receipts {
		if kind == kindSale && body.Payout == nil {
			continue
		}
		receipt, err := signDocument(id, receiptVersion, body)
		if err != nil {
			return err
		}
		out.Receipts = append(out.Receipts, receipt)
	}
	err = post(ctx, s.cfg.Agent, to, kind, out)
	if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.Status != 0 && !refused.Temporary() {
		// Trying again would only hold up the news of others. The party can ask.
		s.cfg.Logger.Warn("the carriers refuse mail to a party", "trade", t.id, "to", to, "error", err)
		return nil
	}
	return err
}

// tell puts the news of each trade in the outbox, and then journals that it has.
func (s *Service) tell(ctx context.Context) error {
	s.mu.Lock()
	untold := make([]news, 0, len(s.book.untold))
	for _, t := range s.book.untold {
		untold = append(untold, t.snapshot())
	}
	s.mu.Unlock()
	if err := s.journal.Sync(); err != nil {
		return err
	}

	var group errgroup.Group
	group.SetLimit(parallelNews)
	for _, n := range untold {
		group.Go(func() error { return s.tellParties(ctx, n) })
	}
	err := group.Wait()
	if syncErr := s.journal.Sync(); syncErr != nil {
		return syncErr
	}
	return err
}

func (s *Service) tellParties(ctx context.Context, n news) error {
	// Anyone can be named as a buyer. Only one who has accepted is written to.
	if n.accepted {
		if err := s.sendStatus(ctx, n, kindPurchase); err != nil {
			return err
		}
	}
	if n.state.Final() {
		if err := s.sendStatus(ctx, n, kindSale); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record(event{Type: eventTold, Trade: n.trade.id, News: n.count})
}
