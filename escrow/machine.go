package escrow

// This file is the escrow's state machine. It does no I/O, and the same code
// judges an event when it happens and when the journal is replayed.
//
// A trade:
//
//	offered ──► accepted ──► paid ──► settled     the payout is final; K is released
//	   │           │           └────► cancelled   it failed or is written off; K never is
//	   └───────────┴────────────────► expired
//
// A deposit, which is any transfer that the escrow saw arrive:
//
//	pays a trade exactly ──► paying ─────► paid-out
//	                            │ failed
//	any other from a buyer ─► refunding ──► refunded
//	                            │ failed ▲ operator
//	unclaimed, or dust ─────► held ──────┘──► kept (operator)
//
// The operator can also write off a payout or a refund that has stalled. The
// deposit is then kept, and nothing more is sent for it.
//
// What keeps the money safe:
//   - A transfer becomes one deposit, and a deposit leaves by one transfer.
//   - A deposit has at most one ticket, and that is on disk before it is sent.
//   - A ticket ends only when it is known to have paid or to be unable to. Until
//     then its deposit gets no other transfer and no refund.
//   - Nothing is sent for a deposit if money has since left the account that the
//     journal cannot explain, until the operator has looked: the journal may be an
//     older copy.

import (
	"errors"
	"fmt"
)

// TradeState is how far a trade has come.
type TradeState string

// The states of a trade. The last three are final.
const (
	TradeOffered   TradeState = "offered"
	TradeAccepted  TradeState = "accepted"
	TradePaid      TradeState = "paid"
	TradeSettled   TradeState = "settled"
	TradeCancelled TradeState = "cancelled"
	TradeExpired   TradeState = "expired"
)

// Final reports whether the trade is over.
func (s TradeState) Final() bool {
	return s == TradeSettled || s == TradeCancelled || s == TradeExpired
}

// DepositState is where a deposit is going.
type DepositState string

// The states of a deposit. The last three are final.
const (
	DepositPaying    DepositState = "paying"
	DepositRefunding DepositState = "refunding"
	DepositHeld      DepositState = "held"
	DepositPaidOut   DepositState = "paid-out"
	DepositRefunded  DepositState = "refunded"
	DepositKept      DepositState = "kept"
)

// Final reports whether the escrow has done with the deposit.
func (s DepositState) Final() bool { return !s.moving() && s != DepositHeld }

func (s DepositState) moving() bool { return s == DepositPaying || s == DepositRefunding }

type eventType string

const (
	eventStarted eventType = "started" // Header, Position
	eventScanned eventType = "scanned" // Position
	eventSpent   eventType = "spent"   // Transfer: it left the account, and has closed no deposit yet

	eventOffered  eventType = "offered"  // Trade, Terms, SealedKey
	eventAccepted eventType = "accepted" // Trade, Acceptance, Position
	eventExpired  eventType = "expired"  // Trade
	eventTold     eventType = "told"     // Trade, News

	eventReceived eventType = "received" // Transfer; Trade if known; Reason and Refund unless it pays
	eventPrepared eventType = "prepared" // Deposit, Ticket
	eventRepriced eventType = "repriced" // Deposit, Ticket
	eventStalled  eventType = "stalled"  // Deposit, Note
	eventSent     eventType = "sent"     // Deposit, Transfer
	eventFailed   eventType = "failed"   // Deposit, Note, Refund
	eventVoided   eventType = "voided"   // Deposit, Position: the operator knows that nothing has paid it
	eventReturned eventType = "returned" // Deposit, Refund, Position: the operator orders a refund
	eventKept     eventType = "kept"     // Deposit: the operator closes one that is held
	eventDropped  eventType = "dropped"  // Deposit: the operator writes off one that has stalled
)

var errNotAllowed = errors.New("its state does not allow it")

// apply makes one transition, or changes nothing and says why.
func (b *book) apply(e *event) (err error) {
	t, d := b.trades[e.Trade], b.deposits[e.Deposit]
	switch {
	case b.header == nil:
		if err := e.Header.requireVersion(journalVersion); err != nil {
			return err
		}
		b.header, b.start, b.position = e.Header, e.Position, e.Position
	case e.Type == eventScanned:
		b.position = max(b.position, e.Position)
	case e.Type == eventSpent && e.Transfer != nil && !b.outgoing[e.Transfer.ID]:
		b.unexplained[e.Transfer.ID] = e.Transfer
	case e.Type == eventOffered && t == nil:
		err = b.offer(e)
	case e.Type == eventReceived && e.Transfer != nil:
		err = b.receive(e, t)
	case d != nil:
		err = b.moveDeposit(e, d)
	case t != nil:
		err = b.moveTrade(e, t)
	default:
		err = errNotAllowed
	}
	if err != nil {
		return fmt.Errorf("%.20q: %w", e.Type, err)
	}
	return nil
}

func (b *book) offer(e *event) error {
	c, err := journalledTerms(e.Trade, e.Terms)
	if err == nil {
		b.setTrade(&trade{contract: c, sealedKey: e.SealedKey}, TradeOffered)
	}
	return err
}

func (b *book) moveTrade(e *event, t *trade) error {
	switch {
	case e.Type == eventAccepted && t.state == TradeOffered:
		if other := b.slots[b.slotOf(t)]; other != nil && other.state == TradeAccepted {
			return ErrHandleBusy
		}
		t.acceptance, t.acceptedAt = e.Acceptance, e.Position
		b.setTrade(t, TradeAccepted)
	case e.Type == eventExpired && (t.state == TradeOffered || t.state == TradeAccepted):
		b.setTrade(t, TradeExpired)
	case e.Type == eventTold:
		if e.News == t.news {
			delete(b.untold, t.id)
		}
	default:
		return errNotAllowed
	}
	return nil
}

