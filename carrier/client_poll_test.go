package carrier_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// inbox collects what Poll hands over.
type inbox struct {
	mu      sync.Mutex
	mail    []carrier.Mail
	cursors map[string]carrier.Cursor
	failing error
}

func (in *inbox) handle(_ context.Context, page *carrier.Page) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.failing != nil {
		return in.failing
	}
	in.mail, in.cursors[page.Carrier] = append(in.mail, page.Mail...), page.Cursor
	return nil
}

// after lets time pass and returns the ids that have come since the last call.
func (in *inbox) after(delay time.Duration) []string {
	time.Sleep(delay)
	synctest.Wait()
	in.mu.Lock()
	defer in.mu.Unlock()
	got := ids(in.mail)
	in.mail = nil
	return got
}

func (in *inbox) fail(err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.failing = err
}

func startPolling(t *testing.T, client *carrier.Client, config carrier.PollConfig) *inbox {
	in := &inbox{cursors: map[string]carrier.Cursor{}}
	config.Handle = in.handle
	var polling sync.WaitGroup
	polling.Go(func() { assert.ErrorIs(t, client.Poll(t.Context(), config), context.Canceled) })
	t.Cleanup(polling.Wait)
	synctest.Wait()
	return in
}

func send(t *testing.T, c *carriertest.Carrier, from, to *keychain.Identity) []string {
	t.Helper()
	env := seal(t, from, to, 1)
	require.True(t, post(t, c, env.Bytes()).Accepted)
	return []string{env.ID()}
}

func TestPollKeepsOneCursorForEachCarrier(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		network := carriertest.NewNetwork(t)
		first, second := network.NewCarrier(), network.NewCarrier()
		client := newClient(t, carrier.ClientConfig{Identity: bob}, first, second)
		early := send(t, second, alice, bob)
		second.Stop()

		in := startPolling(t, client, carrier.PollConfig{})
		time.Sleep(time.Second)
		assert.Equal(t, send(t, first, alice, bob), in.after(0))
		assert.Empty(t, in.after(24*time.Hour))
		second.Start()
		assert.Equal(t, early, in.after(21*time.Second), "retries never give up")

		resumed := startPolling(t, client, carrier.PollConfig{Cursors: maps.Clone(in.cursors)})
		assert.Equal(t, send(t, second, alice, bob), resumed.after(0))
	})
}

func TestCursorMovesOnlyOnceTheMailIsTaken(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c, errFull := carriertest.New(t), errors.New("disk full")
		var reported atomic.Bool
		in := startPolling(t, c.Client(bob), carrier.PollConfig{Report: func(_ string, err error) {
			reported.CompareAndSwap(false, errors.Is(err, errFull))
		}})
		in.fail(errFull)
		sent := send(t, c, alice, bob)
		assert.Empty(t, in.after(time.Hour))
		in.fail(nil)
		assert.Equal(t, sent, in.after(time.Minute))
		assert.True(t, reported.Load())
	})
}

func TestPollUnderADelegation(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := carriertest.New(t)
		issued, err := delegation.Issue(bob, delegation.Draft{Delegate: alice.Peer(), Kinds: []string{"inbox", "é😀\x7f"}})
		require.NoError(t, err)
		handEdited, err := delegation.Parse(bytes.ReplaceAll(issued.Bytes(), []byte(`,"`), []byte(",\r\n\"")))
		require.NoError(t, err)
		c.Intercept(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				assert.Regexp(t, `^[ -~]*$`, r.Header.Get("x-pillar-delegation"))
				next.ServeHTTP(w, r)
			})
		})
		in := startPolling(t, c.Client(alice), carrier.PollConfig{Delegation: handEdited})
		assert.Equal(t, send(t, c, alice, bob), in.after(0))
	})
}

// recordTimes notes when a carrier is read.
func recordTimes(c *carriertest.Carrier, instead http.Handler) (gaps func() []time.Duration) {
	var mu sync.Mutex
	var times []time.Time
	c.Intercept(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			mu.Lock()
			if r.Method == http.MethodGet {
				times = append(times, time.Now())
			}
			mu.Unlock()
			cmp.Or(instead, next).ServeHTTP(w, r)
		})
	})
	return func() (gaps []time.Duration) {
		mu.Lock()
		defer mu.Unlock()
		for i := 1; i < len(times); i++ {
			gaps = append(gaps, times[i].Sub(times[i-1]))
		}
		return gaps
	}
}

func TestBusyFallsBackToShortPolls(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := public(t, carrier.Limits{ReservedPollPercent: 100})
		gaps := recordTimes(c, nil)
		in := startPolling(t, c.Client(bob), carrier.PollConfig{})
		time.Sleep(10 * time.Minute)
		assert.GreaterOrEqual(t, slices.Min(gaps()), 2*time.Second)
		assert.NotEqual(t, slices.Min(gaps()), slices.Max(gaps()), "there is jitter")
		assert.Equal(t, send(t, c, alice, bob), in.after(6*time.Second))
	})
}

