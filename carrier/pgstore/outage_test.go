package pgstore_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/pgstore"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/pgtest"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/refusal"
)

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

func TestReadGetsPastConnectionsThatWereCut(t *testing.T) {
	proxy, proxied, _ := pgtest.Behind(t, pgtest.URL(t))
	store := open(t, proxied, patient)
	together(16, func(i int) {
		add(t, store, record(i))
		_, err := store.Status(t.Context())
		assert.NoError(t, err)
	})
	proxy.Cut()
	assert.Len(t, readAfter(t, store, 0), 16)
}

// On a full disk PostgreSQL still updates a row in place; only growth fails.
func TestFullDiskStaysUnhealthyUntilMailFits(t *testing.T) {
	url := pgtest.URL(t)
	store := open(t, url, patient)
	pgtest.Exec(t, url, `
		CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
		CREATE TRIGGER no_room BEFORE INSERT ON pillar_envelopes
		FOR EACH ROW WHEN (octet_length(NEW.envelope) >= 100) EXECUTE FUNCTION fail()`)
	_, err := store.Append(t.Context(), record(1), ample)
	require.ErrorIs(t, err, refusal.ErrCarrierFull)
	_, err = store.Expire(t.Context(), time.Now())
	require.NoError(t, err)
	for range 2 {
		_, err = store.Status(t.Context())
		assert.ErrorIs(t, err, refusal.ErrCarrierFull)
	}

	pgtest.Exec(t, url, "DROP TRIGGER no_room ON pillar_envelopes")
	status, err := store.Status(t.Context())
	assert.NoError(t, err)
	assert.Zero(t, status)
	pgtest.Exec(t, url, "DO $$ BEGIN ASSERT NOT EXISTS (SELECT FROM pillar_envelopes); END $$")
}

// During a failover the name may still lead to the old primary, now a standby.
func TestConnectionsToAStandbyAreGivenUp(t *testing.T) {
	var standby atomic.Bool
	store, pool := onPool(t, pgtest.URL(t), func(config *pgxpool.Config) {
		config.BeforeConnect = func(_ context.Context, config *pgx.ConnConfig) error {
			if standby.Load() {
				config.RuntimeParams["default_transaction_read_only"] = "on"
			}
			return nil
		}
	})
	standby.Store(true)
	pool.Reset()
	_, err := store.Status(t.Context())
	require.ErrorContains(t, err, "read-only")

	standby.Store(false)
	_, err = store.Status(t.Context())
	assert.NoError(t, err)
}
