package escrow_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
)

// tripwire kills a process at one point, such as "after rail Send #1". With no
// target it only notes the points that are passed.
type tripwire struct {
	target string

	mu     sync.Mutex
	counts map[string]int
	passed []string
	dead   bool
}

func (w *tripwire) Trips(point string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.counts == nil {
		w.counts = map[string]int{}
	}
	w.counts[point]++
	point = fmt.Sprintf("%s #%d", point, w.counts[point])
	w.passed = append(w.passed, point)
	w.dead = w.dead || point == w.target
	return w.dead
}

func (w *tripwire) Dead() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.dead
}

var errDead = errors.New("the process is dead")

// mortalRail makes no call, and shows no result, past the tripwire.
type mortalRail struct {
	escrow.Rail
	wire *tripwire
}

func (r mortalRail) call(name string, call func() error) error {
	if r.wire.Trips("before rail " + name) {
		return errDead
	}
	err := call()
	if r.wire.Trips("after rail " + name) {
		return errDead
	}
	return err
}

func (r mortalRail) Head(ctx context.Context) (head uint64, err error) {
	err = r.call("Head", func() error { head, err = r.Rail.Head(ctx); return err })
	return head, err
}

// Scan counts a call that finds nothing apart, so that the others keep their numbers.
func (r mortalRail) Scan(ctx context.Context, after uint64) ([]escrow.Transfer, uint64, error) {
	transfers, next, err := r.Rail.Scan(ctx, after) // It only reads, so its place does not matter.
	name := "Scan"
	if len(transfers) == 0 {
		name = "idle Scan"
	}
	return transfers, next, r.call(name, func() error { return err })
}

func (r mortalRail) Prepare(ctx context.Context, order escrow.Order, open []escrow.Ticket) (ticket escrow.Ticket, err error) {
	err = r.call("Prepare", func() error { ticket, err = r.Rail.Prepare(ctx, order, open); return err })
	return ticket, err
}

func (r mortalRail) Send(ctx context.Context, ticket escrow.Ticket) error {
	return r.call("Send", func() error { return r.Rail.Send(ctx, ticket) })
}

func (r mortalRail) Resolve(ctx context.Context, ticket escrow.Ticket) (outcome escrow.Outcome, err error) {
	err = r.call("Resolve", func() error { outcome, err = r.Rail.Resolve(ctx, ticket); return err })
	return outcome, err
}

// survive runs a story while the service dies at the tripwire and is started again.
func (w *world) survive(wire *tripwire, story func()) {
	w.serveUntil(wire)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		story()
	}()
	restarted := false
	w.until(func() bool {
		if wire.Dead() && !restarted {
			restarted = true
			w.serve()
		}
		select {
		case <-ended:
			stats := w.service.Stats()
			return stats.Untold+stats.Deposits[escrow.DepositRefunding] == 0 && wire.Dead() == restarted
		default:
			return false
		}
	})
}

func settlesOnce(w *world, wire *tripwire) {
	w.openSeller()
	w.openBuyer()
	listing := w.listing()
	w.survive(wire, func() { w.trade(listing) })

	w.serve()
	require.NoError(w.tb, w.service.Reconcile(w.tb.Context()))
	assert.Equal(w.tb, escrow.DepositPaidOut, w.untilStill(1)[0].State)
	assert.EqualValues(w.tb, price-fee, w.gained(w.alice), "exactly one payout")
	if w.exact {
		assert.EqualValues(w.tb, -price-fee, w.gained(w.bob))
		assert.Zero(w.tb, w.gained(w.eve))
	} else if w.asset != "native" {
		assert.EqualValues(w.tb, -price, w.gained(w.bob))
		assert.EqualValues(w.tb, fee, w.gained(w.eve))
	}
}

func refundsOnce(w *world, wire *tripwire) {
	w.alice.handle = w.unpayable()
	w.openSeller()
	w.openBuyer()
	sold, bought := w.sell(w.listing()), w.buy(w.want())
	w.survive(wire, func() {
		_, err := bought()
		assert.ErrorIs(w.tb, err, escrow.ErrCancelled)
		_, err = sold()
		assert.ErrorIs(w.tb, err, escrow.ErrCancelled)
	})

	w.serve()
	require.NoError(w.tb, w.service.Reconcile(w.tb.Context()))
	assert.Equal(w.tb, escrow.DepositRefunded, w.untilStill(1)[0].State)
	if w.exact {
		assert.EqualValues(w.tb, -2*fee, w.gained(w.bob), "exactly one refund")
		assert.Zero(w.tb, w.gained(w.eve))
	} else {
		assert.EqualValues(w.tb, -fee, w.gained(w.bob), "exactly one refund")
		assert.EqualValues(w.tb, fee, w.gained(w.eve))
	}
}

