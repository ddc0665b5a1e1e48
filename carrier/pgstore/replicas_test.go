package pgstore_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/pgstore"
	"github.com/pillar-go/pillar/internal/pgtest"
	"github.com/pillar-go/pillar/keychain"
)

func newCarrier(tb testing.TB, store carrier.Store) *carrier.Server {
	tb.Helper()
	server, err := carrier.NewServer(carrier.ServerConfig{Store: store, Limits: carrier.FleetLimits()})
	require.NoError(tb, err)
	tb.Cleanup(func() { server.Close() })
	return server
}

func listen(tb testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	tb.Cleanup(server.Close)
	return server.URL
}

func connect(tb testing.TB, id *keychain.Identity, url string) *carrier.Client {
	tb.Helper()
	client, err := carrier.NewClient(carrier.ClientConfig{Identity: id, Carriers: []string{url}})
	require.NoError(tb, err)
	tb.Cleanup(func() { client.Close() })
	return client
}

// The reader looks only when it is woken and never looks back, so a row that
// appeared late, or a wake-up that was lost, would leave it short.
func TestTwoReplicasMissNoID(t *testing.T) {
	const writers, each = 32, 50
	url := pgtest.URL(t)
	replicas := []*pgstore.Store{open(t, url, patient), open(t, url, patient)}
	woken, stop := replicas[0].Watch(bob)
	defer stop()
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		together(writers, func(writer int) {
			for i := range each {
				add(t, replicas[writer%2], record(fmt.Sprint(writer, "-", i)))
			}
		})
		add(t, replicas[1], record("last"))
	})

	seen := map[string]bool{}
	for after := int64(0); !seen["last"]; {
		await(t, woken)
		for _, row := range readAfter(t, replicas[0], after) {
			after, seen[strings.TrimSpace(string(row.Envelope))] = row.Seq, true
		}
	}
	assert.Len(t, seen, writers*each+1)
}

func TestLostListenerLosesNoWakeUp(t *testing.T) {
	t.Run("the connection is cut", func(t *testing.T) {
		url := pgtest.URL(t)
		proxy, proxied, target := pgtest.Behind(t, url)
		reader, writer := open(t, proxied, patient), open(t, url, patient)
		woken, stop := reader.Watch(bob)
		defer stop()

		proxy.Point("")
		await(t, woken) // The reader has noticed, and cannot reconnect.
		add(t, writer, record("unheard"))
		proxy.Point(target)
		awaitRows(t, reader, woken, 1)
		add(t, writer, record("heard"))
		awaitRows(t, reader, woken, 2)
	})
	t.Run("the connection goes silent", func(t *testing.T) {
		url := pgtest.URL(t)
		proxy, proxied, _ := pgtest.Behind(t, url)
		writer := open(t, url, patient)
		reader := open(t, proxied, pgstore.Config{Timeout: 3 * time.Second})
		woken, stop := reader.Watch(bob)
		defer stop()

		proxy.Silence()
		add(t, writer, record("unheard"))
		await(t, woken)
		proxy.Cut()
	})
}

// awaitRows reads after each wake-up, and only then.
func awaitRows(t *testing.T, store carrier.Store, woken <-chan struct{}, count int) {
	t.Helper()
	for {
		await(t, woken)
		if rows, _ := store.Read(t.Context(), carrier.Span{Inbox: bob, MaxRows: 10, MaxBytes: 1e6}); len(rows) == count {
			return
		}
	}
}
