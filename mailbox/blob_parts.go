package mailbox

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"net"
	"time"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/internal/scratch"
	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// Whatever travels as a blob is stored in parts of partSize, because SQLite holds a
// value in memory several times. Its entry's payload only gives the size.
const partSize = 2 << 20

// inParts comes before the size if the parts are the payload, and not a file. No JSON
// begins so.
const inParts = "parts "

type fileInfo struct {
	Size int64 `json:"size"`
}

// partLabel binds a part to its mail and its place.
func partLabel(r *record, part int64) []byte {
	return binary.BigEndian.AppendUint64(append([]byte("file "), r.label()...), uint64(part))
}

// storeFile seals content as the parts of r, with a commit for each, and has commit
// append r. If that adds no entry, no part is kept.
func (a *Agent) storeFile(ctx context.Context, r *record, content io.Reader, commit func(*sqlitedb.Tx) (added bool, err error)) error {
	var file int64
	err := a.box.note(ctx, func(tx *sqlitedb.Tx) (err error) {
		file, err = beginFile(tx)
		return err
	})
	if err != nil {
		return err
	}
	err = a.vault.sealParts(r, content, func(part int64, sealed []byte) error {
		return a.box.write(ctx, func(tx *sqlitedb.Tx) error { return putPart(tx, file, part, sealed) })
	})
	if err == nil {
		err = a.box.write(ctx, func(tx *sqlitedb.Tx) error {
			added, err := commit(tx)
			if err != nil {
				return err
			}
			return endFile(tx, file, r, added)
		})
	}
	if err != nil {
		// If this fails too, a later file clears it away.
		_ = a.box.write(context.WithoutCancel(ctx), func(tx *sqlitedb.Tx) error { return endFile(tx, file, r, false) })
	}
	return err
}

// enqueueBulk is enqueue for mail whose payload has yet to be stored.
func (a *Agent) enqueueBulk(tx *sqlitedb.Tx, mail *outgoing) (added bool, err error) {
	file, err := beginFile(tx)
	if err != nil {
		return false, err
	}
	content := net.Buffers(mail.bulk.pieces())
	mail.bulk = nil
	err = a.vault.sealParts(&mail.record, &content, func(part int64, sealed []byte) error { return putPart(tx, file, part, sealed) })
	if err != nil {
		return false, err
	}
	if added, err = a.enqueue(tx, mail); err != nil {
		return false, err
	}
	return added, endFile(tx, file, &mail.record, added)
}

func beginFile(tx *sqlitedb.Tx) (file int64, err error) {
	// What a crash has left half written goes now.
	if err := tx.Exec(`DELETE FROM files WHERE seq IS NULL AND at < ?`, time.Now().Add(-24*time.Hour).UnixMilli()); err != nil {
		return 0, err
	}
	err = tx.Exec(`INSERT INTO files (at) VALUES (?)`, time.Now().UnixMilli())
	return tx.LastID(), err
}

func putPart(tx *sqlitedb.Tx, file, part int64, sealed []byte) error {
	return tx.Exec(`INSERT INTO file_parts VALUES (?, ?, ?)`, file, part, sealed)
}

// endFile gives the parts to r if that was added, and otherwise removes them.
func endFile(tx *sqlitedb.Tx, file int64, r *record, added bool) error {
	if !added {
		return tx.Exec(`DELETE FROM files WHERE id = ? AND seq IS NULL`, file)
	}
	err := tx.Exec(`UPDATE files SET seq = ? WHERE id = ?`, r.seq, file)
	if err == nil && tx.Changes() == 0 {
		return errors.New("mailbox: storing this file took more than a day, and its parts were cleared away")
	}
	return err
}

// sealParts lends each part of content to put, and then gives r its payload and its
// partsHash.
func (v vault) sealParts(r *record, content io.Reader, put func(part int64, sealed []byte) error) error {
	buffer := make([]byte, v.aead.NonceSize()+partSize+v.aead.Overhead())
	nonce, room := buffer[:v.aead.NonceSize()], buffer[v.aead.NonceSize():][:partSize]

	var info fileInfo
	sum := sha256.New()
	for part, more := int64(0), true; more; part++ {
		n, err := scratch.Fill(room, content)
		if more = n == partSize; err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a source that broke off.
			return fmt.Errorf("read the file: %w", err)
		}
		if info.Size += int64(n); info.Size > blob.MaxSize {
			return tooLarge("A file may have up to %d bytes; split it", blob.MaxSize)
		}
		if n == 0 {
			break
		}
		rand.Read(nonce)
		sealed := v.aead.Seal(nonce, nonce, room[:n], partLabel(r, part))
		hashPart(sum, part, sealed)
		if err := put(part, sealed); err != nil {
			return err
		}
	}
	if info.Size == 0 {
		return blob.ErrEmpty
	}
	payload, err := json.Marshal(info)
	if r.kind != KindFile {
		payload = append([]byte(inParts), payload...)
	}
	v.keep(r, payload)
	r.partsHash = sum.Sum(nil)
	return err
}

func hashPart(sum hash.Hash, part int64, sealed []byte) {
	sum.Write(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(part)), uint64(len(sealed))))
	sum.Write(sealed)
}

// hashParts returns the partsHash of what is stored.
func hashParts(tx *sqlitedb.Tx, file int64) ([]byte, error) {
	var sealed []byte
	sum := sha256.New()
	err := tx.Query(`SELECT part, sealed FROM file_parts WHERE file = ? ORDER BY part`, func(row sqlitedb.Row) error {
		sealed = row.AppendBytes(sealed[:0], 1)
		hashPart(sum, row.Int(0), sealed)
		return nil
	}, file)
	return sum.Sum(nil), err
}
