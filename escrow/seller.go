package escrow

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

// MaxContentSize is the most that one trade sells. In base64 and with its terms,
// such a box fills a blob.
const MaxContentSize = 37 << 20

// SellerConfig describes a [Seller]. All but Logger is required.
type SellerConfig struct {
	// Agent is run and closed by the caller. It can carry one seller.
	Agent *mailbox.Agent
	// Dir is the folder for the seller's journal and receipts.
	Dir string
	// Escrow is trusted with the money, and to quote its fee.
	Escrow keychain.Peer
	// Network is the escrow's [Observer.Network], and Handle the seller's account
	// there. A seller needs no access to the rail.
	Network, Handle string
	// Logger gets each step of each trade. The default is silent.
	Logger *slog.Logger
}

// Listing is something for sale to one buyer.
type Listing struct {
	Buyer       keychain.Peer
	BuyerHandle string
	// Content may hold [MaxContentSize] bytes. If it is too large for the carriers it
	// travels as a blob, for which the agents of seller and buyer need a broker.
	Content []byte

	// Asset is a name that the escrow's rail reads.
	Asset string
	Price Amount
	// FeeAllocation or else Payout is required.
	FeeAllocation FeeAllocation
	Payout        Amount

	// Lifetime is how long the buyer has to pay. The default is 24 hours, and the
	// least is 2 minutes.
	Lifetime time.Duration
}

// Seller sells through one escrow. It is safe for concurrent use.
type Seller struct {
	cfg   SellerConfig
	party *party
}

// OpenSeller locks the seller's folder and registers its handler on the agent.
func OpenSeller(cfg SellerConfig) (*Seller, error) {
	if cfg.Agent == nil || cfg.Dir == "" || cfg.Network == "" || cfg.Handle == "" {
		return nil, errors.New("escrow: SellerConfig needs an Agent, a Dir, a Network and a Handle")
	}
	if err := cfg.Escrow.Validate(); err != nil {
		return nil, fmt.Errorf("the escrow: %w", err)
	}
	p, err := openParty(cfg.Agent, cfg.Dir, kindSale, header{Version: sellerJournalVersion}, cfg.Logger)
	if err != nil {
		return nil, err
	}
	return &Seller{cfg: cfg, party: p}, nil
}

// Close releases the folder. Close the agent first. It may be called again.
func (s *Seller) Close() error { return s.party.journal.Close() }

// Sell offers a listing and waits until the seller has been paid. A trade that
// comes to nothing is [ErrExpired], [ErrCancelled] or the escrow's refusal.
//
// If ctx ends or the process dies, the offer stands. Selling the same listing
// again then resumes it instead of making another.
func (s *Seller) Sell(ctx context.Context, listing Listing) (*Receipt, error) {
	terms, err := s.draft(ctx, listing)
	if err != nil {
		return nil, err
	}
	d := s.claim(terms)
	if d == nil {
		terms.Nonce = rand.Text()
	} else {
		defer s.party.release(d)
		terms = d.Terms
	}
	key, err := deriveKey(s.cfg.Agent.Identity(), terms.Nonce, terms.ContentHash)
	if err != nil {
		return nil, err
	}
	box, err := sealOnce(key, listing.Content)
	if err != nil {
		return nil, err
	}
	if d == nil {
		terms.KeyHash, terms.BoxHash = HashOf(key), HashOf(box)
		if d, err = s.begin(terms); err != nil {
			return nil, err
		}
		defer s.party.release(d)
	}
	return s.offer(ctx, d, key, box)
}

