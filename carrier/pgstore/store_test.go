package pgstore_test

import (
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/pgstore"
	"github.com/pillar-go/pillar/carrier/storetest"
	"github.com/pillar-go/pillar/internal/pgtest"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

const (
	alice keychain.UUAID = "uuaid:foundation:agent:a"
	bob   keychain.UUAID = "uuaid:foundation:agent:b"
)

var (
	ample = carrier.Quota{TotalBytes: math.MaxInt64}
	// patient keeps an overloaded machine from looking like an outage.
	patient = pgstore.Config{Timeout: 2 * time.Minute}
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(tb testing.TB, url string, config pgstore.Config) *pgstore.Store {
	tb.Helper()
	store, err := pgstore.Open(tb.Context(), url, config)
	require.NoError(tb, err)
	tb.Cleanup(func() { store.Close() })
	return store
}

func record(id any) carrier.Record {
	return carrier.Record{Sender: alice, Recipient: bob, ID: fmt.Sprint(id), Envelope: fmt.Appendf(nil, "%-100v", id), Network: 1}
}

func add(t *testing.T, store carrier.Store, r carrier.Record) carrier.Appended {
	appended, err := store.Append(t.Context(), r, ample)
	assert.NoError(t, err)
	return appended
}

func readAfter(t *testing.T, store carrier.Store, seq int64) []carrier.Row {
	t.Helper()
	rows, err := store.Read(t.Context(), carrier.Span{Inbox: bob, After: seq, MaxRows: 1e6, MaxBytes: 1e9})
	require.NoError(t, err)
	return rows
}

func await(tb testing.TB, woken <-chan struct{}) {
	tb.Helper()
	select {
	case <-woken:
	case <-time.After(time.Minute):
		tb.Fatal("a watcher was not woken")
	}
}

func together(count int, work func(i int)) {
	var all sync.WaitGroup
	for i := range count {
		all.Go(func() { work(i) })
	}
	all.Wait()
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		url := pgtest.URL(t)
		return func() (storetest.Store, error) { return pgstore.Open(t.Context(), url, patient) }
	})
}

func TestReplicasMigrateAndExpireAtOnce(t *testing.T) {
	const count, rows = 4, 2500
	url := pgtest.With(pgtest.URL(t), "default_transaction_isolation", "serializable")
	replicas := make([]*pgstore.Store, count)
	together(count, func(i int) {
		var err error
		replicas[i], err = pgstore.Open(t.Context(), url, patient)
		assert.NoError(t, err)
	})
	for _, replica := range replicas {
		require.NotNil(t, replica)
		defer replica.Close()
		assert.Equal(t, replicas[0].Salt(), replica.Salt())
	}
	together(rows, func(i int) { add(t, replicas[i%count], record(i)) })

	cutoff := time.Now().Add(time.Millisecond)
	time.Sleep(2 * time.Millisecond)
	var removed atomic.Int64
	together(count, func(i int) {
		add(t, replicas[i], record(fmt.Sprint("new", i)))
		some, err := replicas[i].Expire(t.Context(), cutoff)
		assert.NoError(t, err)
		removed.Add(int64(some))
	})
	assert.EqualValues(t, rows, removed.Load())
	status, err := replicas[0].Status(t.Context())
	require.NoError(t, err)
	assert.Equal(t, carrier.StoreStatus{Envelopes: count, Bytes: count * 100}, status)

	together(32, func(i int) {
		_, err := replicas[i%count].Append(t.Context(), record(i), carrier.Quota{TotalBytes: 1e9, ShareBytes: 1000})
		assert.True(t, err == nil || refusal.Code(err) == "carrier-full", "%v", err)
	})
	assert.Len(t, readAfter(t, replicas[0], 0), 10, "the replicas fill one share between them")
}

func TestCommitsAreFlushedWhateverTheDefault(t *testing.T) {
	url := pgtest.With(pgtest.URL(t), "synchronous_commit", "off")
	store := open(t, url, patient)
	pgtest.Exec(t, url, `
		CREATE FUNCTION insist() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN ASSERT current_setting('synchronous_commit') = 'on'; RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON pillar_envelopes INITIALLY DEFERRED
		FOR EACH ROW EXECUTE FUNCTION insist()`)
	add(t, store, record(1))
}

func TestNamesLongerThanAnIndexEntry(t *testing.T) {
	store := open(t, pgtest.URL(t), patient)
	var long strings.Builder
	for range 1000 {
		long.WriteString(rand.Text())
	}
	for _, end := range []string{"a", "b"} {
		r := record(long.String() + end)
		r.Recipient = keychain.UUAID(r.ID)
		assert.Nil(t, add(t, store, r).Existing)
	}
}

func TestFirstStoredFormatOpens(t *testing.T) {
	fixture, err := os.ReadFile("testdata/pgstore-v1.sql")
	require.NoError(t, err)
	url := pgtest.URL(t)
	pgtest.Exec(t, url, string(fixture))
	store := open(t, url, patient)

	held := []carrier.Row{{Seq: 1799174630620314, Envelope: record("one").Envelope}, {Seq: 1799174630626879, Envelope: record("two").Envelope}}
	assert.Equal(t, held, readAfter(t, store, 0))
	assert.Equal(t, carrier.Appended{Seq: held[1].Seq, Existing: held[1].Envelope}, add(t, store, record("two")))
	elsewhere := record("three")
	elsewhere.Network++
	_, err = store.Append(t.Context(), elsewhere, carrier.Quota{TotalBytes: 1e6, ShareBytes: 299})
	assert.ErrorIs(t, err, refusal.ErrCarrierFull, "the sender's share is known")
	neighbour := record("three")
	neighbour.Sender = bob
	_, err = store.Append(t.Context(), neighbour, carrier.Quota{TotalBytes: 1e6, ShareBytes: 299})
	assert.ErrorIs(t, err, refusal.ErrCarrierFull, "the network's share is known")
	status, err := store.Status(t.Context())
	require.NoError(t, err)
	assert.Equal(t, carrier.StoreStatus{Envelopes: 2, Bytes: 200}, status)
	assert.Equal(t, "547bc8bb1d17a431", fmt.Sprintf("%.8x", store.Salt()))
	removed, err := store.Expire(t.Context(), time.UnixMicro(held[1].Seq))
	require.NoError(t, err)
	assert.Equal(t, 1, removed)
}

func TestNewerSchemaIsRefused(t *testing.T) {
	url := pgtest.URL(t)
	open(t, url, patient)
	pgtest.Exec(t, url, "UPDATE pillar_totals SET version = 99")
	_, err := pgstore.Open(t.Context(), url, patient)
	assert.ErrorContains(t, err, "schema version 99")
}
