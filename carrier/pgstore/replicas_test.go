package pgstore_test

import (
	"context"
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
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/pgtest"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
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

func TestOutageIsRefusedAndPasses(t *testing.T) {
	url, id := pgtest.URL(t), testkit.Identity(t, "alice")
	proxy, proxied, target := pgtest.Behind(t, url)
	server := newCarrier(t, open(t, proxied, patient))
	address := listen(t, server)
	client := connect(t, id, address)
	env, err := envelope.Seal(id, envelope.Draft{To: id.Peer()})
	require.NoError(t, err)
	ask := func(method, path string) (int, string) {
		reply := httptest.NewRecorder()
		server.ServeHTTP(reply, httptest.NewRequest(method, path, strings.NewReader(string(env.Bytes()))))
		return reply.Code, reply.Body.String()
	}

	polled := make(chan error)
	go func() {
		_, err := client.Fetch(t.Context(), address, carrier.Query{Wait: 30 * time.Second})
		polled <- err
	}()
	require.Eventually(t, func() bool { return server.Stats().OpenPolls == 1 }, time.Minute, time.Millisecond)
	proxy.Point("")
	assert.ErrorIs(t, <-polled, refusal.ErrUnavailable)
	for path, method := range map[string]string{"/v1/envelopes": "POST", "/v1/health": "GET"} {
		status, body := ask(method, path)
		assert.Equal(t, http.StatusServiceUnavailable, status)
		assert.Contains(t, body, `"unavailable"`)
		assert.NotContains(t, body, proxy.Addr)
	}

	proxy.Point(target)
	require.Eventually(t, func() bool {
		status, _ := ask("GET", "/v1/health")
		return status == http.StatusOK
	}, time.Minute, 10*time.Millisecond)
	status, body := ask("POST", "/v1/envelopes")
	assert.Equal(t, http.StatusAccepted, status)
	assert.Contains(t, body, `"duplicate":false`)
}

func TestFailedCommitIsNotAcknowledged(t *testing.T) {
	url := pgtest.URL(t)
	store := open(t, url, patient)
	pgtest.Exec(t, url, `
		CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
		CREATE CONSTRAINT TRIGGER at_commit AFTER UPDATE ON pillar_totals INITIALLY DEFERRED
		FOR EACH ROW EXECUTE FUNCTION fail()`)
	_, err := store.Append(t.Context(), record(1), ample)
	assert.ErrorIs(t, err, refusal.ErrCarrierFull)
	_, err = store.Status(t.Context())
	assert.Error(t, err)

	pgtest.Exec(t, url, "DROP TRIGGER at_commit ON pillar_totals")
	status, err := store.Status(t.Context())
	assert.NoError(t, err)
	assert.Zero(t, status)
}

func TestSilentDatabaseTimesOut(t *testing.T) {
	url := pgtest.URL(t)
	open(t, url, patient)
	proxy, proxied, _ := pgtest.Behind(t, url)
	store := open(t, proxied, pgstore.Config{Timeout: 3 * time.Second})
	defer proxy.Cut()
	add(t, store, record(1))
	proxy.Silence()
	// The pool may notice first and reconnect; what counts is an answer, and a true one.
	_, err := store.Append(context.WithoutCancel(t.Context()), record(2), ample)
	rows := readAfter(t, open(t, url, patient), 0)
	assert.Equal(t, err == nil, len(rows) == 2, "%v", err)
}

func TestReadOnlyDatabaseIsUnhealthy(t *testing.T) {
	url := pgtest.URL(t)
	open(t, url, patient)
	_, err := open(t, pgtest.With(url, "default_transaction_read_only", "on"), patient).Status(t.Context())
	assert.ErrorContains(t, err, "read-only")
}
