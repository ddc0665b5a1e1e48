package escrow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/refusal"
)

// Every message may come twice, late or never. So each one to the escrow is
// answered with the trade's whole status, and a party that waits repeats its last.
const (
	kindQuote    = "request:escrow.quote" // seller → escrow
	kindOffer    = "escrow.offer"         // seller → escrow
	kindBox      = "escrow.box"           // seller → buyer
	kindAccept   = "escrow.accept"        // buyer → escrow
	kindPaid     = "escrow.paid"          // buyer → escrow
	kindSale     = "escrow.sale"          // escrow → seller: a status
	kindPurchase = "escrow.purchase"      // escrow → buyer: a status
)

const messageVersion = 1

// about begins every message. A quote has no trade yet.
type about struct {
	V     int  `json:"v"`
	Trade Hash `json:"trade,omitzero"`
}

func aboutTrade(id Hash) about { return about{V: messageVersion, Trade: id} }

func (a about) version() int { return a.V }

// quote goes to the escrow without EscrowHandle and Fee, and comes back with them,
// in the rail's own spelling.
type quote struct {
	about
	Rail         string `json:"rail"`
	Asset        string `json:"asset"`
	Price        Amount `json:"price"`
	SellerHandle string `json:"sellerHandle"`
	BuyerHandle  string `json:"buyerHandle"`
	EscrowHandle string `json:"escrowHandle,omitzero"`
	Fee          Amount `json:"fee,omitzero"`
	Refusal      *fault `json:"refusal,omitzero"`
}

type offerMessage struct {
	about
	Terms json.RawMessage `json:"terms"`
	Key   []byte          `json:"key"`
}

type boxMessage struct {
	about
	Terms json.RawMessage `json:"terms"`
	Box   []byte          `json:"box"`
}

type acceptMessage struct {
	about
	Acceptance json.RawMessage `json:"acceptance"`
}

// paidMessage only makes the escrow look at the rail sooner.
type paidMessage struct {
	about
	Transfer string `json:"transfer"`
}

// status is the offer-ack, the accept-ack and the release in one. It has either a
// state or a refusal.
type status struct {
	about
	State   TradeState `json:"state,omitzero"`
	Refusal *fault     `json:"refusal,omitzero"`
	// Key goes to the buyer of a settled trade.
	Key      []byte            `json:"key,omitzero"`
	Receipts []json.RawMessage `json:"receipts,omitzero"`
}

// fault is a refusal on the wire.
type fault struct {
	Code  string `json:"code"`
	Fix   string `json:"fix"`
	Cause string `json:"cause,omitzero"`
}

func faultOf(refused *refusal.Error) *fault {
	f := &fault{Code: refused.Code, Fix: refused.Fix}
	if refused.Cause != nil {
		f.Cause = printable.Cut(refused.Cause.Error(), maxNoteSize)
	}
	return f
}

func (f *fault) err() error {
	refused := &refusal.Error{Code: printable.Cut(f.Code, maxNoteSize), Fix: printable.Cut(f.Fix, maxNoteSize)}
	if f.Cause != "" {
		refused.Cause = errors.New(printable.Cut(f.Cause, maxNoteSize))
	}
	return refused
}

type message interface{ version() int }

func decode[M message](m *mailbox.Message) (body M, err error) {
	if err := m.Decode(&body); err != nil {
		return body, ErrBadMessage.WithCause(err)
	}
	if body.version() != messageVersion {
		return body, ErrBadMessage.WithCause(fmt.Errorf("got version %d", body.version()))
	}
	return body, nil
}

// handle registers the handler for one kind of message.
func handle[M message](agent *mailbox.Agent, kind string, handler func(context.Context, *mailbox.Message, M) error) {
	agent.Handle(kind, func(ctx context.Context, m *mailbox.Message) error {
		body, err := decode[M](m)
		if err != nil {
			return mailbox.Permanent(err)
		}
		return handler(ctx, m, body)
	}, mailbox.Concurrent)
}

// post returns nil once the outbox has the message, which then reaches a carrier
// whatever happens to this process.
func post(ctx context.Context, agent *mailbox.Agent, to keychain.Peer, kind string, body message) error {
	_, err := agent.Send(ctx, to, body, mailbox.WithKind(kind))
	if errors.Is(err, mailbox.ErrQueued) {
		return nil
	}
	return err
}
