package escrow

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/pillar-go/pillar/escrow/internal/journal"
	"github.com/pillar-go/pillar/keychain"
)

// Report lists all that an escrow's journal holds, without the keys.
type Report struct {
	Escrow keychain.UUAID `json:"escrow"`
	Rail   string         `json:"rail"`
	Handle string         `json:"handle"`
	// Trades are in order of expiry, and Deposits in order of arrival.
	Trades   []Trade   `json:"trades"`
	Deposits []Deposit `json:"deposits"`
}

// ReadReport reads the journal at path, which a running service may have open.
func ReadReport(path string) (Report, error) {
	b := newBook()
	err := journal.Read(path, func(e *event) error {
		err := b.apply(e)
		if t := b.trades[e.Trade]; t != nil {
			t.raw, t.sealedKey = nil, nil // A report signs no receipt, and these are much of a trade's size.
		}
		return err
	})
	if err != nil || b.header == nil {
		return Report{}, err
	}
	return b.report(), nil
}

// Report lists the service's trades and deposits.
func (s *Service) Report() Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.book.report()
}

func (b *book) report() Report {
	r := Report{
		Escrow: b.header.Owner, Rail: b.header.Rail, Handle: b.header.Handle,
		Trades: make([]Trade, 0, len(b.trades)), Deposits: make([]Deposit, len(b.deposits)),
	}
	for _, t := range slices.SortedFunc(maps.Values(b.trades), func(a, b *trade) int {
		return cmp.Or(a.Expires.Compare(b.Expires), slices.Compare(a.id[:], b.id[:]))
	}) {
		r.Trades = append(r.Trades, Trade{ID: t.id, State: t.state, Terms: t.Terms})
	}
	for _, d := range b.deposits {
		r.Deposits[d.number] = d.Deposit
		if d.Outgoing != nil {
			r.Deposits[d.number].Outgoing = new(*d.Outgoing)
		}
	}
	return r
}

// Deal is a trade as a seller or a buyer knows it.
type Deal struct {
	ID Hash `json:"id"`
	// State is set once the escrow has said that the trade is over.
	State TradeState `json:"state,omitzero"`
	Terms Terms      `json:"terms"`
	// Paid reports whether a buyer's payment is made or on its way.
	Paid bool `json:"paid,omitzero"`
	// Open reports whether [Seller.Sell] or [Buyer.Buy] would take it up again.
	Open bool `json:"open"`
}

// ReadDeals lists, in order of expiry, the trades in the folder of a seller or a
// buyer, which may be running.
func ReadDeals(dir string) ([]Deal, error) {
	ledger := newPartyLedger()
	if err := journal.Read(filepath.Join(dir, partyJournal), ledger.apply); err != nil {
		return nil, err
	}
	deals := make([]Deal, 0, len(ledger.deals))
	for id, d := range ledger.deals {
		deals = append(deals, Deal{ID: id, State: d.state, Terms: d.Terms, Paid: d.hasPaid(), Open: ledger.open[id] != nil})
	}
	slices.SortFunc(deals, func(a, b Deal) int {
		return cmp.Or(a.Terms.Expires.Compare(b.Terms.Expires), slices.Compare(a.ID[:], b.ID[:]))
	})
	return deals, nil
}

// Stats is a snapshot of a service for metrics. Taking one does not read the
// trades that are over.
type Stats struct {
	Trades   map[TradeState]int   `json:"trades"`
	Deposits map[DepositState]int `json:"deposits"`
	// NeedOperator counts the deposits that are held or have stalled.
	NeedOperator int `json:"needOperator"`
	// Untold counts the trades with news that is not yet in the outbox.
	Untold int `json:"untold"`
	// Position is how far the rail has been scanned.
	Position uint64 `json:"position"`
	// ReconciledAt is when a pass over the rail last succeeded. RailErrors counts
	// those that failed, and Refusals the refused messages by code, since the start.
	ReconciledAt time.Time        `json:"reconciledAt,omitzero"`
	RailErrors   int64            `json:"railErrors"`
	Refusals     map[string]int64 `json:"refusals"`
}

// Stats returns a snapshot.
func (s *Service) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := Stats{
		Trades: maps.Clone(s.book.tradeCount), Deposits: maps.Clone(s.book.depositCount),
		NeedOperator: s.book.depositCount[DepositHeld], Untold: len(s.book.untold), Position: s.scanned,
		ReconciledAt: s.reconciledAt, RailErrors: s.railErrors, Refusals: s.refusals.Counts(),
	}
	for _, d := range s.book.moving {
		if d.NeedsOperator() {
			stats.NeedOperator++
		}
	}
	return stats
}
