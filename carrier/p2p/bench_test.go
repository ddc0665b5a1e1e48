package p2p

import (
	"context"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
)

// BenchmarkLatency times a message from Send to its handler, and an ask to its reply,
// over loopback and with every store syncing to disk. The carrier speaks plain HTTP.
// On the route "fallback" the agents have nodes that do not find one another.
func BenchmarkLatency(b *testing.B) {
	for _, ask := range []bool{false, true} {
		for _, size := range []int{256, 200 << 10} {
			for _, route := range []string{"direct", "carrier", "fallback"} {
				b.Run(fmt.Sprintf("ask=%t/bytes=%d/route=%s", ask, size, route), func(b *testing.B) {
					timeMail(b, route, ask, mailbox.Text(strings.Repeat("x", size)))
				})
			}
		}
	}
}

func timeMail(b *testing.B, route string, ask bool, payload any) {
	alice, bob, server := startPair(b, route)
	handled := make(chan time.Time, 1)
	bob.Handle(mailbox.KindRequest, echo)
	bob.Handle(mailbox.KindMessage, func(context.Context, *mailbox.Message) error {
		handled <- time.Now()
		return nil
	})
	run(b, alice)
	run(b, bob)
	var times []time.Duration
	for b.Loop() {
		start := time.Now()
		if ask {
			_, err := alice.Ask(b.Context(), bob.Peer(), payload)
			require.NoError(b, err)
			times = append(times, time.Since(start))
		} else {
			_, err := alice.Send(b.Context(), bob.Peer(), payload)
			require.NoError(b, err)
			times = append(times, (<-handled).Sub(start))
		}
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
	b.ReportMetric(float64(server.Stats().Accepted)/float64(b.N), "carried/op")
	testkit.ReportUnits(b)
}

func startPair(b *testing.B, route string) (alice, bob *mailbox.Agent, server *carrier.Server) {
	store, err := sqlitestore.Open(filepath.Join(b.TempDir(), "carrier.db"))
	require.NoError(b, err)
	server, err = carrier.NewServer(carrier.ServerConfig{Store: store, Limits: carrier.FleetLimits()})
	require.NoError(b, err)
	front := httptest.NewServer(server)
	b.Cleanup(func() {
		server.Close()
		front.Close()
		store.Close()
	})
	config := Config{Listen: loopback, Limits: carrier.FleetLimits()}
	start := func() *mailbox.Agent {
		agent, err := mailbox.OpenHome(b.TempDir(), mailbox.HomeConfig{Carriers: []string{front.URL}})
		require.NoError(b, err)
		b.Cleanup(func() { agent.Close() })
		if route != "carrier" {
			node, err := Join(b.Context(), agent, config)
			require.NoError(b, err)
			b.Cleanup(func() { node.Close() })
			if route == "direct" {
				config.Bootstrap = node.Addresses()
			}
		}
		return agent
	}
	return start(), start(), server
}