// draft asks the escrow for a quote, and returns terms that lack only the box.
func (s *Seller) draft(ctx context.Context, l Listing) (Terms, error) {
	if l.FeeAllocation == "" && !l.Payout.IsZero() {
		l.FeeAllocation = FeeExplicit
	}
	if err := errors.Join(l.Buyer.Validate(), validatePrice(l.Price, l.FeeAllocation, l.Payout)); err != nil {
		return Terms{}, ErrBadTerms.WithCause(err)
	}
	if len(l.Content) > MaxContentSize {
		return Terms{}, because(ErrBadTerms, "the content has %d bytes, and the limit is %d", len(l.Content), MaxContentSize)
	}
	if l.Lifetime = cmp.Or(l.Lifetime, 24*time.Hour); l.Lifetime < 2*payMargin {
		return Terms{}, because(ErrBadTerms, "an offer must last at least %s", 2*payMargin)
	}
	asked := quote{V: messageVersion, Rail: s.cfg.Network, Asset: l.Asset, Price: l.Price, SellerHandle: s.cfg.Handle, BuyerHandle: l.BuyerHandle}
	reply, err := s.cfg.Agent.Ask(ctx, s.cfg.Escrow, asked, mailbox.WithKind(kindQuote))
	if err != nil {
		return Terms{}, fmt.Errorf("ask the escrow for its fee: %w", err)
	}
	q, err := decode[quote](reply)
	switch {
	case err != nil:
		return Terms{}, err
	case q.Refusal != nil:
		return Terms{}, q.Refusal.err()
	case !respells(q.SellerHandle, asked.SellerHandle) || !respells(q.BuyerHandle, asked.BuyerHandle):
		return Terms{}, because(ErrBadMessage, "the escrow's quote names other handles")
	}
	return Terms{
		Seller: s.cfg.Agent.Peer(), Buyer: l.Buyer, Escrow: s.cfg.Escrow,
		Rail: s.cfg.Network, Asset: q.Asset, SellerHandle: q.SellerHandle, BuyerHandle: q.BuyerHandle, EscrowHandle: q.EscrowHandle,
		Price: l.Price, Fee: q.Fee, FeeAllocation: l.FeeAllocation, ExplicitPayout: l.Payout,
		ContentHash: HashOf(l.Content), Expires: wiretime.Truncate(time.Now().Add(l.Lifetime)),
	}, nil
}

// respells reports whether a rail may have read typed as handle.
func respells(handle, typed string) bool {
	typed = strings.TrimSpace(typed)
	return strings.EqualFold(handle, typed) || strings.EqualFold(handle, "0x"+typed)
}

// claim takes up an unfinished sale of the same listing, if nobody waits for it.
func (s *Seller) claim(draft Terms) *deal {
	p := s.party
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, d := range p.ledger.open {
		if d.ContentHash != draft.ContentHash || p.claimed[id] {
			continue
		}
		same := d.Terms
		same.Nonce, same.BoxHash, same.KeyHash, same.Fee, same.Expires = "", Hash{}, Hash{}, draft.Fee, draft.Expires
		if same == draft {
			p.claimed[id] = true
			return d
		}
	}
	return nil
}

func (s *Seller) begin(terms Terms) (*deal, error) {
	c, err := signTerms(s.cfg.Agent.Identity(), terms)
	if err != nil {
		return nil, err
	}
	p := s.party
	p.mu.Lock()
	p.claimed[c.id] = true
	p.mu.Unlock()
	if err := p.commit(partyEvent{Type: partyOffered, Trade: c.id, Terms: c.raw}); err != nil {
		return nil, err
	}
	return p.dealWith(c.Escrow, c.id), nil
}

func (s *Seller) offer(ctx context.Context, d *deal, key, box []byte) (*Receipt, error) {
	p, offer := s.party, offerMessage{about: aboutTrade(d.id), Terms: d.raw, Key: key}
	refused, err := p.insist(ctx, d, kindOffer, offer, true, func(d deal) bool { return d.state != "" })
	if refused != nil {
		return nil, p.abandon(d, refused)
	}
	if err != nil {
		return nil, err
	}
	if p.view(d).state == TradeOffered {
		p.logger.Info("the escrow has the offer", "trade", d.id, "payout", d.Payout().Amount, "expires", d.Expires)
		if err := post(ctx, p.agent, d.Buyer, kindBox, boxMessage{about: offer.about, Terms: d.raw, Box: box}); err != nil {
			return nil, fmt.Errorf("send the box: %w", err)
		}
	}
	if err := p.awaitEnd(ctx, d, kindOffer, offer, false); err != nil {
		return nil, err
	}
	receipt, err := p.result(d)
	if err != nil {
		return nil, err
	}
	return receipt, p.commit(partyEvent{Type: partyClosed, Trade: d.id})
}
