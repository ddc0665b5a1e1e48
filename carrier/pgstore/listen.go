package pgstore

import (
	"context"
	"strings"
	"time"
	"uuid"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pillar-go/pillar/internal/retry"
)

// subscribe listens on a new connection. One from the pool would have to queue behind
// the reads, and might hand its notifications to the pool's owner.
func (s *Store) subscribe(ctx context.Context) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	conn, err := connectLike(ctx, s.pool)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Exec(ctx, "LISTEN "+s.channel); err != nil {
		_ = conn.Close(ctx) // The first error says more.
		return nil, err
	}
	return conn, nil
}

// connectLike connects with a pool's settings, whichever of pgx's constructors made it.
func connectLike(ctx context.Context, pool *pgxpool.Pool) (*pgx.Conn, error) {
	config := pool.Config() // A copy.
	if options := config.ConnConfig.Connect2Options; options != nil {
		options.OnNotification = nil
		return pgx.Connect2(ctx, config.ConnConfig.ConnString(), *options)
	}
	if config.BeforeConnect != nil {
		if err := config.BeforeConnect(ctx, config.ConnConfig); err != nil {
			return nil, err
		}
	}
	config.ConnConfig.OnNotification = nil
	return pgx.ConnectConfig(ctx, config.ConnConfig)
}

// listen turns notifications into wake-ups until the store is closed.
func (s *Store) listen(conn *pgx.Conn) {
	for conn != nil {
		var err error
		for err == nil {
			err = s.relayNext(conn)
		}
		_ = conn.Close(s.closed) // It is broken or no longer needed.
		if s.closed.Err() != nil {
			return
		}
		s.logger.Warn("lost the database's notifications", "error", err)
		conn = s.resubscribe()
	}
}

// resubscribe returns nil if the store is closed first. Notifications are not kept
// for an absent listener, so every watcher looks for itself after each attempt.
func (s *Store) resubscribe() *pgx.Conn {
	for delays := retry.Delays(50*time.Millisecond, 2*time.Second); retry.Sleep(s.closed, delays.NextBackOff()) == nil; {
		conn, err := s.subscribe(s.closed)
		s.watchers.WakeAll()
		if err == nil {
			s.logger.Info("the database's notifications have resumed")
			return conn
		}
	}
	return nil
}

// relayNext waits for one notification. A connection can die without a sign, so
// after a silence it checks that the database still answers.
func (s *Store) relayNext(conn *pgx.Conn) error {
	silence, cancel := context.WithTimeout(s.closed, s.timeout/2)
	defer cancel()
	notification, err := conn.WaitForNotification(silence)
	switch {
	case pgconn.Timeout(err):
		answer, cancel := context.WithTimeout(s.closed, s.timeout/2)
		defer cancel()
		return conn.Ping(answer)
	case err != nil:
		return err
	}
	for text := range strings.FieldsSeq(notification.Payload) {
		if inbox, err := uuid.Parse(text); err == nil {
			s.watchers.Wake(inbox)
		}
	}
	return nil
}