// crashEverywhere plays a story once to learn its points, and then once for each that
// matches only, or under -thorough for all.
func crashEverywhere(t *testing.T, only string, play func(*testing.T, *tripwire)) {
	skipIfShort(t)
	scout := new(tripwire)
	play(t, scout)
	require.Subset(t, scout.passed, []string{"before journal started #1", "after journal prepared #1", "after rail Send #1", "after journal told #1"})
	wanted := regexp.MustCompile(only)
	for _, point := range scout.passed {
		first := strings.HasSuffix(point, " #1")
		if !first && strings.Contains(point, "idle") || !*thorough && !wanted.MatchString(point) {
			continue
		}
		t.Run(point, func(t *testing.T) {
			skipIfShort(t)
			wire := &tripwire{target: point}
			play(t, wire)
			// The scheduler decides how often the service polls and tells, whether a scan
			// finds nothing, and whether it sees a payout before the rail reports it.
			byChance := !first || strings.Contains(point, "idle") || strings.Contains(point, "spent")
			assert.True(t, wire.Dead() || byChance, "the point was not reached")
		})
	}
}

func TestTheServiceDiesAtEveryPoint(t *testing.T) {
	type story func(*world, *tripwire)
	ledger := func(story story) func(*testing.T, *tripwire) {
		return func(t *testing.T, wire *tripwire) { onLedger(t, func(_ *testing.T, w *world) { story(w, wire) }) }
	}
	token := func(story story) func(*testing.T, *tripwire) {
		return func(t *testing.T, wire *tripwire) { story(newWorld(t, chainBank(t, true)), wire) }
	}
	t.Run("payout on the ledger", func(t *testing.T) { crashEverywhere(t, "", ledger(settlesOnce)) })
	// The others leave out the points at which they are no different from the first.
	t.Run("refund on the ledger", func(t *testing.T) {
		crashEverywhere(t, `(Prepare|prepared) #2|Send|Resolve|failed|sent|told`, ledger(refundsOnce))
	})
	t.Run("payout in a token", func(t *testing.T) {
		crashEverywhere(t, `^after .*(received|Prepare|prepared|Send|Resolve|spent|sent) #1$`, token(settlesOnce))
	})
	if *thorough {
		t.Run("refund in a token", func(t *testing.T) { crashEverywhere(t, "", token(refundsOnce)) })
	}
}

func TestTheBuyerDiesAtEveryRailCall(t *testing.T) {
	for _, call := range []string{"Prepare #1", "Prepare #2", "Send #1", "Resolve #1"} {
		for _, point := range []string{"before rail " + call, "after rail " + call} {
			t.Run(point, func(t *testing.T) {
				onLedger(t, func(t *testing.T, w *world) {
					sound, wire := w.bob.rail, &tripwire{target: point}
					w.bob.rail = mortalRail{sound, wire}
					w.start()
					sold := w.sell(w.listing())
					_, err := w.buyer.Buy(w.within(time.Minute), w.want())
					require.Error(t, err)
					require.True(t, wire.Dead())

					w.bob.rail = sound
					w.openBuyer()
					assert.Equal(t, goods, must(w.buy(w.want())()).Content)
					assert.True(t, must(sold()).Settled())
					w.untilStill(1)
					assert.EqualValues(t, -price-fee, w.gained(w.bob), "exactly one payment")
				})
			})
		}
	}
}

// dearerRail has found that prices have risen since a ticket was made.
type dearerRail struct{ escrow.Rail }

func (r dearerRail) Resolve(ctx context.Context, ticket escrow.Ticket) (escrow.Outcome, error) {
	outcome, err := r.Rail.Resolve(ctx, ticket)
	if outcome.Progress == escrow.Unsent {
		outcome.Replacement = &ticket
	}
	return outcome, err
}

func TestABuyerThatComesBackTooLateDoesNotPay(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		sound := w.bob.rail
		w.bob.rail = mortalRail{sound, &tripwire{target: "before rail Send #1"}}
		w.start()
		listing := w.listing()
		listing.Lifetime = 5 * time.Minute
		sold := w.sell(listing)
		_, err := w.buyer.Buy(w.within(time.Minute), w.want())
		require.ErrorIs(t, err, context.DeadlineExceeded)
		_, err = sold()
		require.ErrorIs(t, err, escrow.ErrExpired)

		w.bob.rail = dearerRail{sound}
		w.openBuyer()
		_, err = w.buy(w.want())()
		assert.ErrorIs(t, err, escrow.ErrExpired)
		assert.Zero(t, w.gained(w.bob))
	})
}

func TestAPurchaseIsReturnedUntilItIsDone(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		w.start()
		listing := w.listing()
		listing.Lifetime = 5 * time.Minute
		first := w.trade(listing)
		w.stop()
		time.Sleep(2 * listing.Lifetime)

		w.openBuyer()
		again := must(w.buy(w.want())())
		assert.Equal(t, first, again, "neither the escrow nor the expiry matters any more")
		require.NoError(t, w.buyer.Done(again))
		w.openBuyer()
		_, err := w.buyer.Buy(w.within(time.Minute), w.want())
		assert.ErrorIs(t, err, escrow.ErrNoOffer)
	})
}

func TestASellerResumesItsOffer(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		w.start()
		_, err := w.seller.Sell(w.within(time.Minute), w.listing())
		require.ErrorIs(t, err, context.DeadlineExceeded)
		w.openSeller()
		w.trade(w.listing())
		synctest.Wait()
		assert.Len(t, w.service.Report().Trades, 1)

		w.trade(w.listing())
		assert.Equal(t, 2, w.service.Stats().Trades[escrow.TradeSettled], "a finished sale is not resumed")
	})
}
