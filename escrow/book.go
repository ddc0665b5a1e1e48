package escrow

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/pillar-go/pillar/keychain"
)

const journalVersion = "pillar-escrow-journal/1"

// Reason says why a deposit does not go to a seller.
type Reason string

// The reasons for a refund, or for holding a deposit.
const (
	ReasonTooLittle    Reason = "too-little"
	ReasonTooMuch      Reason = "too-much"
	ReasonTooEarly     Reason = "too-early"
	ReasonTooLate      Reason = "too-late"
	ReasonSecond       Reason = "second-payment"
	ReasonPayoutFailed Reason = "payout-failed"
	ReasonUnclaimed    Reason = "unclaimed"
)

// Trade is an offer as the escrow knows it.
type Trade struct {
	ID    Hash       `json:"id"`
	State TradeState `json:"state"`
	Terms Terms      `json:"terms"`
}

// Deposit is money that reached the escrow, and where it is going.
type Deposit struct {
	Transfer Transfer     `json:"transfer"`
	State    DepositState `json:"state"`
	// Trade is the trade that it was meant for, if that is known.
	Trade  Hash   `json:"trade,omitzero"`
	Reason Reason `json:"reason,omitzero"`
	// Problem is why it does not move on by itself.
	Problem string `json:"problem,omitzero"`
	// Outgoing is the payout or the refund, once that is final.
	Outgoing *Transfer `json:"outgoing,omitzero"`
}

// NeedsOperator reports whether the deposit is held or has stalled.
func (d *Deposit) NeedsOperator() bool { return d.State == DepositHeld || d.Problem != "" }

type trade struct {
	contract
	state      TradeState
	sealedKey  []byte
	acceptance json.RawMessage
	// acceptedAt is the rail's head at the accept. Only later transfers count.
	acceptedAt uint64
	payment    *deposit
	refunds    []*deposit
	// misses counts the buyer's deposits that did not pay for the trade.
	misses int
	// news counts the changes that the parties must hear of.
	news int
}

type deposit struct {
	Deposit
	number int // In order of arrival.
	trade  *trade
	// order is what is to be sent, and ticket the attempt that may have paid it.
	order  Order
	ticket *Ticket
	// unpaidAt is a position up to which nothing is known to have left for it.
	unpaidAt uint64
}

// slot is what can have one unpaid offer at a time. Where a memo is the proof,
// anyone can name any handle, so each buyer has its own slot and none can
// occupy another's.
type slot struct{ handle, asset, buyer string }

// book is an escrow's whole state. Only [book.apply] changes it.
type book struct {
	header *header
	// start is the rail's head when the journal began, and position how far it is scanned.
	start, position uint64

	trades   map[Hash]*trade
	deposits map[string]*deposit
	// outgoing holds the id of every payout and refund.
	outgoing map[string]bool
	// unexplained holds what else the scan has seen leave the account.
	unexplained map[string]*Transfer

	slots        map[slot]*trade // The trade that was last accepted in each.
	unpaid       map[Hash]*trade
	unpaidBy     map[keychain.PublicKey]int
	paidSellers  map[keychain.PublicKey]bool
	untold       map[Hash]*trade
	moving       map[string]*deposit // Paying or refunding.
	tradeCount   map[TradeState]int
	depositCount map[DepositState]int
}

func newBook() *book {
	return &book{
		trades: map[Hash]*trade{}, deposits: map[string]*deposit{}, outgoing: map[string]bool{},
		slots: map[slot]*trade{}, unpaid: map[Hash]*trade{}, unpaidBy: map[keychain.PublicKey]int{},
		untold: map[Hash]*trade{}, moving: map[string]*deposit{},
		unexplained: map[string]*Transfer{}, paidSellers: map[keychain.PublicKey]bool{},
		tradeCount: map[TradeState]int{}, depositCount: map[DepositState]int{},
	}
}

func (b *book) slotOf(t *trade) slot {
	s := slot{handle: t.BuyerHandle, asset: t.Asset}
	if b.header.Memo {
		s.buyer = t.Buyer.UUAID.LocalID()
	}
	return s
}

// setTrade changes a trade's state and keeps the indexes in step.
func (b *book) setTrade(t *trade, state TradeState) {
	if t.state != "" {
		b.tradeCount[t.state]--
	}
	b.tradeCount[state]++
	t.state = state

	seller := t.Seller.PublicKey
	switch state {
	case TradeOffered:
		b.trades[t.id], b.unpaid[t.id] = t, t
		b.unpaidBy[seller]++
	case TradeAccepted:
		b.slots[b.slotOf(t)] = t
	case TradeSettled:
		b.paidSellers[seller] = true
	case TradePaid, TradeExpired:
		delete(b.unpaid, t.id)
		if b.unpaidBy[seller]--; b.unpaidBy[seller] == 0 {
			delete(b.unpaidBy, seller)
		}
	}
	if state.Final() {
		b.announce(t)
	}
}

// setDeposit changes a deposit's state, which ends any attempt to send it.
func (b *book) setDeposit(d *deposit, state DepositState) {
	if d.State != "" {
		b.depositCount[d.State]--
	}
	b.depositCount[state]++
	d.State, d.ticket, d.Problem = state, nil, ""

	if state.moving() {
		b.moving[d.Transfer.ID] = d
	} else {
		delete(b.moving, d.Transfer.ID)
	}
}

func (b *book) announce(t *trade) {
	t.news++
	b.untold[t.id] = t
}

// header is a journal's first entry. It ties the journal to one account.
type header struct {
	Version string         `json:"version"`
	Owner   keychain.UUAID `json:"owner"`
	Rail    string         `json:"rail,omitzero"`
	Handle  string         `json:"handle,omitzero"`
	Memo    bool           `json:"memo,omitzero"`
}

// requireVersion judges a journal's first entry, whose header may be nil.
func (h *header) requireVersion(known ...string) error {
	if h == nil {
		return errors.New("the journal has no header")
	}
	if !slices.Contains(known, h.Version) {
		return because(ErrWrongJournal, "it is a %.64q, and this release reads %s here", h.Version, strings.Join(known, " or "))
	}
	return nil
}

func (h *header) require(own header) error {
	if *h != own {
		return because(ErrWrongJournal, "it is the %s of %s, with handle %q on %q", h.Version, h.Owner, h.Handle, h.Rail)
	}
	return nil
}

// event is one journal entry. Which members it has depends on its type.
type event struct {
	Type    eventType `json:"type"`
	At      time.Time `json:"at"`
	Trade   Hash      `json:"trade,omitzero"`
	Deposit string    `json:"deposit,omitzero"`

	Header     *header         `json:"header,omitzero"`
	Terms      json.RawMessage `json:"terms,omitzero"`
	SealedKey  []byte          `json:"sealedKey,omitzero"`
	Acceptance json.RawMessage `json:"acceptance,omitzero"`
	Position   uint64          `json:"position,omitzero,string"`
	Transfer   *Transfer       `json:"transfer,omitzero"`
	Reason     Reason          `json:"reason,omitzero"`
	Refund     Amount          `json:"refund,omitzero"`
	Ticket     *Ticket         `json:"ticket,omitzero"`
	Note       string          `json:"note,omitzero"`
	News       int             `json:"news,omitzero"`
}
