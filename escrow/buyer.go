package escrow

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

const (
	// payMargin is the least time before the expiry at which a payment is started.
	payMargin = time.Minute

	boxSuffix      = ".box"
	evidenceSuffix = ".evidence.json"
)

// BuyerConfig describes a [Buyer]. Agent, Dir, Escrow and Rail are required.
type BuyerConfig struct {
	// Agent is run and closed by the caller. It can carry one buyer.
	Agent *mailbox.Agent
	// Dir is the folder for the buyer's journal, boxes, receipts and evidence.
	Dir string
	// Escrow is trusted with the money. An offer through any other is not bought.
	Escrow keychain.Peer
	// Rail is the account that pays.
	Rail Rail
	// Sellers are those whose offers pass the agent's consent policy in any case.
	Sellers []keychain.UUAID
	// PollInterval is how often a payment in flight is looked at. The default is 2
	// seconds.
	PollInterval time.Duration
	// Logger gets each step of each trade. The default is silent.
	Logger *slog.Logger
}

// Want says which offer to buy.
type Want struct {
	// Seller is required.
	Seller keychain.UUAID
	// Asset is a name that the rail reads.
	Asset string
	// MaxPrice is required. It bounds the price and the buyer's share of the fee
	// together, but not what the rail charges the buyer for paying.
	MaxPrice Amount
	// ContentHash, if set, must be that of the terms.
	ContentHash Hash
	// Trade, if set, is the one offer that fits, as [ReadDeals] lists it.
	Trade Hash
}

// Purchase is what a buyer has got.
type Purchase struct {
	// Content has the hash that the terms promise.
	Content []byte
	Receipt *Receipt
}

// CheatedError says that a box did not give its content. It matches [ErrCheated].
type CheatedError struct {
	Evidence *Evidence
	// EvidencePath and BoxPath are the two files that [OpenEvidence] needs.
	EvidencePath, BoxPath string
}

func (e *CheatedError) Error() string { return e.Unwrap().Error() }

// Unwrap returns the failure as a refusal.
func (e *CheatedError) Unwrap() error {
	return because(ErrCheated, "%s; see %s", e.Evidence.Fault, e.EvidencePath)
}

// Buyer buys through one escrow, from one account. It is safe for concurrent use.
type Buyer struct {
	cfg   BuyerConfig
	party *party
	// turn is held from an accept until its payment is final, since a handle can
	// have only one unpaid offer.
	turn chan struct{}
}

// OpenBuyer locks the buyer's folder and registers its handlers on the agent.
func OpenBuyer(cfg BuyerConfig) (*Buyer, error) {
	if cfg.Agent == nil || cfg.Dir == "" || cfg.Rail == nil || cfg.Rail.Handle() == "" {
		return nil, errors.New("escrow: BuyerConfig needs an Agent, a Dir and a Rail with an account")
	}
	if err := cfg.Escrow.Validate(); err != nil {
		return nil, fmt.Errorf("the escrow: %w", err)
	}
	if cfg.PollInterval <= 0 {
		cfg.PollInterval = defaultPollInterval
	}
	own := header{Version: buyerJournalVersion, Rail: cfg.Rail.Network(), Handle: cfg.Rail.Handle()}
	p, err := openParty(cfg.Agent, cfg.Dir, kindPurchase, own, cfg.Logger)
	if err != nil {
		return nil, err
	}
	b := &Buyer{cfg: cfg, party: p, turn: make(chan struct{}, 1)}
	cfg.Agent.Admit(func(m *mailbox.Message) bool { return slices.Contains(cfg.Sellers, m.From.UUAID) && bringsBox(m) })
	handle(cfg.Agent, kindBox, b.onBox)
	return b, nil
}

// bringsBox reports whether m is a box, or the reference to one that travels as a blob.
func bringsBox(m *mailbox.Message) bool {
	if m.Kind != blob.Kind {
		return m.Kind == kindBox
	}
	ref, err := blob.OpenRef(m.Payload, blob.Address{EnvelopeID: m.ID, Sender: m.From.UUAID, Recipient: m.To.UUAID}, time.Time{})
	return err == nil && ref.Mail().Wraps == kindBox
}

// Close releases the folder. Close the agent first. It may be called again.
func (b *Buyer) Close() error { return b.party.journal.Close() }

// onBox stores an offer whose box is the one that its terms name.
func (b *Buyer) onBox(_ context.Context, m *mailbox.Message, offer boxMessage) error {
	p := b.party
	c, err := openTerms(offer.Terms)
	switch {
	case err != nil:
		return mailbox.Permanent(err)
	case c.Seller != m.From || c.Buyer != p.agent.Peer():
		return mailbox.Permanent(because(ErrBadMessage, "a box goes from its seller to its buyer"))
	case HashOf(offer.Box) != c.BoxHash:
		return mailbox.Permanent(because(ErrBadTerms, "the box is not the one that they name"))
	case p.dealWith(c.Escrow, c.id) != nil || tooLateToPay(&c.Terms):
		return p.journal.Sync()
	}
	if err := userfile.Replace(p.file(c.id, boxSuffix), offer.Box); err != nil {
		return err
	}
	defer p.changes.Wake(anyOffer)
	return p.commit(partyEvent{Type: partyOffered, Trade: c.id, Terms: c.raw})
}