func TestInstantAnswersCauseNoHotLoop(t *testing.T) {
	for _, body := range []string{`{"envelopes":[]}`, `{"envelopes":[{"envelope":{}}]}`, `<html>`} {
		bubble(t, func(t *testing.T, _, bob *keychain.Identity) {
			c := carriertest.New(t)
			gaps := recordTimes(c, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
			startPolling(t, c.Client(bob), carrier.PollConfig{})
			time.Sleep(time.Minute)
			assert.GreaterOrEqual(t, slices.Min(gaps()), time.Second, body)
		})
	}
}

// counting is a carrier that numbers its rows from 1, as upstream's does.
type counting struct {
	mu   sync.Mutex
	rows [][]byte
}

func (c *counting) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	since, _ := strconv.Atoi(r.URL.Query().Get("since"))
	wait, _ := strconv.Atoi(r.URL.Query().Get("wait"))
	var page []string
	for end := time.Now().Add(time.Duration(wait) * time.Second); ; {
		c.mu.Lock()
		for i := since; i < len(c.rows); i++ {
			page = append(page, fmt.Sprintf(`{"seq":%d,"envelope":%s}`, i+1, c.rows[i]))
		}
		c.mu.Unlock()
		if len(page) > 0 || !time.Now().Before(end) || retry.Sleep(r.Context(), 400*time.Millisecond) != nil {
			break
		}
	}
	fmt.Fprintf(w, `{"envelopes":[%s],"now":0}`, strings.Join(page, ","))
}

// restore cuts the carrier back to its first rows, and adds new ones.
func (c *counting) restore(t *testing.T, kept, added int, from, to *keychain.Identity) (ids []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rows = c.rows[:kept]
	for range added {
		env := seal(t, from, to, 1)
		c.rows, ids = append(c.rows, env.Bytes()), append(ids, env.ID())
	}
	return ids
}

func TestMailArrivesAfterACarrierIsWipedOrRestored(t *testing.T) {
	for name, test := range map[string]struct{ kept, added int }{
		"wiped": {0, 1}, "wiped and level": {0, 5}, "wiped and past the cursor": {0, 8}, "restored": {3, 1}, "restored and past": {3, 4},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
				c, upstream := carriertest.New(t), &counting{}
				c.Intercept(replaceWith(upstream.ServeHTTP))
				old := upstream.restore(t, 0, 5, alice, bob)
				in := startPolling(t, c.Client(bob), carrier.PollConfig{})
				assert.Equal(t, old, in.after(10*time.Minute), "nothing comes twice from a sound carrier")

				added := upstream.restore(t, test.kept, test.added, alice, bob)
				assert.Equal(t, slices.Concat(old[:test.kept], added), in.after(2*time.Minute))
			})
		})
	}
}

func TestOurCarrierLosesNoReaderWhenWiped(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := carriertest.New(t)
		in := startPolling(t, c.Client(bob), carrier.PollConfig{})
		assert.Equal(t, send(t, c, alice, bob), in.after(5*time.Second))
		c.Wipe()
		assert.Equal(t, send(t, c, alice, bob), in.after(5*time.Second))

		// Simulated time stands still, so the clock alone would give a seq out twice.
		assert.Equal(t, send(t, c, alice, bob), in.after(0))
		c.Wipe()
		sent := append(send(t, c, alice, bob), send(t, c, alice, bob)...)
		assert.Equal(t, sent, in.after(5*time.Minute))
	})
}

func TestDrainReadsWhatIsThereAndNamesWhatFailed(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		c := carriertest.New(t)
		down := c.Network().NewCarrier()
		down.Stop()
		var sent []string
		for range 201 {
			sent = append(sent, send(t, c, alice, bob)...)
		}
		in, start := &inbox{cursors: map[string]carrier.Cursor{}}, time.Now()
		err := newClient(t, carrier.ClientConfig{Identity: bob}, c, down).Drain(t.Context(), carrier.PollConfig{
			Handle:  in.handle,
			Cursors: map[string]carrier.Cursor{c.URL + "/": {Seq: carrier.MaxSeq, Mark: "of a carrier that is gone"}},
		})
		assert.ErrorIs(t, err, refusal.ErrCarrierUnreachable)
		assert.Equal(t, sent, in.after(0))
		assert.Zero(t, time.Since(start))
	})
}

func TestOneBadEnvelopeHoldsUpNothing(t *testing.T) {
	bubble(t, func(t *testing.T, alice, bob *keychain.Identity) {
		good := seal(t, alice, bob, 1)
		rows := []struct{ envelope, code string }{
			{`"` + strings.Repeat("x", 3<<20) + `"`, "body-too-large"},
			{strings.Repeat("[", 20000) + strings.Repeat("]", 20000), "bad-json"},
			{`{"a":"` + "\xff" + `\"}]","a":2}`, "bad-json"},
			{`null`, "not-object"},
			{strings.Replace(string(good.Bytes()), "message", "massage", 1), "bad-signature"},
			{string(seal(t, bob, alice, 1).Bytes()), "wrong-recipient"},
			{string(good.Bytes()), ""},
		}
		c, upstream := carriertest.New(t), &counting{}
		c.Intercept(replaceWith(upstream.ServeHTTP))
		for _, row := range rows {
			upstream.rows = append(upstream.rows, []byte(row.envelope))
		}
		page, err := c.Client(bob).Fetch(t.Context(), c.URL, carrier.Query{})
		require.NoError(t, err)
		require.Len(t, page.Mail, len(rows))
		for i, mail := range page.Mail {
			assert.Equal(t, rows[i].code, refusal.Code(mail.Err))
			assert.LessOrEqual(t, len(mail.Raw), carrier.MaxEnvelopeBytes)
		}
		assert.Equal(t, []string{good.ID()}, ids(page.Mail))
		assert.EqualValues(t, len(rows), page.Cursor.Seq)
	})
}

func TestAHugePageIsTakenInParts(t *testing.T) {
	bubble(t, func(t *testing.T, _, bob *keychain.Identity) {
		c := carriertest.New(t)
		c.Intercept(replaceWith((&counting{rows: slices.Repeat([][]byte{fmt.Appendf(nil, `"%1048576s"`, "")}, 12)}).ServeHTTP))
		page, err := c.Client(bob).Fetch(t.Context(), c.URL, carrier.Query{})
		require.NoError(t, err)
		assert.EqualValues(t, 8, page.Cursor.Seq)
	})
}
