// Package storetest checks that a [carrier.Store] keeps its contract. Every store
// passes the same suite: call [Run] from a test.
//
//	func TestMyStore(t *testing.T) {
//		storetest.Run(t, func(t *testing.T) storetest.Opener {
//			dir := t.TempDir()
//			return func() (storetest.Store, error) { return mystore.Open(dir) }
//		})
//	}
package storetest

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/keychain"
)

// Store is a store that the suite can close.
type Store interface {
	carrier.Store
	Close() error
}

// Opener opens a store on the same data each time that it is called. The suite
// closes one store before it opens the next.
type Opener func() (Store, error)

// Run runs the suite. newData is called for each test, and sets up empty data for
// it, such as a file in t.TempDir.
func Run(t *testing.T, newData func(t *testing.T) Opener) {
	for _, test := range []struct {
		name string
		run  func(*fixture)
	}{
		{"ReadsBackInOrder", readsBackInOrder},
		{"SpansAreBounded", spansAreBounded},
		{"KeysAreText", keysAreText},
		{"KnownBySenderAndID", knownBySenderAndID},
		{"Quotas", quotas},
		{"Expiry", expiry},
		{"Reopening", reopening},
		{"SeqFollowsTheClock", seqFollowsTheClock},
		{"WatchersAreWoken", watchersAreWoken},
		{"ClosedStoreFails", closedStoreFails},
		{"RacingCopiesAreStoredOnce", racingCopiesAreStoredOnce},
		{"QuotaHoldsUnderRaces", quotaHoldsUnderRaces},
		{"TailingReaderMissesNothing", tailingReaderMissesNothing},
		{"HangingUpHarmsNoOther", hangingUpHarmsNoOther},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := &fixture{T: t, open: newData(t)}
			f.reopen()
			t.Cleanup(func() { require.NoError(t, f.store.Close()) })
			test.run(f)
		})
	}
}

const (
	alice keychain.UUAID = "uuaid:foundation:agent:a"
	bob   keychain.UUAID = "uuaid:foundation:agent:b"
	carol keychain.UUAID = "uuaid:foundation:agent:c"

	recordSize = 100
)

var ample = carrier.Quota{TotalBytes: math.MaxInt64}

type fixture struct {
	*testing.T
	open  Opener
	store Store
}

func (f *fixture) reopen() {
	f.Helper()
	if f.store != nil {
		require.NoError(f, f.store.Close())
	}
	store, err := f.open()
	require.NoError(f, err)
	f.store = store
}

// record is from alice to bob, and its envelope is its id, padded.
func record(id any) carrier.Record {
	return carrier.Record{Sender: alice, Recipient: bob, ID: fmt.Sprint(id), Envelope: fmt.Appendf(nil, "%-*v", recordSize, id), Network: 1}
}

func (f *fixture) append(r carrier.Record) carrier.Appended {
	f.Helper()
	appended, err := f.store.Append(f.Context(), r, ample)
	require.NoError(f, err)
	return appended
}

func (f *fixture) read(span carrier.Span) []carrier.Row {
	f.Helper()
	rows, err := f.store.Read(context.WithoutCancel(f.Context()), span)
	require.NoError(f, err)
	return rows
}

func whole(inbox keychain.UUAID) carrier.Span {
	return carrier.Span{Inbox: inbox, MaxRows: math.MaxInt32, MaxBytes: math.MaxInt32}
}

func (f *fixture) status() carrier.StoreStatus {
	f.Helper()
	status, err := f.store.Status(f.Context())
	require.NoError(f, err)
	return status
}

func ids(rows []carrier.Row) (ids []string) {
	for _, row := range rows {
		ids = append(ids, strings.TrimSpace(string(row.Envelope)))
	}
	return ids
}
