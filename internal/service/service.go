// Package service is the frame of a server that answers in JSON, keeps its state
// in one SQLite file and has background work: Run and Close, tasks by key, and
// counted refusals.
package service

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/gofrs/flock"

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
	lock     *flock.Flock

	mu  sync.Mutex
	run *run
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
	s := &Service{DB: db, life: NewLife(), Logger: cmp.Or(logger, slog.New(slog.DiscardHandler)), lock: flock.New(path + ".lock")}
	if path != sqlitedb.Memory {
		// Two servers would each do the file's work, and so do it twice.
		if locked, err := s.lock.TryLock(); !locked {
			err = cmp.Or(err, errors.New("another server has it open"))
			return nil, errors.Join(fmt.Errorf("open %s %s: %w", schema.Name, path, err), db.Close())
		}
	}
	return s, nil
}

// Close ends Run and the requests in progress, waits for them and closes the
// file. It may be called again.
func (s *Service) Close() error {
	s.life.End()
	return errors.Join(s.DB.Close(), s.lock.Close())
}
