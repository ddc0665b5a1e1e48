package escrow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/pillar-go/pillar/escrow/internal/journal"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/internal/wakeup"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

const partyJournal = "journal.jsonl"

// party is what a seller and a buyer share: a journal of their trades, and the
// escrow's word on each.
type party struct {
	agent  *mailbox.Agent
	dir    string
	logger *slog.Logger
	// statusKind is the kind in which the escrow writes to this side.
	statusKind string
	journal    *journal.Journal[partyEvent]
	changes    wakeup.Hub[Hash]

	mu      sync.Mutex
	ledger  partyLedger
	claimed map[Hash]bool
}

func openParty(agent *mailbox.Agent, dir, statusKind string, own header, logger *slog.Logger) (*party, error) {
	p := &party{
		agent: agent, dir: dir, statusKind: statusKind, logger: cmp.Or(logger, slog.New(slog.DiscardHandler)),
		ledger: newPartyLedger(), claimed: map[Hash]bool{},
	}
	var err error
	if p.journal, err = journal.Open(filepath.Join(dir, partyJournal), p.ledger.apply); err != nil {
		return nil, err
	}
	if own.Owner = agent.Peer().UUAID; p.ledger.header != nil {
		err = p.ledger.header.require(own)
	} else {
		err = p.commit(partyEvent{Type: partyStarted, Header: &own})
	}
	if err != nil {
		return nil, errors.Join(err, p.journal.Close())
	}
	agent.Admit(func(m *mailbox.Message) bool {
		if m.Kind != statusKind {
			return false
		}
		body, err := decode[about](m)
		return err == nil && p.dealWith(m.From, body.Trade) != nil
	})
	handle(agent, statusKind, p.onStatus)
	return p, nil
}

func (p *party) commit(e partyEvent) error {
	e.At = wiretime.Truncate(time.Now())
	p.mu.Lock()
	err := p.ledger.apply(&e)
	if err == nil {
		p.journal.Append(&e)
	}
	p.mu.Unlock()
	if err := cmp.Or(err, p.journal.Sync()); err != nil {
		return err
	}
	p.changes.Wake(e.Trade)
	return nil
}

// view returns a copy of a deal, which others may change.
func (p *party) view(d *deal) deal {
	p.mu.Lock()
	defer p.mu.Unlock()
	return *d
}

func (p *party) release(d *deal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.claimed, d.id)
}

func (p *party) dealWith(escrow keychain.Peer, id Hash) *deal {
	p.mu.Lock()
	defer p.mu.Unlock()
	if d := p.ledger.deals[id]; d != nil && d.Escrow == escrow {
		return d
	}
	return nil
}

func (p *party) onStatus(_ context.Context, m *mailbox.Message, st status) error {
	d := p.dealWith(m.From, st.Trade)
	if d == nil {
		return mailbox.Permanent(because(ErrBadMessage, "the sender is not the escrow of a trade of ours"))
	}
	settled, err := p.keepReceipts(d, st.Receipts)
	if err != nil {
		return err
	}
	if !st.State.Final() {
		p.mu.Lock()
		d.hear(st)
		p.mu.Unlock()
		p.changes.Wake(d.id)
		return nil
	}

	ended := partyEvent{Type: partyEnded, Trade: d.id, State: st.State}
	if st.State == TradeSettled {
		isBuyer := p.statusKind == kindPurchase
		if !settled || isBuyer && !d.fitsKey(st.Key) {
			return mailbox.Permanent(because(ErrBadMessage, "a settled trade comes with its receipt and its key"))
		}
		if isBuyer {
			if ended.SealedKey, err = sealKey(p.agent.Identity(), d.id, st.Key); err != nil {
				return err
			}
		}
	}
	if p.view(d).state.Final() {
		return p.journal.Sync()
	}
	return p.commit(ended)
}

// keepReceipts stores each receipt in a file, and reports whether one settles the trade.
func (p *party) keepReceipts(d *deal, receipts []json.RawMessage) (settled bool, err error) {
	for _, raw := range receipts {
		receipt, err := OpenReceipt(raw)
		if err == nil && receipt.Trade != d.id {
			err = because(ErrBadReceipt, "it is for another trade")
		}
		if err != nil {
			return false, mailbox.Permanent(err)
		}
		path := ReceiptPath(p.dir, d.id)
		if !receipt.Settled() {
			path = p.file(d.id, fmt.Sprintf(".refund-%.16s.json", HashOf([]byte(receipt.Payment.ID))))
		}
		settled = settled || receipt.Settled()
		if _, err := os.Stat(path); err == nil {
			continue
		}
		if err := userfile.Replace(path, raw); err != nil {
			return false, err
		}
	}
	return settled, nil
}

// ReceiptPath returns where a seller or a buyer whose folder is dir keeps the
// receipt of a settled trade.
func ReceiptPath(dir string, trade Hash) string {
	return filepath.Join(dir, trade.String()+".receipt.json")
}

func (p *party) file(id Hash, suffix string) string { return filepath.Join(p.dir, id.String()+suffix) }

// result returns the receipt of a trade that is over, or why there is none.
func (p *party) result(d *deal) (*Receipt, error) {
	if err := p.journal.Sync(); err != nil {
		return nil, err
	}
	switch p.view(d).state {
	case TradeCancelled:
		return nil, p.abandon(d, ErrCancelled)
	case TradeExpired:
		return nil, p.abandon(d, ErrExpired)
	}
	data, err := os.ReadFile(ReceiptPath(p.dir, d.id))
	if err != nil {
		return nil, err
	}
	return OpenReceipt(data)
}

// abandon closes a deal that has come to nothing, and returns why.
func (p *party) abandon(d *deal, why error) error {
	return cmp.Or(p.commit(partyEvent{Type: partyClosed, Trade: d.id}), why)
}

// insist sends a message to the escrow at growing intervals, and first at once if
// so told, until the deal has reached its goal or the escrow refuses.
func (p *party) insist(ctx context.Context, d *deal, kind string, body message, atOnce bool, reached func(deal) bool) (refused, err error) {
	changed, stop := p.changes.Watch(d.id)
	defer stop()
	silence := retry.Delays(time.Minute, 15*time.Minute)
	again := time.NewTimer(silence.NextBackOff())
	defer again.Stop()
	if atOnce {
		again.Reset(0)
	}
	for {
		p.mu.Lock()
		now := *d
		d.refused = nil
		p.mu.Unlock()
		switch {
		case reached(now):
			return nil, nil
		case now.refused != nil:
			return now.refused, nil
		}
		select {
		case <-ctx.Done():
			return nil, interrupted(ctx, d)
		case <-changed:
		case <-again.C:
			if err := post(ctx, p.agent, d.Escrow, kind, body); err != nil {
				return nil, err
			}
			again.Reset(silence.NextBackOff())
		}
	}
}

// awaitEnd insists until the trade is over. The escrow has taken the trade on by
// now, so a refusal can only be an old one.
func (p *party) awaitEnd(ctx context.Context, d *deal, kind string, body message, atOnce bool) error {
	for {
		refused, err := p.insist(ctx, d, kind, body, atOnce, func(d deal) bool { return d.state.Final() })
		if refused == nil {
			return err
		}
		atOnce = false
	}
}

func interrupted(ctx context.Context, d *deal) error {
	return fmt.Errorf("trade %s is still open and can be resumed: %w", d.id, ctx.Err())
}
