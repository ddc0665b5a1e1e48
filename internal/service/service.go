// Package service is the frame of a server that answers in JSON, keeps its state
// in one SQLite file and has background work: Run and Close, tasks by key, and
// counted refusals.
package service

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// Errors of [Service.Run].
var (
	ErrClosed  = errors.New("the server is closed")
	ErrRunning = errors.New("the server is running already")
)

// Service is safe for concurrent use.
type Service struct {
	// DB is open until Close.
	DB     *sqlitedb.DB
	Logger *slog.Logger

	life context.Context
	end  context.CancelFunc
	// busy counts the requests and the Run in progress.
	busy   sync.WaitGroup
	health health

	mu       sync.Mutex
	run      *run
	refusals map[string]uint64
}

// Open opens the service's file. logger may be nil.
func Open(path string, schema sqlitedb.Schema, logger *slog.Logger) (*Service, error) {
	if path == "" {
		return nil, errors.New(`a ` + schema.Name + ` needs the path of its SQLite file, or ":memory:"`)
	}
	db, err := sqlitedb.Open(path, schema)
	if err != nil {
		return nil, err
	}
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	s := &Service{DB: db, Logger: logger, refusals: map[string]uint64{}}
	s.life, s.end = context.WithCancel(context.Background())
	return s, nil
}

// enter counts the caller as busy until it leaves, and gives it a context that
// Close ends.
func (s *Service) enter(parent context.Context) (ctx context.Context, leave func(), ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return nil, nil, false
	}
	s.busy.Add(1)
	ctx, cancel := context.WithCancel(parent)
	stop := context.AfterFunc(s.life, cancel)
	return ctx, func() {
		stop()
		cancel()
		s.busy.Done()
	}, true
}

// Close ends Run and the requests in progress, waits for them and closes the
// file. It may be called again.
func (s *Service) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.busy.Wait()
	return s.DB.Close()
}