// anyOffer is the key under which [Buyer.Buy] waits for offers.
var anyOffer Hash

func tooLateToPay(t *Terms) bool { return time.Until(t.Expires) < payMargin }

// Buy waits for an offer that fits, pays for it once the escrow has acknowledged
// the accept, and returns the checked content. Call [Buyer.Done] when that is safe.
//
// If ctx ends or the process dies, the next Buy that the offer fits resumes it and
// does not pay again. A trade that comes to nothing is [ErrExpired],
// [ErrCancelled], a [*CheatedError] or a refusal from the escrow or the rail.
func (b *Buyer) Buy(ctx context.Context, want Want) (_ *Purchase, err error) {
	if !want.Seller.Valid() || want.MaxPrice.IsZero() {
		return nil, errors.New("escrow: Want needs a Seller and a MaxPrice")
	}
	if want.Asset, err = b.cfg.Rail.ParseAsset(want.Asset); err != nil {
		return nil, err
	}
	d, err := b.awaitOffer(ctx, want)
	if err != nil {
		return nil, err
	}
	purchase, err := b.complete(ctx, d)
	if err != nil {
		b.party.release(d)
		b.party.changes.Wake(anyOffer)
	}
	return purchase, err
}

// Done deletes a purchase's box. Until then a buyer that is opened again returns
// the same purchase from Buy, so that a crash cannot lose what was paid for.
func (b *Buyer) Done(purchase *Purchase) error {
	d := b.party.dealWith(purchase.Receipt.Terms.Escrow, purchase.Receipt.Trade)
	if d == nil {
		return ErrUnknownTrade
	}
	return b.discard(d, nil)
}

// discard closes a deal, deletes its box, and returns why.
func (b *Buyer) discard(d *deal, why error) error {
	defer b.party.release(d)
	if err := b.party.abandon(d, nil); err != nil {
		return err
	}
	if err := os.Remove(b.party.file(d.id, boxSuffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return why
}

func (b *Buyer) awaitOffer(ctx context.Context, want Want) (*deal, error) {
	arrived, stop := b.party.changes.Watch(anyOffer)
	defer stop()
	var lastMisfit error
	for {
		d, stale, misfit := b.claim(want)
		for _, old := range stale {
			if err := b.discard(old, nil); err != nil {
				b.party.logger.Warn("cannot delete an expired offer", "trade", old.id, "error", err)
			}
		}
		if d != nil {
			return d, nil
		}
		if misfit != nil && (lastMisfit == nil || misfit.Error() != lastMisfit.Error()) {
			lastMisfit = misfit
			b.party.logger.Warn("waiting for a better offer", "error", misfit)
		}
		select {
		case <-arrived:
		case <-ctx.Done():
			return nil, ErrNoOffer.WithCause(errors.Join(lastMisfit, ctx.Err()))
		}
	}
}

// claim takes the most senior offer that fits and that nobody else is buying. It
// also takes those that have run out unpaid, for the caller to discard.
func (b *Buyer) claim(want Want) (fit *deal, stale []*deal, misfit error) {
	p := b.party
	p.mu.Lock()
	defer p.mu.Unlock()
	var newest *deal // Of those that do not fit.
	for _, d := range p.ledger.open {
		switch {
		case p.claimed[d.id]:
		case !d.hasPaid() && d.state != TradeSettled && tooLateToPay(&d.Terms):
			stale, p.claimed[d.id] = append(stale, d), true
		case d.Seller.UUAID != want.Seller, !want.Trade.IsZero() && d.id != want.Trade:
		case fit != nil && bySeniority(fit, d) < 0:
		case b.misfit(d, want) == nil:
			fit = d
		case newest == nil || bySeniority(newest, d) < 0:
			newest = d
		}
	}
	if fit != nil {
		p.claimed[fit.id] = true
	} else if newest != nil {
		misfit = fmt.Errorf("offer %s %w", newest.id, b.misfit(newest, want))
	}
	return fit, stale, misfit
}

func (b *Buyer) misfit(d *deal, want Want) error {
	switch cost := d.Payment().Amount; {
	case d.Escrow != b.cfg.Escrow:
		return fmt.Errorf("goes through another escrow, %s", d.Escrow)
	case d.Rail != b.cfg.Rail.Network() || d.BuyerHandle != b.cfg.Rail.Handle() || d.Asset != want.Asset:
		return fmt.Errorf("is for %.64q from %.64q on %.64q", d.Asset, d.BuyerHandle, d.Rail)
	case !want.ContentHash.IsZero() && d.ContentHash != want.ContentHash:
		return fmt.Errorf("is for other content, %s", d.ContentHash)
	case cost.Cmp(want.MaxPrice) > 0 && !d.hasPaid():
		return fmt.Errorf("costs %.80s, and the highest price is %s", cost, want.MaxPrice)
	}
	return nil
}
