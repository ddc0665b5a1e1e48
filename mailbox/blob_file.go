package mailbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// KindFile is the kind of mail that is a file. Its payload is {"size": <bytes>}, and
// [Message.File] reads it. A file has no name.
const KindFile = blob.Kind

var errNoFile = ErrNoSuchMail.WithCause(errors.New("this mail is not a file"))

// File returns the content of mail of [KindFile], which was checked against its
// sender's signature before it was stored. The reader works as long as ctx lasts.
func (m *Message) File(ctx context.Context) (io.Reader, error) {
	if m.record == nil {
		return nil, errNotFromAgent
	}
	if m.record.kind != KindFile || m.record.origin != originReceived && m.record.origin != originSent {
		return nil, errNoFile
	}
	file, err := m.agent.openParts(ctx, m.record)
	if err != nil {
		return nil, err
	}
	return file, nil
}

// readPayload returns the payload of r, from its parts if it has travelled as a blob.
func (a *Agent) readPayload(ctx context.Context, r *record) ([]byte, error) {
	plaintext, err := a.vault.read(r)
	if err != nil || !bytes.HasPrefix(plaintext, []byte(inParts)) {
		return plaintext, err
	}
	parts, err := a.openParts(ctx, r)
	if err != nil {
		return nil, err
	}
	plaintext = make([]byte, parts.left)
	_, err = io.ReadFull(parts, plaintext)
	return plaintext, err
}

func (a *Agent) openParts(ctx context.Context, r *record) (*partReader, error) {
	plaintext, err := a.vault.read(r)
	if err != nil {
		return nil, err
	}
	var info fileInfo
	if err := json.Unmarshal(bytes.TrimPrefix(plaintext, []byte(inParts)), &info); err != nil {
		return nil, err
	}
	return &partReader{ctx: ctx, agent: a, record: r, left: info.Size}, nil
}

type partReader struct {
	ctx    context.Context
	agent  *Agent
	record *record
	// part is the next to load, and left counts the bytes from there on.
	part, left     int64
	sealed, unread []byte
}

func (f *partReader) Read(p []byte) (int, error) {
	if len(f.unread) == 0 {
		if f.left <= 0 {
			return 0, io.EOF
		}
		if err := f.agent.box.db.Read(f.ctx, f.load); err != nil {
			return 0, err
		}
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

func (f *partReader) load(tx *sqlitedb.Tx) error {
	aead, seq := f.agent.vault.aead, f.record.seq
	f.sealed = f.sealed[:0]
	err := tx.Query(`SELECT sealed FROM files JOIN file_parts ON file = id WHERE seq = ? AND part = ?`, func(row sqlitedb.Row) error {
		f.sealed = row.AppendBytes(f.sealed, 0)
		return nil
	}, seq, f.part)
	if err != nil {
		return err
	}
	if len(f.sealed) < aead.NonceSize() {
		return explainMissingPart(tx, seq)
	}
	nonce, sealed := f.sealed[:aead.NonceSize()], f.sealed[aead.NonceSize():]
	if f.unread, err = aead.Open(sealed[:0], nonce, sealed, partLabel(f.record, f.part)); err != nil {
		return &ChainError{seq, "had its body altered"}
	}
	f.part, f.left = f.part+1, f.left-int64(len(f.unread))
	return nil
}

func explainMissingPart(tx *sqlitedb.Tx, seq int64) error {
	switch kept, err := exists(tx, `SELECT 1 FROM bodies WHERE seq = ?`, seq); {
	case err != nil:
		return err
	case kept:
		return &ChainError{seq, "had a part of its body removed"}
	}
	return ErrPruned.WithCause(fmt.Errorf("entry %d", seq))
}
