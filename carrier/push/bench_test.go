package push_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
)

// BenchmarkWatch has one relay watch a carrier over loopback. An op is one envelope
// to each identity, until every one is pushed. The figures include the sender and
// the carrier; they are level across sizes if growth is linear.
func BenchmarkWatch(b *testing.B) {
	for _, n := range []int{500, 1000, 2000} {
		b.Run(fmt.Sprint(n, "-identities"), func(b *testing.B) { benchmarkWatch(b, n) })
	}
}

func benchmarkWatch(b *testing.B, n int) {
	store := must(sqlitestore.Open(sqlitestore.Memory))
	defer store.Close()
	mail := must(carrier.NewServer(carrier.ServerConfig{Store: store, Limits: carrier.FleetLimits()}))
	host := httptest.NewServer(mail)
	defer host.Close()
	defer mail.Close()

	var unpushed sync.WaitGroup
	r := newRig(b, func(config *push.ServerConfig) {
		config.Path, config.Carriers, config.HTTPClient = filepath.Join(b.TempDir(), "push.db"), []string{host.URL}, nil
		config.Limits, config.Window = push.FleetLimits(), time.Millisecond
		config.Platforms[push.Android] = push.Route{Provider: push.ProviderFunc(func(_ context.Context, wake push.Wake) error {
			unpushed.Add(-wake.Envelopes)
			return nil
		})}
	})
	defer r.server.Close()
	ids := make([]*keychain.Identity, n)
	for i := range ids {
		ids[i] = testkit.Identity(b, fmt.Sprint("user ", i))
	}
	forEach := func(do func(*keychain.Identity) error) {
		var group errgroup.Group
		group.SetLimit(32)
		for _, id := range ids {
			group.Go(func() error { return do(id) })
		}
		require.NoError(b, group.Wait())
	}

	before, started := testkit.LiveBytes(), time.Now()
	go func() { _ = r.server.Run(context.Background()) }()
	forEach(func(id *keychain.Identity) error {
		_, err := r.client.Register(b.Context(), push.Registration{Identity: id, Platform: push.Android, DeviceToken: id.String()})
		return err
	})
	require.Eventually(b, func() bool { return mail.Stats().OpenPolls == int64(n) }, 5*time.Minute, 5*time.Millisecond)
	registering, memory := time.Since(started), testkit.LiveBytes()-before

	sender := must(carrier.NewClient(carrier.ClientConfig{Identity: r.alice, Carriers: []string{host.URL}}))
	defer sender.Close()
	for b.Loop() {
		unpushed.Add(n)
		forEach(func(id *keychain.Identity) error {
			_, err := sender.Deliver(b.Context(), must(envelope.Seal(r.alice, envelope.Draft{To: id.Peer()})))
			return err
		})
		unpushed.Wait()
	}
	perIdentity := float64(n) * float64(testkit.Unit())
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/perIdentity, "units/push")
	b.ReportMetric(float64(registering)/perIdentity, "units/registration")
	b.ReportMetric(float64(memory)/1024/float64(n), "KiB/identity")
}
