package escrow_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/escrow/zilligon"
)

// keyedRail makes a wallet prove its handle as a chain does, and not by memo.
type keyedRail struct{ escrow.Rail }

func (r keyedRail) Prover() escrow.Prover { return r }

func (r keyedRail) Prove(_ context.Context, trade escrow.Hash) (string, error) {
	return r.Handle() + trade.String(), nil
}

func (keyedRail) Verify(handle string, trade escrow.Hash, proof string) error {
	if proof != handle+trade.String() {
		return escrow.ErrBadProof
	}
	return nil
}

func TestShuffledRepeatedAndForgedMessages(t *testing.T) {
	seeds := 4
	if *thorough {
		seeds = 200
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := ledgerBank(t)
				if open := b.open; seed%2 == 1 {
					b.open = func(name string) escrow.Rail { return keyedRail{open(name)} }
				}
				newStorm(newWorld(t, b), uint64(seed)).run()
			})
		})
	}
}

// storm is three honest trades amid mistakes, forgeries and crashes.
type storm struct {
	*world
	random          *rand.Rand
	wire            *tripwire
	seller, mallory *puppet
	buyers          map[*draft]*puppet
	drafts          []*draft
	// stolen names mallory as the buyer, and bob's handle.
	stolen *draft
}

func newStorm(w *world, seed uint64) *storm {
	s := &storm{world: w, random: rand.New(rand.NewPCG(seed, 7)), seller: w.puppet(w.alice), mallory: w.puppet(w.join("mallory")), buyers: map[*draft]*puppet{}}
	bob, carol := w.puppet(w.bob), w.puppet(w.join("carol"))
	for _, buyer := range []*puppet{bob, bob, carol} {
		d := w.draft(buyer.member)
		s.drafts, s.buyers[d] = append(s.drafts, d), buyer
	}
	s.stolen = w.draft(s.mallory.member, func(d *draft) { d.BuyerHandle = w.bob.handle })
	return s
}

func (s *storm) restart() {
	points := []string{
		"journal offered", "journal accepted", "journal received", "journal scanned", "journal prepared", "journal sent", "journal told",
		"rail Scan", "rail Prepare", "rail Send", "rail Resolve",
	}
	side := []string{"before", "after"}[s.random.IntN(2)]
	s.wire = &tripwire{target: fmt.Sprintf("%s %s #%d", side, points[s.random.IntN(len(points))], 1+s.random.IntN(2))}
	s.serveUntil(s.wire)
}

func (s *storm) moves() (moves []func()) {
	mail := func(from *puppet, kind string, body wire) func() {
		return func() { s.send(from.member, s.eve, kind, body) }
	}
	moves = append(moves, s.restart, mail(s.seller, "escrow.offer", s.stolen.offer()), mail(s.mallory, "escrow.accept", s.stolen.accept(s.mallory.member)))
	for _, d := range s.drafts {
		buyer, memo := s.buyers[d], d.id.String()
		cheaper := d.offer()
		cheaper.Terms = []byte(strings.Replace(string(d.signed), `"1000"`, `"10"`, 1))
		honest := []func(){
			mail(s.seller, "escrow.offer", d.offer()), mail(buyer, "escrow.accept", d.accept(buyer.member)), mail(buyer, "escrow.paid", d.paid()),
		}
		moves = slices.Concat(moves, honest, honest, honest, []func(){
			func() { s.pay(buyer.member, price, memo) },
			func() { s.pay(buyer.member, price, memo) },
			func() { s.pay(buyer.member, 1+s.random.Uint64N(2*price), memo) },
			func() { s.pay(s.mallory.member, price, memo) },
			mail(s.seller, "escrow.offer", cheaper),
			mail(s.mallory, "escrow.offer", d.offer()),
			mail(s.mallory, "escrow.accept", d.accept(buyer.member)),
			mail(s.mallory, "escrow.paid", d.paid()),
			mail(buyer, "escrow.accept", d.accept(s.mallory.member)),
			mail(s.seller, "escrow.paid", d.paid()),
		})
	}
	s.random.Shuffle(len(moves), func(i, j int) { moves[i], moves[j] = moves[j], moves[i] })
	return moves
}

func (s *storm) run() {
	s.restart()
	for _, move := range s.moves() {
		move()
		if s.random.IntN(3) > 0 {
			time.Sleep(time.Duration(s.random.Int64N(int64(2 * s.poll))))
		}
		if s.wire.Dead() {
			s.restart()
		}
	}
	s.serve()
	s.calm()
	s.audit()

	// Whatever the storm has left, each honest trade can still be completed.
	for range s.drafts {
		for _, d := range s.drafts {
			s.seller.ask("escrow.offer", d.offer())
			if buyer := s.buyers[d]; buyer.ask("escrow.accept", d.accept(buyer.member)) == "accepted" {
				s.pay(buyer.member, price, d.id.String())
			}
			s.calm()
		}
	}
	assert.Equal(s.tb, len(s.drafts), s.audit())
}

func (s *storm) calm() { time.Sleep(10 * s.poll) }

// audit checks the escrow by the rail's own rows, and returns the number of payouts.
func (s *storm) audit() (payouts int) {
	rows := must(must(s.ledger.Wallet(s.tb.Context(), "eve")).Rows(s.tb.Context(), 0))
	sent, owed := map[string]int{}, map[string]int64{}
	for _, row := range rows {
		switch amount := row.Amount.Big().Int64(); {
		case row.From == "eve":
			sent[row.Memo]++
			require.Equal(s.tb, 1, sent[row.Memo], row.Memo)
			if row.To != "alice" {
				owed[row.To] -= amount + fee
			}
		case row.From != zilligon.Issuer:
			owed[row.From] += amount
		}
	}
	for _, d := range s.drafts {
		buyer := s.buyers[d]
		if sent["payout "+d.id.String()] == 1 {
			payouts++
			owed[buyer.handle] -= price
			assert.Equal(s.tb, d.key, buyer.key(d), "a seller was paid, so K is delivered")
		} else {
			assert.Nil(s.tb, buyer.key(d), "K is delivered only once the seller is paid")
		}
		assert.Nil(s.tb, s.mallory.key(d))
		assert.Nil(s.tb, s.seller.key(d))
	}
	assert.Nil(s.tb, s.mallory.key(s.stolen))
	assert.EqualValues(s.tb, payouts*(price-fee), s.gained(s.alice))

	var held int64
	for _, deposit := range s.service.Report().Deposits {
		if deposit.State == escrow.DepositHeld {
			held += deposit.Transfer.Amount.Big().Int64()
			owed[deposit.Transfer.From] -= deposit.Transfer.Amount.Big().Int64()
		}
	}
	assert.Equal(s.tb, held, s.gained(s.eve), "all that the escrow has is listed")
	for handle, rest := range owed {
		assert.Zero(s.tb, rest, "each unit from %s bought something, came back or is listed", handle)
	}
	return payouts
}
