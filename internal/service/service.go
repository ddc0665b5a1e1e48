// Package service is the frame of a server that answers in JSON, keeps its state
// in one SQLite file and has background work: Run and Close, tasks by key, and
// counted refusals.
package service

import (
	"cmp"
	"errors"
	"log/slog"
	"sync"

	"github.com/pillar-go/pillar/internal/httpx"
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

	life     *Life
	health   health
	refusals httpx.RefusalCounter

	mu  sync.Mutex
	run *run
}

// Open opens the service's file. logger may be nil.
func Open(path string, schema sqlitedb.Schema, logger *slog.Logger) (*Service, error) {
	if path == "" {
		return nil, errors.New(`a ` + schema.Name + ` needs the path of its SQLite file, or ":memory:"`)
	}
	schema.Exclusive = true // Two servers would each do the file's work, and so do it twice.
	db, err := sqlitedb.Open(path, schema)
	if err != nil {
		return nil, err
	}
	return &Service{DB: db, life: NewLife(), Logger: cmp.Or(logger, slog.New(slog.DiscardHandler))}, nil
}

// Close ends Run and the requests in progress, waits for them and closes the
// file. It may be called again.
func (s *Service) Close() error {
	s.life.End()
	return s.DB.Close()
}
