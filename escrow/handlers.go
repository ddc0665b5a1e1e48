package escrow

import (
	"context"
	"errors"
	"time"

	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/refusal"
)

// admits lets the parties write about their trade under any consent policy. A
// stranger's new offer is still the policy's to judge.
func (s *Service) admits(m *mailbox.Message) bool {
	if m.Kind != kindOffer && m.Kind != kindAccept && m.Kind != kindPaid {
		return false
	}
	body, err := decode[about](m)
	return err == nil && s.tradeOf(body.Trade, m.From, m.Kind == kindOffer) != nil
}

// tradeOf finds a trade only for its own seller or buyer, so that nobody else
// learns whether it exists.
func (s *Service) tradeOf(id Hash, sender keychain.Peer, asSeller bool) *trade {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.book.trades[id]
	if t != nil && (asSeller && t.Seller == sender || !asSeller && t.Buyer == sender) {
		return t
	}
	return nil
}

func (s *Service) onQuote(ctx context.Context, m *mailbox.Message, asked quote) error {
	answer, err := s.quote(asked)
	if err != nil {
		answer = quote{about: asked.about, Refusal: faultOf(s.refusals.Count(err))}
	}
	return m.Reply(ctx, answer)
}

func (s *Service) quote(q quote) (_ quote, err error) {
	if q.Rail != s.rail.Network() {
		return q, because(ErrBadTerms, "this escrow is on %s, not %.64q", s.rail.Network(), q.Rail)
	}
	if len(q.Price.digits) > maxTermsSize {
		return q, because(ErrBadTerms, "the price is too long")
	}
	if q.Asset, err = s.rail.ParseAsset(q.Asset); err != nil {
		return q, err
	}
	if q.SellerHandle, err = s.rail.ParseHandle(q.SellerHandle); err != nil {
		return q, err
	}
	if q.BuyerHandle, err = s.rail.ParseHandle(q.BuyerHandle); err != nil {
		return q, err
	}
	q.EscrowHandle = s.rail.Handle()
	q.Fee, err = s.rail.Fee(q.Asset, q.Price)
	return q, err
}

func (s *Service) onOffer(ctx context.Context, m *mailbox.Message, offer offerMessage) error {
	var err error
	if s.tradeOf(offer.Trade, m.From, true) == nil {
		err = s.takeOffer(m.From, offer)
	}
	return s.answer(ctx, m.From, kindSale, offer.Trade, err)
}

