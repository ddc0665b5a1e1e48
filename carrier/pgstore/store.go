// Package pgstore keeps a carrier's envelopes in PostgreSQL 15 or later, so that
// several replicas can serve one URL. [Open] takes a URL and [New] a pool.
//
// The tables and functions are named pillar_… and live in the first schema of the
// search_path. A send to one replica wakes the polls of the others through
// LISTEN, so a pooler in front of the database has to be in session mode.
package pgstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/internal/batch"
	"github.com/pillar-go/pillar/internal/wakeup"
	"github.com/pillar-go/pillar/keychain"
)

// Config tunes a [Store]. Its zero value is ready for use.
type Config struct {
	// Timeout is how long the database may take over one request before it counts
	// as down. Default 10 s.
	Timeout time.Duration
	// Logger is told when notifications stop and resume. Default silent.
	Logger *slog.Logger
}

// Store is a [carrier.Store]. Any number of them can use the same tables. After an
// outage it reconnects by itself.
type Store struct {
	pool     *pgxpool.Pool
	ownsPool bool
	timeout  time.Duration
	logger   *slog.Logger
	salt     []byte
	channel  string
	appends  *batch.Queue[*appending]
	watchers wakeup.Hub[inboxKey]

	closed   context.Context
	close    context.CancelFunc
	listener sync.WaitGroup
	// failedSize is that of an envelope whose commit failed, until one is stored.
	failedSize atomic.Int64
}

var _ carrier.Store = (*Store)(nil)

// Open connects to a postgres:// URL and sets the tables up. The URL takes pgx's
// parameters, such as pool_max_conns; what it leaves out comes from PGPASSWORD and
// libpq's other variables. No error holds the password.
func Open(ctx context.Context, url string, config Config) (*Store, error) {
	poolConfig, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("open carrier store: %w", err)
	}
	poolConfig.ConnConfig.ConnectTimeout = cmp.Or(poolConfig.ConnConfig.ConnectTimeout, config.timeout())
	// With no limit here, one dead connection would use up a whole request's time.
	poolConfig.PingTimeout = cmp.Or(poolConfig.PingTimeout, config.timeout()/5)
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), poolConfig)
	if err != nil {
		return nil, fmt.Errorf("open carrier store: %w", err)
	}
	s, err := New(ctx, pool, config)
	if err != nil {
		pool.Close()
		return nil, err
	}
	s.ownsPool = true
	return s, nil
}

// New sets the tables up through the caller's pool, which [Store.Close] leaves open.
// The store listens on a connection of its own, made with the pool's settings and its
// BeforeConnect.
func New(ctx context.Context, pool *pgxpool.Pool, config Config) (*Store, error) {
	s := &Store{pool: pool, timeout: config.timeout(), logger: cmp.Or(config.Logger, slog.New(slog.DiscardHandler))}
	if err := s.migrate(ctx); err != nil {
		return nil, fmt.Errorf("open carrier store: %w", err)
	}
	s.channel = channelOf(s.salt)
	conn, err := s.subscribe(ctx)
	if err != nil {
		return nil, fmt.Errorf("open carrier store: %w", err)
	}
	s.closed, s.close = context.WithCancel(context.Background())
	s.listener.Go(func() { s.listen(conn) })
	s.appends = batch.New(s.commit)
	return s, nil
}

func (c Config) timeout() time.Duration { return cmp.Or(c.Timeout, 10*time.Second) }

// Close finishes the appends in progress and gives up its connections. It may be
// called again.
func (s *Store) Close() error {
	s.appends.Close()
	s.close()
	s.listener.Wait()
	if s.ownsPool {
		s.pool.Close()
	}
	return nil
}

// use lends a connection for one request. A caller who hangs up stops waiting for a
// connection, but does not interrupt a query: that would cost the connection.
func (s *Store) use(ctx context.Context, request func(context.Context, *pgx.Conn) error) error {
	if s.closed.Err() != nil {
		return batch.ErrClosed
	}
	deadline := time.Now().Add(s.timeout)
	waiting, stopWaiting := context.WithDeadline(ctx, deadline)
	defer stopWaiting()
	return s.pool.AcquireFunc(waiting, func(conn *pgxpool.Conn) error {
		running, stopRunning := context.WithDeadline(context.WithoutCancel(ctx), deadline)
		defer stopRunning()
		return request(running, conn.Conn())
	})
}

// octet_length does not fetch a large envelope, so those past the span cost little.
const readQuery = `
	SELECT seq, envelope FROM (
		SELECT seq, envelope,
			sum(octet_length(envelope)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) - octet_length(envelope) AS ahead
		FROM pillar_envelopes WHERE inbox = $1 AND seq > $2 ORDER BY seq LIMIT $3
	) AS page WHERE ahead < $4 ORDER BY seq`

// Read implements [carrier.Store].
func (s *Store) Read(ctx context.Context, span carrier.Span) (rows []carrier.Row, err error) {
	// What cuts the listener, and so wakes every poll, tends to cut the pool's
	// connections too. The pool learns that only by using them, one at a time.
	for tries := int32(0); ; tries++ {
		cut := false
		err = s.use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
			found, err := conn.Query(ctx, readQuery, uuidOf(inboxKeyOf(span.Inbox)), span.After, span.MaxRows, max(span.MaxBytes, 1))
			if err == nil {
				rows, err = pgx.CollectRows(found, pgx.RowToStructByPos[carrier.Row])
			}
			cut = err != nil && conn.IsClosed() && ctx.Err() == nil
			return err
		})
		if !cut || tries >= s.pool.Stat().MaxConns() {
			return rows, err
		}
	}
}

// Watch implements [carrier.Store].
func (s *Store) Watch(inbox keychain.UUAID) (woken <-chan struct{}, stop func()) {
	return s.watchers.Watch(inboxKeyOf(inbox))
}

// Salt implements [carrier.Store].
func (s *Store) Salt() []byte { return s.salt }

// Status implements [carrier.Store].
func (s *Store) Status(ctx context.Context) (status carrier.StoreStatus, err error) {
	if err := s.retryFailed(ctx); err != nil {
		return status, err
	}
	err = s.use(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		const query = "SELECT envelopes, bytes, current_setting('transaction_read_only')::boolean FROM pillar_totals"
		var readOnly bool
		if err := conn.QueryRow(ctx, query).Scan(&status.Envelopes, &status.Bytes, &readOnly); err != nil || !readOnly {
			return err
		}
		// After a failover, only a new connection finds the new primary.
		return errors.Join(errors.New("the database is read-only"), conn.Close(ctx))
	})
	return status, err
}
