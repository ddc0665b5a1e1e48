package escrow_test

import (
	"flag"
	"regexp"
	"runtime/debug"
	"testing"
)

var thorough = flag.Bool("thorough", false, "run more seeds, every crash point on the chain, and the largest content")

func TestMain(m *testing.M) {
	if flag.Parse(); flag.Lookup("test.bench").Value.String() == "" {
		debug.SetGCPercent(800) // Each world is small and soon gone, so collections are frequent.
	}
	m.Run()
}

// A world costs ten times as much under the race detector, which -short is for. So it
// plays only the tests in which goroutines meet in a way that no other covers.
var playedWhenShort = regexp.MustCompile(`^(Benchmark.*` +
	`|TestConcurrentTradesDoNotCollide/(ledger|token)` +
	`|TestShuffledRepeatedAndForgedMessages/seed_0` +
	`|TestTheServiceDiesAtEveryPoint/payout_on_the_ledger(/after_(rail_Send|journal_sent)_#1)?` +
	`|TestTheBuyerDiesAtEveryRailCall/after_rail_Send_#1` +
	`|TestAWithdrawalHoldsUpOnlyTheDepositsThatWereWaiting` +
	`|TestTheOperatorFindsATransferThatTheScanMissed/ledger` +
	`|TestAnUnboughtOfferExpires)$`)

func skipIfShort(tb testing.TB) {
	if testing.Short() && !playedWhenShort.MatchString(tb.Name()) {
		tb.Skip("this runs without -short")
	}
}