// judge finds the trade that a transfer is meant for. The reason is empty if it
// pays for that trade.
func (b *book) judge(in *Transfer) (*trade, Reason) {
	t := b.slots[slot{handle: in.From, asset: in.Asset}]
	if id := new(Hash); b.header.Memo && id.UnmarshalText([]byte(in.Memo)) == nil {
		t = b.trades[*id]
	}
	if t == nil || t.acceptance == nil || in.From != t.BuyerHandle || in.To != t.EscrowHandle || in.Asset != t.Asset {
		return nil, ReasonUnclaimed
	}
	switch due := t.Payment().Amount; {
	case in.Position <= t.acceptedAt:
		return t, ReasonTooEarly
	case t.payment != nil:
		return t, ReasonSecond
	case t.state == TradeExpired || in.Time.After(t.Expires):
		return t, ReasonTooLate
	case in.Amount.Cmp(due) < 0:
		return t, ReasonTooLittle
	case in.Amount.Cmp(due) > 0:
		return t, ReasonTooMuch
	}
	return t, ""
}

func (b *book) receive(e *event, t *trade) error {
	in := e.Transfer
	meant, reason := b.judge(in)
	if b.deposits[in.ID] != nil || t != meant || e.Reason != reason || e.Refund.Cmp(in.Amount) > 0 {
		return errNotAllowed
	}
	d := &deposit{Transfer: *in, Trade: e.Trade, Reason: reason, number: len(b.deposits), trade: t, unpaidAt: in.Position}
	b.deposits[in.ID] = d
	if reason != "" {
		if t != nil {
			t.misses++
		}
		b.refundOrHold(d, e.Refund)
		return nil
	}
	t.payment = d
	d.order = Order{To: t.SellerHandle, Asset: t.Asset, Amount: t.Payout().Amount, Memo: "payout " + t.id.String()}
	b.setTrade(t, TradePaid)
	b.setDeposit(d, DepositPaying)
	return nil
}

func (b *book) moveDeposit(e *event, d *deposit) error {
	paying, refunding, held := d.State == DepositPaying, d.State == DepositRefunding, d.State == DepositHeld
	moving, inFlight := d.State.moving(), d.ticket != nil
	if e.Refund.Cmp(d.Transfer.Amount) > 0 {
		return errNotAllowed
	}
	switch {
	case e.Type == eventPrepared && moving && !inFlight, e.Type == eventRepriced && inFlight:
		if e.Ticket == nil || e.Ticket.Order != d.order {
			return errors.New("the ticket is for another order")
		}
		d.ticket, d.Problem = e.Ticket, ""
	case e.Type == eventStalled && moving:
		d.Problem = e.Note
	case e.Type == eventSent && moving:
		return b.finish(d, e.Transfer)
	case e.Type == eventFailed && paying:
		b.refundOrHold(d, e.Refund)
	case e.Type == eventFailed && refunding:
		b.setDeposit(d, DepositHeld)
		d.Problem = e.Note
	case e.Type == eventVoided && (inFlight || moving && d.Problem != ""):
		d.unpaidAt = max(d.unpaidAt, e.Position)
		b.setDeposit(d, d.State)
	case e.Type == eventReturned && (held || paying && !inFlight):
		d.unpaidAt = max(d.unpaidAt, e.Position)
		b.refundOrHold(d, e.Refund)
	case e.Type == eventKept && held:
		b.setDeposit(d, DepositKept)
	case e.Type == eventDropped && moving && d.Problem != "":
		if paying {
			d.Reason = ReasonPayoutFailed
			b.setTrade(d.trade, TradeCancelled)
		}
		b.setDeposit(d, DepositKept)
	default:
		return errNotAllowed
	}
	return nil
}

// refundOrHold turns a deposit back to its sender, or to the operator if there is
// nothing to send.
func (b *book) refundOrHold(d *deposit, refund Amount) {
	if d.State == DepositPaying {
		d.Reason = ReasonPayoutFailed
		b.setTrade(d.trade, TradeCancelled)
	}
	if refund.IsZero() {
		b.setDeposit(d, DepositHeld)
		return
	}
	d.order = Order{To: d.Transfer.From, Asset: d.Transfer.Asset, Amount: refund, Memo: "refund " + d.Transfer.ID}
	b.setDeposit(d, DepositRefunding)
}

// mayHavePaid returns a transfer that left the account unexplained while d waited, or
// nil. One that fits d's order comes first, and then the lowest id.
func (b *book) mayHavePaid(d *deposit) (found *Transfer) {
	fits := func(out *Transfer) bool { return out.Movement == d.order.SentBy(b.header.Handle) }
	for _, out := range b.unexplained {
		if out.Asset != d.order.Asset || out.Position <= d.unpaidAt {
			continue
		}
		if found == nil || fits(out) && !fits(found) || fits(out) == fits(found) && out.ID < found.ID {
			found = out
		}
	}
	return found
}

func (b *book) finish(d *deposit, out *Transfer) error {
	if out == nil || out.Movement != d.order.SentBy(b.header.Handle) {
		return errors.New("the transfer is not the one that was ordered")
	}
	if b.outgoing[out.ID] {
		return errors.New("the transfer has already closed another deposit")
	}
	b.outgoing[out.ID], d.Outgoing = true, out
	delete(b.unexplained, out.ID)
	if d.State == DepositPaying {
		b.setDeposit(d, DepositPaidOut)
		b.setTrade(d.trade, TradeSettled)
		return nil
	}
	b.setDeposit(d, DepositRefunded)
	if d.trade != nil {
		d.trade.refunds = append(d.trade.refunds, d)
		b.announce(d.trade)
	}
	return nil
}
