package pgstore

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/keychain"
)

// These hashes are part of the stored format.

// inboxKey stands for a recipient.
type inboxKey = [16]byte

func inboxKeyOf(inbox keychain.UUAID) inboxKey {
	sum := sha256.Sum256([]byte(inbox))
	return inboxKey(sum[:])
}

// recordKey stands for a sender and an id. Ids begin with the time, so with the
// start of the id in front the index grows at one end.
func recordKey(record carrier.Record) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(record.Sender), string(record.Sender), record.ID))
	return append([]byte(record.ID[:min(len(record.ID), 16)]), sum[:16]...)
}

// holder stands for a sender in the count of shares. It is salted so that nobody can
// search for a key that is counted with another.
func (s *Store) holder(sender keychain.UUAID) int64 {
	sum := sha256.Sum256(append([]byte(sender.LocalID()), s.salt...))
	return int64(binary.BigEndian.Uint64(sum[:]))
}

// channelOf keeps apart the notifications of stores that share a database.
func channelOf(salt []byte) string {
	sum := sha256.Sum256(salt)
	return fmt.Sprintf("pillar_%x", sum[:8])
}

func uuidOf(key inboxKey) pgtype.UUID { return pgtype.UUID{Bytes: key, Valid: true} }
