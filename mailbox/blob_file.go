package mailbox

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/refusal"
)

// KindFile is the kind of mail that is a file. Its payload is {"size": <bytes>}, and
// [Message.File] reads it. A file has no name.
const KindFile = blob.Kind

// partSize keeps a file out of memory, where SQLite would hold it several times.
const partSize = 2 << 20

var errNoFile = ErrNoSuchMail.WithCause(errors.New("this mail is not a file"))

// fileInfo is the payload of a file.
type fileInfo struct {
	Size int64 `json:"size"`
}

// File returns the content of mail of [KindFile], which was checked against its
// sender's signature before it was stored. The reader works as long as ctx lasts.
func (m *Message) File(ctx context.Context) (io.Reader, error) {
	if m.record == nil {
		return nil, errNotFromAgent
	}
	file, _, err := m.agent.openFile(ctx, m.record)
	return file, err
}

// partLabel binds a part to its mail and its place.
func partLabel(r *record, part int64) []byte {
	return binary.BigEndian.AppendUint64(append([]byte("file "), r.label()...), uint64(part))
}

// storeFile seals content as the file of r, gives r its payload and has commit
// append it. If that adds no entry, nothing of the file is kept.
func (a *Agent) storeFile(ctx context.Context, r *record, content io.Reader, commit func(*sqlitedb.Tx) (added bool, err error)) error {
	var file int64
	err := a.box.write(ctx, func(tx *sqlitedb.Tx) error {
		// What a crash has left half written goes now.
		if err := tx.Exec(`DELETE FROM files WHERE seq IS NULL AND at < ?`, time.Now().Add(-24*time.Hour).UnixMilli()); err != nil {
			return err
		}
		err := tx.Exec(`INSERT INTO files (at) VALUES (?)`, time.Now().UnixMilli())
		file = tx.LastID()
		return err
	})
	if err != nil {
		return err
	}

	var added bool
	if err = a.writeParts(ctx, file, r, content); err == nil {
		err = a.box.write(ctx, func(tx *sqlitedb.Tx) (err error) {
			if added, err = commit(tx); !added || err != nil {
				return err
			}
			return tx.Exec(`UPDATE files SET seq = ? WHERE id = ?`, r.seq, file)
		})
	}
	if err != nil || !added {
		// If this fails too, a later file clears it away.
		_ = a.box.write(context.WithoutCancel(ctx), func(tx *sqlitedb.Tx) error { return tx.Exec(`DELETE FROM files WHERE id = ?`, file) })
	}
	return err
}

func (a *Agent) writeParts(ctx context.Context, file int64, r *record, content io.Reader) error {
	aead := a.vault.aead
	buffer := make([]byte, aead.NonceSize()+partSize+aead.Overhead())
	nonce, room := buffer[:aead.NonceSize()], buffer[aead.NonceSize():][:partSize]

	var info fileInfo
	for part, more := int64(0), true; more; part++ {
		n, err := fill(room, content)
		if more = n == partSize; err != nil {
			return fmt.Errorf("read the file: %w", err)
		}
		if info.Size += int64(n); info.Size > blob.MaxSize {
			return refusal.ErrBlobTooLarge.WithCause(fmt.Errorf("a file may have up to %d bytes", blob.MaxSize))
		}
		if n == 0 {
			break
		}
		rand.Read(nonce)
		sealed := aead.Seal(nonce, nonce, room[:n], partLabel(r, part))
		err = a.box.write(ctx, func(tx *sqlitedb.Tx) error {
			return tx.Exec(`INSERT INTO file_parts VALUES (?, ?, ?)`, file, part, sealed)
		})
		if err != nil {
			return err
		}
	}
	if info.Size == 0 {
		return blob.ErrEmpty
	}
	payload, err := json.Marshal(info)
	a.vault.keep(r, payload)
	return err
}

// fill is io.ReadFull, except that the source's end is no error and its own
// io.ErrUnexpectedEOF, as of a download that broke off, is one.
func fill(room []byte, source io.Reader) (n int, err error) {
	for n < len(room) && err == nil {
		var more int
		more, err = source.Read(room[n:])
		n += more
	}
	if err == io.EOF {
		return n, nil
	}
	return n, err
}

// openFile fails with errNoFile for mail that is none.
func (a *Agent) openFile(ctx context.Context, r *record) (content io.Reader, size int64, err error) {
	file, err := view(ctx, a.box, func(tx *sqlitedb.Tx) (int64, error) { return tx.Int(`SELECT id FROM files WHERE seq = ?`, r.seq) })
	if err != nil {
		return nil, 0, err
	}
	if file == 0 {
		return nil, 0, errNoFile
	}
	payload, err := a.vault.read(r)
	if err != nil {
		return nil, 0, err
	}
	var info fileInfo
	if err := json.Unmarshal(payload, &info); err != nil {
		return nil, 0, err
	}
	return &fileReader{ctx: ctx, agent: a, record: r, file: file, left: info.Size}, info.Size, nil
}

type fileReader struct {
	ctx    context.Context
	agent  *Agent
	record *record
	// part is the next to load, and left counts the bytes from there on.
	file, part, left int64
	sealed, unread   []byte
}

func (f *fileReader) Read(p []byte) (int, error) {
	if len(f.unread) == 0 {
		if f.left <= 0 {
			return 0, io.EOF
		}
		if err := f.loadPart(); err != nil {
			return 0, err
		}
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

func (f *fileReader) loadPart() error {
	f.sealed = f.sealed[:0]
	err := f.agent.box.db.Read(f.ctx, func(tx *sqlitedb.Tx) error {
		return tx.Query(`SELECT sealed FROM file_parts WHERE file = ? AND part = ?`, func(row sqlitedb.Row) error {
			f.sealed = row.AppendBytes(f.sealed, 0)
			return nil
		}, f.file, f.part)
	})
	if err != nil {
		return err
	}
	aead := f.agent.vault.aead
	if len(f.sealed) < aead.NonceSize() {
		return &ChainError{f.record.seq, "had a part of its file removed"}
	}
	nonce, sealed := f.sealed[:aead.NonceSize()], f.sealed[aead.NonceSize():]
	if f.unread, err = aead.Open(sealed[:0], nonce, sealed, partLabel(f.record, f.part)); err != nil {
		return &ChainError{f.record.seq, "had its file altered"}
	}
	f.part, f.left = f.part+1, f.left-int64(len(f.unread))
	return nil
}
