package broker

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/pillar-go/pillar/blob/internal/protocol"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/internal/userfile"
)

const copyBufferSize = 128 << 10

func (s *store) path(o *object) string { return filepath.Join(s.dir, o.ID) }

// open fails with stored_blob_missing if the object has no file.
func (s *store) open(o *object) (*os.File, error) {
	file, err := os.Open(s.path(o))
	if err == nil && !o.onDisk {
		err = errors.Join(fs.ErrNotExist, file.Close()) // It is still being written.
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, protocol.ErrStoredMissing
	}
	return file, err
}

func (s *store) fileSize(o *object) (int64, error) {
	file, err := s.open(o)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Seek(0, io.SeekEnd)
}

func (s *store) verifyFile(o *object) error {
	file, err := s.open(o)
	if err != nil {
		return err
	}
	defer file.Close()
	err = copyChecked(io.Discard, file, o)
	if errors.Is(err, protocol.ErrUploadMismatch) || errors.Is(err, protocol.ErrUploadTooLarge) {
		return protocol.ErrStoredCorrupt
	}
	return err
}

// copyChecked copies src, and fails unless it is exactly the object.
func copyChecked(dst io.Writer, src io.Reader, o *object) error {
	hash := sha256.New()
	buffer := make([]byte, min(copyBufferSize, o.Bytes+1))
	size, err := io.CopyBuffer(io.MultiWriter(hash, dst), io.LimitReader(src, o.Bytes+1), buffer)
	switch {
	case err != nil:
		return err
	case size > o.Bytes:
		return limitError{protocol.ErrUploadTooLarge, protocol.Numbers{ExpectedBytes: o.Bytes}}
	case size < o.Bytes || hex.EncodeToString(hash.Sum(nil)) != o.SHA256:
		return protocol.ErrUploadMismatch
	}
	return nil
}

// save makes body the file of a reserved object, or leaves no trace of it. Only one
// save of an object may run at a time.
func (s *store) save(ctx context.Context, o *object, body io.Reader) error {
	if err := s.room.take(o); err != nil {
		return err
	}
	err := s.write(o, body)
	if err == nil {
		_, err = s.update(ctx, o.ID, func(o *object) error {
			if err := o.checkOpen(); err != nil {
				return err
			}
			o.onDisk = true
			return nil
		})
	}
	if err != nil {
		s.removeFile(o)
	}
	if errors.Is(err, syscall.ENOSPC) {
		return protocol.ErrStoreFull.WithCause(err)
	}
	return err
}

// checkOpen refuses an object, which may be nil, that takes no upload.
func (o *object) checkOpen() error {
	if o == nil || o.state != reserved || o.lapsed() {
		return protocol.ErrUploadNotAccepted
	}
	return nil
}

// write needs no temporary name: a file counts only once its row says so.
func (s *store) write(o *object, body io.Reader) error {
	file, err := os.OpenFile(s.path(o), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := copyChecked(file, body, o); err != nil {
		return err
	}
	return errors.Join(file.Sync(), userfile.SyncDir(s.dir))
}

// removeFile gives back the room of an object whose row does not claim its file.
func (s *store) removeFile(o *object) {
	if err := os.Remove(s.path(o)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.logger.Error("could not remove an object; the next start tries again", "error", err)
	}
	s.room.free(o)
}

// removeOrphans removes the files that look like objects but that no row claims.
func (s *store) removeOrphans(tx *sqlitedb.Tx) error {
	files, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		if !protocol.IsID(file.Name()) {
			continue
		}
		claimed, err := tx.Int(`SELECT on_disk FROM objects WHERE id = ?`, file.Name())
		if err == nil && claimed == 0 {
			err = os.Remove(filepath.Join(s.dir, file.Name()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkFolder fails unless the folder takes a write.
func (s *store) checkFolder() error {
	probe := filepath.Join(s.dir, ".health")
	defer os.Remove(probe)
	return os.WriteFile(probe, []byte{0}, 0o600)
}
