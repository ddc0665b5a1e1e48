package carrier

import (
	"context"
	"time"

	"github.com/pillar-go/pillar/keychain"
)

// Store keeps a carrier's envelopes. It is used concurrently. Package storetest
// checks an implementation against all that is said here.
type Store interface {
	// Append stores a record and returns once it would survive a power cut.
	//
	// Each new row gets a higher seq than any before it, and no lower than the
	// Unix time in microseconds, so that seq goes on rising even in a store that
	// was emptied or replaced.
	//
	// If the store holds a record with the same sender and id, Append changes
	// nothing and returns that one, whatever the quota. Otherwise a record that
	// does not fit the quota fails with [refusal.ErrCarrierFull].
	Append(ctx context.Context, record Record, quota Quota) (Appended, error)

	// Read returns rows of an inbox in rising order. A row is never seen before a
	// lower row of the same inbox.
	Read(ctx context.Context, span Span) ([]Row, error)

	// Watch returns a channel that is ready soon after each new row of the inbox
	// can be read, until stop is called. It may also be ready for nothing.
	Watch(inbox keychain.UUAID) (woken <-chan struct{}, stop func())

	// Expire removes what was appended before the given time, frees its room and
	// returns how many rows it removed.
	Expire(ctx context.Context, before time.Time) (int, error)

	// Status says what the store holds, and fails if it cannot take mail.
	Status(ctx context.Context) (StoreStatus, error)

	// Salt returns a random secret that stays the same for the life of the stored
	// data. The server derives [Record.Network] with it.
	Salt() []byte
}

// Record is a verified envelope on its way into a store.
type Record struct {
	Sender, Recipient keychain.UUAID
	ID                string
	// Envelope is the bytes that arrived.
	Envelope []byte
	// Network is an opaque tag for the client's network.
	Network int64
}

// Quota is how full a store may be after an append, in bytes of envelopes.
type Quota struct {
	// TotalBytes bounds the whole store.
	TotalBytes int64
	// ShareBytes bounds what is held from the sender's local id, and likewise from
	// the network. 0 means no such bound.
	ShareBytes int64
}

// Appended is the outcome of [Store.Append].
type Appended struct {
	Seq int64
	// Existing is the envelope that was already held under the record's sender
	// and id, or nil if the record is new.
	Existing []byte
}

// Span selects rows of one inbox.
type Span struct {
	Inbox keychain.UUAID
	// After excludes the rows up to and including this seq.
	After int64
	// MaxRows is at least 1.
	MaxRows int
	// MaxBytes ends the span with the row that reaches this total.
	MaxBytes int
}

// Row is a stored envelope.
type Row struct {
	Seq      int64
	Envelope []byte
}

// StoreStatus is what a store holds.
type StoreStatus struct {
	Envelopes int64
	// Bytes counts the envelopes alone, without the store's own overhead.
	Bytes int64
}
