//go:build unix

package mailbox_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

// BenchmarkAsk times an ask and its reply over loopback, with the asker, the carrier
// and the responder each syncing to disk.
func BenchmarkAsk(b *testing.B) {
	for _, c := range []struct {
		size    int
		running bool
	}{{256, true}, {256, false}, {200 << 10, true}} {
		b.Run(fmt.Sprintf("bytes=%d/run=%t", c.size, c.running), func(b *testing.B) {
			url := startCarrier(b, b.TempDir()).url
			alice, bob := openOn(b, b.TempDir(), url), openOn(b, b.TempDir(), url)
			bob.Handle("request", echo)
			if run(b, bob); c.running {
				run(b, alice)
			}
			question := mailbox.Text(strings.Repeat("x", c.size))
			var times []time.Duration
			for b.Loop() {
				start := time.Now()
				_, err := alice.Ask(b.Context(), bob.Peer(), question)
				require.NoError(b, err)
				times = append(times, time.Since(start))
			}
			slices.Sort(times)
			b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(syncTime(b).Seconds()*1000, "fsync-ms")
		})
	}
}

// syncTime is the disk's median time for one commit. An ask waits for six in a row.
func syncTime(b *testing.B) time.Duration {
	file, err := os.Create(filepath.Join(b.TempDir(), "probe"))
	require.NoError(b, err)
	defer file.Close()
	times := make([]time.Duration, 101)
	for i := range times {
		start := time.Now()
		_, err := file.Write(make([]byte, 32<<10))
		require.NoError(b, errors.Join(err, file.Sync()))
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[len(times)/2]
}

// BenchmarkDrain has a handler work off b.N messages of 256 bytes that wait at a
// carrier in another process. Run it with -benchtime 100000x.
func BenchmarkDrain(b *testing.B) {
	for _, senders := range []int{1, 100} {
		b.Run("senders="+strconv.Itoa(senders), func(b *testing.B) {
			home, carrierDir := b.TempDir(), b.TempDir()
			setup, err := mailbox.Home(home).SetUp(b.Context(), mailbox.SetupConfig{})
			require.NoError(b, err)
			id := setup.Identity
			fillCarrier(b, carrierDir, id.Peer(), senders)
			bob := openOn(b, home, startCarrier(b, carrierDir).url)

			var handled atomic.Int64
			done := make(chan struct{})
			bob.Handle("message", func(context.Context, *mailbox.Message) error {
				if handled.Add(1) == int64(b.N) {
					close(done)
				}
				return nil
			})
			unit, before := testkit.Unit(), cpuTime(b)
			b.ResetTimer()
			run(b, bob)
			peak := peakHeap(done)
			b.StopTimer()
			b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N)/float64(unit), "cpu-units/op")
			b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
		})
	}
}

func fillCarrier(b *testing.B, dir string, to keychain.Peer, senders int) {
	store, err := sqlitestore.Open(filepath.Join(dir, "carrier.db"))
	require.NoError(b, err)
	defer store.Close()
	ids := make([]*keychain.Identity, senders)
	for i := range ids {
		ids[i] = testkit.Identity(b, strconv.Itoa(i))
	}
	var appends errgroup.Group
	appends.SetLimit(256)
	for i := range b.N {
		from := ids[i%senders]
		env := seal(b, from, envelope.Draft{To: to, Payload: fmt.Appendf(nil, `{"text":"%0175d","_from":%q}`, i, from)})
		appends.Go(func() error {
			_, err := store.Append(b.Context(), carrier.Record{Sender: from.UUAID(), Recipient: to.UUAID, ID: env.ID(), Envelope: env.Bytes()},
				carrier.Quota{TotalBytes: math.MaxInt64})
			return err
		})
	}
	require.NoError(b, appends.Wait())
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func peakHeap(done <-chan struct{}) (peak uint64) {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for ticks := time.Tick(50 * time.Millisecond); ; {
		metrics.Read(sample)
		peak = max(peak, sample[0].Value.Uint64())
		select {
		case <-ticks:
		case <-done:
			return peak
		}
	}
}

// BenchmarkInbox opens a home, fetches, lists the unread mail and closes it. The
// ledger's older entries are all read but never handled, which is the worst case.
func BenchmarkInbox(b *testing.B) {
	for _, size := range []int{100, 1_000_000} {
		b.Run("entries="+strconv.Itoa(size), func(b *testing.B) {
			dir := b.TempDir()
			bob := openOn(b, dir, startCarrier(b, b.TempDir()).url)
			require.NoError(b, bob.Mailbox().Exec(
				fmt.Sprintf(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
					INSERT INTO entries SELECT i, 0, i, printf('env-%%025d', i), printf('%%59s', 'peer'), zeroblob(32), 'message', zeroblob(32), zeroblob(32) FROM n`, size),
				`INSERT INTO bodies SELECT seq, '', 0, zeroblob(100), zeroblob(900) FROM entries`,
				`INSERT INTO queue (seq, sender, kind, unread, unacked) SELECT seq, peer, kind, 0, 0 FROM entries`))
			_, err := bob.Send(b.Context(), bob.Peer(), mailbox.Text("unread"))
			require.NoError(b, err)
			require.NoError(b, bob.Close())
			syscall.Sync() // Or the timed fsyncs would wait for the set-up's writes.

			for b.Loop() {
				// Unlocking the keychain would take most of the time, and hide the rest.
				agent, err := mailbox.OpenHome(dir, mailbox.HomeConfig{Identity: bob.Identity()})
				require.NoError(b, err)
				_, err = agent.Fetch(b.Context())
				require.NoError(b, err)
				unread, err := agent.Mailbox().CountUnread(b.Context())
				require.NoError(b, err)
				require.Len(b, entries(b, agent, mailbox.Query{Unread: true}), unread)
				require.Equal(b, 1, unread)
				require.NoError(b, agent.Close())
			}
		})
	}
}
