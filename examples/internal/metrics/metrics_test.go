package metrics

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/tier"
)

func scrape(r *Registry) string {
	reply := httptest.NewRecorder()
	promhttp.HandlerFor(r.registry, promhttp.HandlerOpts{}).ServeHTTP(reply, httptest.NewRequest("GET", "/", nil))
	return reply.Body.String()
}

func ExampleExport() {
	type Stats struct {
		OpenPolls int
		ByTier    map[tier.Tier]int
		Refusals  map[string]int64
	}
	registry := AddFlag(&cobra.Command{})
	Export(registry, "demo", func() Stats {
		return Stats{OpenPolls: 2, ByTier: map[tier.Tier]int{tier.Community: 3}, Refusals: map[string]int64{"busy": 1}}
	}, "OpenPolls", "ByTier")

	for line := range strings.Lines(scrape(registry)) {
		if !strings.HasPrefix(line, "# HELP") {
			fmt.Print(line)
		}
	}
	// Output:
	// # TYPE pillar_demo_by_tier gauge
	// pillar_demo_by_tier{tier="community"} 3
	// # TYPE pillar_demo_open_polls gauge
	// pillar_demo_open_polls 2
	// # TYPE pillar_demo_refusals_total counter
	// pillar_demo_refusals_total{code="busy"} 1
}

func TestExportRefusesAtOnceWhatItCannotPublish(t *testing.T) {
	type stats struct{ Name string }
	assert.Panics(t, func() {
		Export(AddFlag(&cobra.Command{}), "a", func() carrier.Stats { return carrier.Stats{} }, "Renamed")
	})
	assert.Panics(t, func() { Export(AddFlag(&cobra.Command{}), "a", func() stats { return stats{} }) })
}

// slowStore takes 4 ms over a commit, and stall over its status.
type slowStore struct {
	carrier.Store
	stall time.Duration
}

func (s *slowStore) Append(ctx context.Context, record carrier.Record, quota carrier.Quota) (carrier.Appended, error) {
	defer time.Sleep(4 * time.Millisecond)
	return s.Store.Append(ctx, record, quota)
}

func (s *slowStore) Status(ctx context.Context) (carrier.StoreStatus, error) {
	defer time.Sleep(s.stall)
	return s.Store.Status(ctx)
}

func TestStoreIsTimedAndItsHealthReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sqlite, err := sqlitestore.Open(sqlitestore.Memory)
		require.NoError(t, err)
		defer sqlite.Close()
		registry, slow := AddFlag(&cobra.Command{}), &slowStore{Store: sqlite}
		registry.address = "127.0.0.1:0"
		store := registry.Store(slow)
		poll := func(meanwhile func()) {
			_, stop := store.Watch("bob")
			defer stop()
			time.Sleep(time.Second)
			meanwhile()
			_, err := store.Read(t.Context(), carrier.Span{Inbox: "bob", MaxRows: 1, MaxBytes: 1})
			require.NoError(t, err)
		}
		send := func() {
			_, err := store.Append(t.Context(), carrier.Record{Recipient: "bob", ID: "1", Envelope: []byte("12345")}, carrier.Quota{TotalBytes: 9})
			require.NoError(t, err)
			time.Sleep(3 * time.Millisecond)
		}
		poll(send)
		poll(send) // A duplicate, and a row that was there before the poll.

		for _, line := range []string{
			"commit_seconds_count 1", "commit_seconds_sum 0.004", "wake_seconds_count 1", "wake_seconds_sum 0.007",
			"store_bytes 5", "store_envelopes 1", "store_up 1",
		} {
			assert.Contains(t, scrape(registry), "\npillar_carrier_"+line+"\n")
		}

		slow.stall = time.Minute
		assert.Contains(t, scrape(registry), "\npillar_carrier_store_up 0\n")
		time.Sleep(time.Minute)
		synctest.Wait()
		slow.stall = 0
		require.NoError(t, sqlite.Close())
		assert.Contains(t, scrape(registry), "\npillar_carrier_store_up 0\n")
		assert.NotContains(t, scrape(registry), "store_bytes")
	})
}