func (s *Service) takeOffer(sender keychain.Peer, offer offerMessage) error {
	c, err := openTerms(offer.Terms)
	if err != nil {
		return err
	}
	if c.id != offer.Trade || c.Seller != sender {
		return because(ErrBadMessage, "an offer comes from its seller, under the hash of its terms")
	}
	if !c.fitsKey(offer.Key) {
		return because(ErrBadTerms, "the key is not the one that the terms name")
	}
	if err := s.checkTerms(&c.Terms); err != nil {
		return err
	}
	sealed, err := sealKey(s.cfg.Agent.Identity(), c.id, offer.Key)
	if err != nil {
		return err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.book.trades[c.id] != nil {
		return nil // A copy came first.
	}
	room := s.cfg.MaxOpen
	if !s.book.paidSellers[sender.PublicKey] {
		room -= room / 2 // Identities are free, so new ones must not crowd out the rest.
	}
	if len(s.book.unpaid) >= room || s.book.unpaidBy[sender.PublicKey] >= s.cfg.MaxOpenPerSeller {
		return ErrTooManyOpen
	}
	if c.Expires.Before(s.nextExpiry) {
		s.nextExpiry = c.Expires
	}
	return s.record(event{Type: eventOffered, Trade: c.id, Terms: c.raw, SealedKey: sealed})
}

// checkTerms refuses terms that this escrow could not carry out.
func (s *Service) checkTerms(t *Terms) error {
	named := quote{Rail: t.Rail, Asset: t.Asset, Price: t.Price, SellerHandle: t.SellerHandle, BuyerHandle: t.BuyerHandle}
	own, err := s.quote(named)
	if err != nil {
		return err
	}
	named.EscrowHandle, named.Fee = t.EscrowHandle, own.Fee
	switch left := time.Until(t.Expires); {
	case t.Escrow != s.cfg.Agent.Peer() || named != own:
		return because(ErrBadTerms, "they must name this escrow, and spell the asset and the handles as its quote does")
	case t.Fee.Cmp(own.Fee) < 0:
		return because(ErrBadTerms, "the fee is %s, not %s", own.Fee, t.Fee)
	case left <= 0:
		return ErrExpired
	case left > s.cfg.MaxLifetime:
		return because(ErrBadTerms, "an offer may last at most %s", s.cfg.MaxLifetime)
	}
	return s.requireTradable(t)
}

// requireTradable is checked again at the accept, since the allowlist may have changed.
func (s *Service) requireTradable(t *Terms) error {
	if s.retired[t.Asset] {
		return because(ErrBadAsset, "this escrow takes no new trades in %s", t.Asset)
	}
	_, err := s.rail.Fee(t.Asset, t.Payment().Amount)
	return err
}

func (s *Service) onAccept(ctx context.Context, m *mailbox.Message, accept acceptMessage) error {
	t := s.tradeOf(accept.Trade, m.From, false)
	if t == nil {
		return s.answer(ctx, m.From, kindPurchase, accept.Trade, ErrUnknownTrade)
	}
	accepted, err := s.checkAcceptance(t, accept)
	if err != nil {
		return s.answer(ctx, m.From, kindPurchase, t.id, err)
	}
	s.mu.Lock()
	waiting := t.state == TradeOffered
	s.mu.Unlock()
	if !waiting {
		return s.answer(ctx, m.From, kindPurchase, t.id, nil)
	}
	head, err := s.rail.Head(ctx)
	if err != nil {
		return err // The agent tries again, and so does the buyer.
	}
	return s.answer(ctx, m.From, kindPurchase, t.id, s.takeAcceptance(t, accepted, head))
}

// checkAcceptance returns the acceptance as it is to be kept.
func (s *Service) checkAcceptance(t *trade, accept acceptMessage) ([]byte, error) {
	doc, err := t.openAcceptance(accept.Acceptance)
	if err != nil {
		return nil, ErrBadMessage.WithCause(err)
	}
	if prover := s.rail.Prover(); prover != nil {
		err = prover.Verify(t.BuyerHandle, t.id, doc.body.Proof)
	}
	return doc.canonical, err
}

func (s *Service) takeAcceptance(t *trade, accepted []byte, head uint64) error {
	if err := s.requireTradable(&t.Terms); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.state != TradeOffered {
		return nil
	}
	if time.Now().After(t.Expires) {
		return ErrExpired
	}
	// A node that has fallen behind must not let an older transfer count.
	return s.record(event{Type: eventAccepted, Trade: t.id, Acceptance: accepted, Position: max(head, s.scanned)})
}

func (s *Service) onPaid(ctx context.Context, m *mailbox.Message, paid paidMessage) error {
	if s.tradeOf(paid.Trade, m.From, false) == nil {
		return s.answer(ctx, m.From, kindPurchase, paid.Trade, ErrUnknownTrade)
	}
	s.wake(wakeRail)
	return s.answer(ctx, m.From, kindPurchase, paid.Trade, nil)
}

// answer sends the trade's status to a party, or a refusal to anyone.
func (s *Service) answer(ctx context.Context, to keychain.Peer, kind string, id Hash, failure error) error {
	if refused, ok := errors.AsType[*refusal.Error](failure); ok {
		return post(ctx, s.cfg.Agent, to, kind, status{about: aboutTrade(id), Refusal: faultOf(s.refusals.Count(refused))})
	}
	if failure != nil {
		return failure
	}
	s.mu.Lock()
	news := s.book.trades[id].snapshot()
	s.mu.Unlock()
	if err := s.journal.Sync(); err != nil {
		return err
	}
	return s.sendStatus(ctx, news, kind)
}
