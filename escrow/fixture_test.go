package escrow_test

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow"
)

var record = flag.String("record", "", "write a new set of fixtures to this `folder`")

// fixtures is what the first version of each format left after the story below.
const fixtures = "testdata/v1"

func fixture(pattern string) string { return must(filepath.Glob(filepath.Join(fixtures, pattern)))[0] }

func readFixture(pattern string) []byte { return must(os.ReadFile(fixture(pattern))) }

func TestRecordFixtures(t *testing.T) {
	dir := cmp.Or(*record, t.TempDir())
	onLedger(t, func(t *testing.T, w *world) {
		w.start()
		paid := w.trade(w.listing()).Receipt.Payment // It is never done, so it stays open.
		w.pay(w.bob, price, paid.Memo)
		stray := w.pay(w.bob, 7, "")
		w.untilStill(3)
		require.NoError(t, w.settle(stray, escrow.ActionKeep, ""))

		d := w.draft(w.bob, func(d *draft) { d.ContentHash[0]++ })
		w.send(w.alice, w.eve, "escrow.offer", d.offer())
		w.send(w.alice, w.bob, "escrow.box", d.delivery())
		_, err := w.buy(w.want())()
		require.ErrorIs(t, err, escrow.ErrCheated)
		w.untilStill(4)
		w.stop()

		for _, lock := range must(filepath.Glob(filepath.Join(w.dir, "*", "*.lock"))) {
			require.NoError(t, os.Remove(lock))
		}
		require.NoError(t, os.CopyFS(dir, os.DirFS(w.dir)))
		require.Len(t, must(escrow.ReadDeals(filepath.Join(dir, "seller"))), 1)
	})
}

func TestTheFilesOfVersion1Open(t *testing.T) {
	onLedger(t, func(t *testing.T, w *world) {
		require.NoError(t, os.CopyFS(w.dir, os.DirFS(fixtures)))
		w.serve()
		report := w.service.Report()
		var deposits []string
		for _, d := range report.Deposits {
			deposits = append(deposits, fmt.Sprint(d.Transfer.Amount, " ", d.State, " ", d.Reason))
		}
		assert.Equal(t, []string{"1000 paid-out ", "1000 refunded second-payment", "7 kept unclaimed", "1000 paid-out "}, deposits)

		sales := must(escrow.ReadDeals(filepath.Join(w.dir, "seller")))
		require.Len(t, sales, 1)
		sale := sales[0]
		assert.Contains(t, report.Trades, escrow.Trade{ID: sale.ID, State: sale.State, Terms: sale.Terms})

		bob := w.puppet(w.bob)
		assert.Equal(t, "settled", bob.ask("escrow.paid", wire{V: 1, Trade: sale.ID}))
		assert.Equal(t, sale.Terms.KeyHash, escrow.HashOf(bob.about(sale.ID)[0].Key), "the sealed K opens")

		w.bob.Agent = w.net.Restart(w.bob.Agent)
		w.openBuyer()
		want := w.want()
		want.Trade = escrow.HashOf(nil)
		_, err := w.buyer.Buy(w.within(time.Second), want)
		assert.ErrorIs(t, err, escrow.ErrNoOffer)
		want.Trade = sale.ID
		assert.Equal(t, goods, must(w.buy(want)()).Content)
		assert.Zero(t, w.gained(w.bob))
	})
	assert.Equal(t, escrow.ReasonSecond, must(escrow.OpenReceipt(readFixture("buyer/*.refund-*.json"))).Reason)
	evidence, box := evidenceFixture()
	assert.Contains(t, must(escrow.OpenEvidence(evidence, box)).Fault, "other content")
}

// A journal's checksums reveal any lost line but the last.
func TestTheJournalsOfVersion1AreReadToTheirEnd(t *testing.T) {
	for party, want := range map[string][]string{
		"seller": {"settled, open false"},
		"buyer":  {"settled, open false", "settled, open true"},
	} {
		var deals []string
		for _, deal := range must(escrow.ReadDeals(filepath.Join(fixtures, party))) {
			deals = append(deals, fmt.Sprintf("%s, open %t", deal.State, deal.Open))
		}
		assert.Equal(t, want, deals, party)
	}
	onLedger(t, func(t *testing.T, w *world) {
		require.NoError(t, os.CopyFS(w.dir, os.DirFS(fixtures)))
		w.serve()
		time.Sleep(time.Minute)
		assert.Zero(t, must(w.eve.Stats()).Head.Seq, "both parties have been told of everything")
	})
	for _, path := range must(filepath.Glob(filepath.Join(fixtures, "*", "*.receipt.json"))) {
		_, err := escrow.OpenReceipt(must(os.ReadFile(path)))
		assert.NoError(t, err, path)
	}
}

func evidenceFixture() (evidence, box []byte) {
	name := filepath.Base(fixture("buyer/*.evidence.json"))
	return readFixture("buyer/" + name), readFixture("buyer/" + name[:64] + ".box")
}

func TestANewerJournalIsRefusedByName(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "journal.jsonl")
	entry := `{"type":"started","header":{"version":"pillar-escrow-journal/2"}}`
	sum := sha256.Sum256(append(make([]byte, 16), entry...))
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `{"sum":"%x","entry":%s}`+"\n", sum[:8], entry), 0o600))

	_, errService := escrow.ReadReport(path)
	_, errParty := escrow.ReadDeals(dir)
	for _, err := range []error{errService, errParty} {
		assert.ErrorIs(t, err, escrow.ErrWrongJournal)
		assert.ErrorContains(t, err, "pillar-escrow-journal/2")
	}
}

func TestNoByteOfAReceiptCanBeChanged(t *testing.T) {
	data := readFixture("seller/*.receipt.json")
	for i := 0; i < len(data); i += 7 {
		changed := bytes.Clone(data)
		changed[i] ^= 1
		_, err := escrow.OpenReceipt(changed)
		require.ErrorIs(t, err, escrow.ErrBadReceipt, "byte %d", i)
	}
}
