// Package journal is an append-only file of JSON lines that one process writes.
//
// A line is {"sum":"<16 hex>","entry":<JSON>}. The sum is the start of SHA-256
// over the previous line's sum in hex and this entry, so a line that is changed,
// moved or missing shows. Only a last line that a crash cut short is forgiven.
package journal

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

	"github.com/pillar-go/pillar/internal/batch"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/refusal"
)

// Why a journal does not open or take more.
var (
	ErrLocked  = &refusal.Error{Code: "escrow-journal-locked", Fix: "Stop the other process that has this journal open"}
	ErrDamaged = &refusal.Error{Code: "escrow-journal-damaged", Fix: "Repair the named line from a copy; a whole older copy would lose trades"}
	ErrFailed  = &refusal.Error{Code: "escrow-journal-failed", Fix: "Make the journal's disk writable, then start again"}
)

// Journal is an open journal of entries of type T. It is safe for concurrent use.
type Journal[T any] struct {
	file  *os.File
	syncs *batch.Queue[*error]
	close func() error

	mu      sync.Mutex
	last    sum
	pending []byte
	// failure is final: after a failed fsync nobody knows what the disk holds.
	failure error
}

// Open locks or creates the journal at path and gives each entry to replay.
func Open[T any](path string, replay func(*T) error) (_ *Journal[T], err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	lock, err := claim(path)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	release := func() error { return errors.Join(file.Close(), lock.Unlock()) }

	end, err := scan(file, replay)
	if err == nil {
		err = mend(file, end)
	}
	if err != nil {
		return nil, errors.Join(err, release())
	}
	j := &Journal[T]{file: file, last: end.last}
	j.syncs = batch.New(j.flush)
	j.close = sync.OnceValue(func() error {
		j.syncs.Close()
		return release()
	})
	return j, nil
}

// claim takes the lock, which lies beside the file itself and not beside a link to it.
func claim(path string) (*flock.Flock, error) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	lock := flock.New(target + ".lock")
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = ErrLocked.WithCause(errors.New(path))
	}
	return lock, err
}

// mend leaves the file ending in a whole line. It also syncs what a killed
// process wrote, since the caller is about to act on it.
func mend(file *os.File, end ending) error {
	if err := file.Truncate(end.size); err != nil {
		return err
	}
	if _, err := file.Seek(end.size, 0); err != nil {
		return err
	}
	if end.lacksNewline {
		if _, err := file.WriteString("\n"); err != nil {
			return err
		}
	}
	return errors.Join(file.Sync(), userfile.SyncDir(filepath.Dir(file.Name())))
}

// Read gives each entry to replay, without the lock and without changing the file.
func Read[T any](path string, replay func(*T) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = scan(file, replay)
	return err
}

// Append adds an entry in memory. The next Sync writes it, or says why not.
func (j *Journal[T]) Append(entry *T) {
	data, err := json.Marshal(entry)
	if len(data) > maxLine-lineOverhead {
		err = fmt.Errorf("an entry of %d bytes is too long", len(data))
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.fail(err) == nil {
		j.last = j.last.next(data)
		j.pending = appendLine(j.pending, j.last, data)
	}
}

// Sync returns once every entry appended so far is on disk. Concurrent calls
// share one write. After one failure, every later call fails.
func (j *Journal[T]) Sync() error {
	var result error
	if err := j.syncs.Do(&result); err != nil {
		return ErrFailed.WithCause(err)
	}
	return result
}

func (j *Journal[T]) flush(results []*error) {
	j.mu.Lock()
	lines, err := j.pending, j.failure
	j.pending = nil
	j.mu.Unlock()

	if err == nil && len(lines) > 0 {
		if _, err = j.file.Write(lines); err == nil {
			err = j.file.Sync()
		}
		j.mu.Lock()
		err = j.fail(err)
		j.mu.Unlock()
	}
	for _, result := range results {
		*result = err
	}
}

func (j *Journal[T]) fail(err error) error {
	if j.failure == nil && err != nil {
		j.failure = ErrFailed.WithCause(err)
	}
	return j.failure
}

// Close releases the file and drops what was not synced. It may be called again.
func (j *Journal[T]) Close() error { return j.close() }
