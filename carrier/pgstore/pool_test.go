package pgstore_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/pgstore"
	"github.com/pillar-go/pillar/internal/pgtest"
)

// onPool opens a store on a caller's pool of one connection.
func onPool(t *testing.T, url string, adjust func(*pgxpool.Config)) (*pgstore.Store, *pgxpool.Pool) {
	t.Helper()
	config, err := pgxpool.ParseConfig(pgtest.With(url, "pool_max_conns", "1"))
	require.NoError(t, err)
	adjust(config)
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	store, err := pgstore.New(t.Context(), pool, patient)
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	return store, pool
}

func TestCallersPoolInEveryQueryMode(t *testing.T) {
	for mode := pgx.QueryExecModeCacheStatement; mode <= pgx.QueryExecModeSimpleProtocol; mode++ {
		t.Run(mode.String(), func(t *testing.T) {
			store, pool := onPool(t, pgtest.URL(t), func(config *pgxpool.Config) { config.ConnConfig.DefaultQueryExecMode = mode })
			first := add(t, store, record(1))
			assert.Equal(t, first.Seq, add(t, store, record(1)).Seq)
			rows := readAfter(t, store, 0)
			require.Len(t, rows, 1)
			assert.Equal(t, record(1).Envelope, rows[0].Envelope)
			removed, err := store.Expire(t.Context(), time.Now().Add(time.Hour))
			require.NoError(t, err)
			assert.Equal(t, 1, removed)

			require.NoError(t, store.Close())
			assert.NoError(t, pool.Ping(t.Context()))
			_, err = store.Status(t.Context())
			assert.Error(t, err)
		})
	}
}

func TestListenerTakesOnlyThePoolsCredentials(t *testing.T) {
	url := pgtest.URL(t)
	var overheard atomic.Int64
	store, _ := onPool(t, url, func(config *pgxpool.Config) {
		password := config.ConnConfig.Password
		config.ConnConfig.Password = ""
		config.BeforeConnect = func(_ context.Context, config *pgx.ConnConfig) error {
			config.Password = password
			return nil
		}
		config.ConnConfig.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) { overheard.Add(1) }
	})
	bystander, stop := store.Watch(alice)
	defer stop()
	woken, stop := store.Watch(bob)
	defer stop()

	add(t, open(t, url, patient), record(1))
	await(t, woken)
	assert.Empty(t, bystander)
	assert.Zero(t, overheard.Load())
}

func TestCallersPoolFromNew2(t *testing.T) {
	url := pgtest.URL(t)
	options := pgxpool.Options{MaxConns: 1}
	options.Connection.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) { t.Error("the pool's owner overheard the store") }
	pool, err := pgxpool.New2(t.Context(), strings.Replace(url, "search_path=", "options=-csearch_path%3D", 1), options)
	require.NoError(t, err)
	defer pool.Close()
	store, err := pgstore.New(t.Context(), pool, patient)
	require.NoError(t, err)
	defer store.Close()
	woken, stop := store.Watch(bob)
	defer stop()

	add(t, open(t, url, patient), record(1))
	await(t, woken)
	assert.Len(t, readAfter(t, store, 0), 1)
}
