package escrow

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

const (
	sellerJournalVersion = "pillar-escrow-seller/1"
	buyerJournalVersion  = "pillar-escrow-buyer/1"
)

// deal is a trade as a seller or a buyer knows it.
type deal struct {
	contract
	// state is the escrow's latest word. Only a final one is journalled.
	state   TradeState
	refused error

	// The rest is a buyer's: K once it has come, and its payment on the way or made.
	sealedKey []byte
	ticket    *Ticket
	payment   string
}

// hear takes in a status that is not final. An old one changes nothing.
func (d *deal) hear(st status) {
	order := []TradeState{TradeOffered, TradeAccepted, TradePaid}
	switch {
	case d.state.Final():
	case st.Refusal != nil:
		d.refused = st.Refusal.err()
	case slices.Index(order, st.State) > slices.Index(order, d.state):
		d.state = st.State
	}
}

func (d *deal) hasPaid() bool { return d.ticket != nil || d.payment != "" }

type partyEventType string

const (
	partyStarted  partyEventType = "started"  // Header
	partyOffered  partyEventType = "offered"  // Trade, Terms
	partyPrepared partyEventType = "prepared" // Trade, Ticket
	partySent     partyEventType = "sent"     // Trade, Transfer
	partyFailed   partyEventType = "failed"   // Trade: the ticket is no longer followed
	partyEnded    partyEventType = "ended"    // Trade, State; SealedKey for a buyer
	partyClosed   partyEventType = "closed"   // Trade: the caller has had the result
)

// partyEvent is one entry in a seller's or a buyer's journal.
type partyEvent struct {
	Type  partyEventType `json:"type"`
	At    time.Time      `json:"at"`
	Trade Hash           `json:"trade,omitzero"`

	Header    *header         `json:"header,omitzero"`
	Terms     json.RawMessage `json:"terms,omitzero"`
	Ticket    *Ticket         `json:"ticket,omitzero"`
	Transfer  string          `json:"transfer,omitzero"`
	State     TradeState      `json:"state,omitzero"`
	SealedKey []byte          `json:"sealedKey,omitzero"`
}

type partyLedger struct {
	header *header
	// deals keeps the closed ones too, so that an offer is never taken twice.
	deals map[Hash]*deal
	// open and paying are those that are not closed, and those with a ticket.
	open, paying map[Hash]*deal
}

func newPartyLedger() partyLedger {
	return partyLedger{deals: map[Hash]*deal{}, open: map[Hash]*deal{}, paying: map[Hash]*deal{}}
}

func (l *partyLedger) apply(e *partyEvent) error {
	d := l.deals[e.Trade]
	switch {
	case l.header == nil:
		l.header = e.Header
		return e.Header.requireVersion(sellerJournalVersion, buyerJournalVersion)
	case e.Type == partyOffered:
		c, err := journalledTerms(e.Trade, e.Terms)
		if err == nil && d == nil {
			d = &deal{contract: c}
			l.deals[d.id], l.open[d.id] = d, d
		}
		return err
	case d == nil:
		return fmt.Errorf("%.20q is not of a known trade", e.Type)
	case e.Type == partyPrepared && d.payment == "" && e.Ticket != nil:
		d.ticket, l.paying[d.id] = e.Ticket, d
	case e.Type == partySent || e.Type == partyFailed:
		d.ticket, d.payment = nil, e.Transfer
		delete(l.paying, d.id)
	case e.Type == partyEnded:
		if !d.state.Final() {
			d.state, d.sealedKey = e.State, e.SealedKey
		}
	case e.Type == partyClosed:
		delete(l.open, d.id)
	default:
		return fmt.Errorf("%.20q: %w", e.Type, errNotAllowed)
	}
	return nil
}

// bySeniority puts a deal that has cost money first, and then the one that expires first.
func bySeniority(a, b *deal) int {
	if a.hasPaid() != b.hasPaid() {
		if a.hasPaid() {
			return -1
		}
		return 1
	}
	return cmp.Or(a.Expires.Compare(b.Expires), slices.Compare(a.id[:], b.id[:]))
}
