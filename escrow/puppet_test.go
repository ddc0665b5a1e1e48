package escrow_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/railtest"
	"github.com/pillar-go/pillar/internal/aesgcm"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

// This file plays sellers and buyers by hand, from the formats in docs/escrow-formats.md.

type document struct {
	Version string `json:"version"`
	Body    any    `json:"body"`
}

func sign(signer *keychain.Identity, version string, body any) json.RawMessage {
	return must(signed.Sign(signer, document{version, body}, "signature"))
}

// wire has the members of every message.
type wire struct {
	V          int               `json:"v"`
	Trade      escrow.Hash       `json:"trade"`
	Terms      json.RawMessage   `json:"terms,omitzero"`
	Key        []byte            `json:"key,omitzero"`
	Box        []byte            `json:"box,omitzero"`
	Acceptance json.RawMessage   `json:"acceptance,omitzero"`
	Transfer   string            `json:"transfer,omitzero"`
	State      escrow.TradeState `json:"state,omitzero"`
	Receipts   []json.RawMessage `json:"receipts,omitzero"`
	Refusal    struct {
		Code string `json:"code"`
	} `json:"refusal,omitzero"`
}

// verdict is a status's state, or its refusal's code.
func (m wire) verdict() string { return string(m.State) + m.Refusal.Code }

// lifetime is that of a draft. Even made-up time costs polls, so it is short.
const lifetime = 30 * time.Minute

// draft is an offer by alice.
type draft struct {
	escrow.Terms
	id       escrow.Hash
	signed   json.RawMessage
	key, box []byte
}

func (w *world) draft(buyer *member, changes ...func(*draft)) *draft {
	d := &draft{key: make([]byte, 32)}
	rand.Read(d.key)
	d.box = must(aesgcm.New(d.key)).Seal(nil, make([]byte, 12), goods, nil)
	d.Terms = escrow.Terms{
		Nonce: rand.Text(), Seller: w.alice.Peer(), Buyer: buyer.Peer(), Escrow: w.eve.Peer(),
		Rail: w.eve.rail.Network(), Asset: w.asset, SellerHandle: w.alice.handle, BuyerHandle: buyer.handle, EscrowHandle: w.eve.handle,
		Price: units(price), Fee: units(fee), FeeAllocation: escrow.FeeSeller,
		ContentHash: escrow.HashOf(goods), BoxHash: escrow.HashOf(d.box), KeyHash: escrow.HashOf(d.key),
		Expires: time.Now().Add(lifetime).UTC(),
	}
	for _, change := range changes {
		change(d)
	}
	d.signed = sign(w.alice.Identity(), "pillar-escrow-terms/1", d.Terms)
	d.id = escrow.HashOf(must(signed.Canonical(document{"pillar-escrow-terms/1", d.Terms})))
	return d
}

func (d *draft) offer() wire    { return wire{V: 1, Trade: d.id, Terms: d.signed, Key: d.key} }
func (d *draft) delivery() wire { return wire{V: 1, Trade: d.id, Terms: d.signed, Box: d.box} }
func (d *draft) paid() wire     { return wire{V: 1, Trade: d.id, Transfer: "1"} }

func (d *draft) accept(m *member) wire {
	body := struct {
		Trade escrow.Hash `json:"trade"`
		Proof string      `json:"proof,omitzero"`
	}{Trade: d.id}
	if prover := m.rail.Prover(); prover != nil {
		body.Proof = must(prover.Prove(context.Background(), d.id))
	}
	return wire{V: 1, Trade: d.id, Acceptance: sign(m.Identity(), "pillar-escrow-acceptance/1", body)}
}

// puppet is a member that keeps every status that it is sent.
type puppet struct {
	*member
	w *world

	mu    sync.Mutex
	heard []wire
}

func (w *world) puppet(m *member) *puppet {
	p := &puppet{member: m, w: w}
	for _, kind := range []string{"escrow.sale", "escrow.purchase"} {
		m.Handle(kind, func(_ context.Context, m *mailbox.Message) error {
			var status wire
			err := m.Decode(&status)
			p.mu.Lock()
			defer p.mu.Unlock()
			p.heard = append(p.heard, status)
			return err
		})
	}
	return p
}

func (w *world) send(from, to *member, kind string, body any) {
	verbatim := json.RawMessage(must(jsonv2.Marshal(body))) // An agent would escape some characters.
	_, err := from.Send(w.tb.Context(), to.Peer(), verbatim, mailbox.WithKind(kind))
	require.NoError(w.tb, err)
}

func (p *puppet) about(trade escrow.Hash) (statuses []wire) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, status := range p.heard {
		if status.Trade == trade {
			statuses = append(statuses, status)
		}
	}
	return statuses
}

// ask sends a message to the escrow, and returns the verdict of the next status.
func (p *puppet) ask(kind string, body wire) string {
	seen := len(p.about(body.Trade))
	p.w.send(p.member, p.w.eve, kind, body)
	p.w.until(func() bool { return len(p.about(body.Trade)) > seen })
	return p.about(body.Trade)[seen].verdict()
}

// key returns the K that the puppet has been sent, if any.
func (p *puppet) key(d *draft) []byte {
	for _, status := range p.about(d.id) {
		if status.Key != nil {
			return status.Key
		}
	}
	return nil
}

func (w *world) pay(from *member, amount uint64, memo string) escrow.Transfer {
	return railtest.Pay(w.tb, from.rail, escrow.Order{To: w.eve.handle, Asset: w.asset, Amount: units(amount), Memo: memo})
}

// agree takes a draft as far as the accept-ack.
func agree(alice, bob *puppet, d *draft) *draft {
	require.Equal(alice.w.tb, "offered", alice.ask("escrow.offer", d.offer()))
	require.Equal(alice.w.tb, "accepted", bob.ask("escrow.accept", d.accept(bob.member)))
	return d
}

// stage starts the service, with alice and bob played by hand.
func (w *world) stage() (alice, bob *puppet) {
	w.serve()
	return w.puppet(w.alice), w.puppet(w.bob)
}
