package directory_test

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/directory"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/internal/testkit"
)

// crowd enrols n seeds, each a carrier of its own over one shared store.
func crowd(b *testing.B, n int, probeInterval time.Duration) *mesh {
	m := newMesh(b, fleet, func(config *directory.ServerConfig) {
		config.Path, config.ProbeInterval = filepath.Join(b.TempDir(), "directory.db"), probeInterval
	})
	store, err := sqlitestore.Open(sqlitestore.Memory)
	require.NoError(b, err)
	b.Cleanup(func() { store.Close() })
	for i := range n {
		var server *carrier.Server
		seed := &carrier.SeedConfig{
			Identity:  testkit.Identity(b, fmt.Sprint("seed ", i)),
			PublicURL: m.network.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { server.ServeHTTP(w, r) })),
		}
		server, err = carrier.NewServer(carrier.ServerConfig{Store: store, Limits: carrier.FleetLimits(), Seed: seed})
		require.NoError(b, err)
		b.Cleanup(func() { server.Close() })
		_, err = m.client.Announce(b.Context(), directory.Announcement{Identity: seed.Identity, URL: seed.PublicURL})
		require.NoError(b, err)
	}
	return m
}

// BenchmarkProbe has all seeds due at every moment, which is the worst that a
// directory can meet. An op is as many probes as seeds. The figures include the
// seeds' own work; they are level across sizes if growth is linear.
func BenchmarkProbe(b *testing.B) {
	for _, n := range []int{250, 500, 1000} {
		b.Run(fmt.Sprint(n, "-seeds"), func(b *testing.B) {
			m, before := crowd(b, n, time.Millisecond), testkit.LiveBytes()
			go func() { _ = m.server.Run(context.Background()) }()
			for round := 1; b.Loop(); round++ {
				for stats := m.server.Stats(); stats.ProbesPassed < int64(round*n); stats = m.server.Stats() {
					require.Zero(b, stats.ProbesFailed)
					time.Sleep(50 * time.Millisecond)
				}
			}
			probes := float64(m.server.Stats().ProbesPassed)
			b.ReportMetric(float64(b.Elapsed())/probes/float64(testkit.Unit()), "units/probe")
			b.ReportMetric(float64(testkit.LiveBytes()-before)/1024/float64(n), "KiB/seed")
			require.NoError(b, m.server.Close())
		})
	}
}

func BenchmarkServeListing(b *testing.B) {
	m := crowd(b, 1000, 0)
	request := httptest.NewRequest(http.MethodGet, "/directory.json", nil)
	for b.Loop() {
		reply := httptest.NewRecorder()
		m.server.ServeHTTP(reply, request)
		require.Equal(b, http.StatusOK, reply.Code)
	}
	testkit.ReportUnits(b)
}

// BenchmarkParse pays for checking each key only at the largest size, which is more
// than the cache of checked keys holds.
func BenchmarkParse(b *testing.B) {
	for _, n := range []int{10, 1000, 10_000} {
		b.Run(fmt.Sprint(n, "-seeds"), func(b *testing.B) {
			var listing directory.Listing
			for i := range n {
				id := testkit.Identity(b, fmt.Sprint("seed ", i))
				listing.Seeds = append(listing.Seeds, directory.Seed{URL: fmt.Sprintf("https://%d.test", i), UUAID: id.UUAID(), PublicKey: id.PublicKey()})
			}
			data, err := json.Marshal(listing)
			require.NoError(b, err)
			for b.Loop() {
				parsed, err := directory.Parse(data)
				require.NoError(b, err)
				require.Len(b, parsed.Seeds, n)
			}
			testkit.ReportUnits(b)
		})
	}
}
