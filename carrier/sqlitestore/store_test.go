package sqlitestore

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/storetest"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

var ample = carrier.Quota{TotalBytes: math.MaxInt64, ShareBytes: math.MaxInt64}

const inbox keychain.UUAID = "uuaid:foundation:agent:b"

func TestContract(t *testing.T) {
	for _, tailRows := range []int{defaultTailRows, 3} {
		t.Run(fmt.Sprint("tail of ", tailRows), func(t *testing.T) {
			storetest.Run(t, func(t *testing.T) storetest.Opener {
				path := filepath.Join(t.TempDir(), "carrier.db")
				return func() (storetest.Store, error) { return open(path, tailRows) }
			})
		})
	}
}

func mustOpen(t *testing.T, path string) *Store {
	t.Helper()
	store, err := Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	return store
}

func add(store *Store, to keychain.UUAID, id any, size int) (carrier.Appended, error) {
	record := carrier.Record{Sender: "uuaid:foundation:agent:a", Recipient: to, ID: fmt.Sprint(id), Envelope: make([]byte, size)}
	return store.Append(context.Background(), record, ample)
}

func seqs(t require.TestingT, store *Store, span carrier.Span) []int64 {
	span.MaxBytes = math.MaxInt
	rows, err := store.Read(context.Background(), span)
	require.NoError(t, err)
	seqs := []int64{}
	for _, row := range rows {
		seqs = append(seqs, row.Seq)
	}
	return seqs
}

// Whether a row is in the tail or in the table must make no difference to a reader.
func TestInboxesMatchAModel(t *testing.T) {
	inboxes := rapid.SampledFrom([]keychain.UUAID{"a", "b", "c"})
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			store, err := open(Memory, rapid.IntRange(1, 6).Draw(t, "tail"))
			require.NoError(t, err)
			defer store.Close()
			model, start := map[keychain.UUAID][]int64{}, time.Now().UnixMicro()
			anyMoment := func() int64 { return rapid.Int64Range(start-1, time.Now().UnixMicro()).Draw(t, "moment") }
			from := func(seqs []int64, least int64) []int64 {
				first, _ := slices.BinarySearch(seqs, least)
				return seqs[first:]
			}

			for step := range 40 {
				time.Sleep(time.Microsecond)
				to := inboxes.Draw(t, "inbox")
				appended, err := add(store, to, step, 10)
				require.NoError(t, err)
				model[to] = append(model[to], appended.Seq)

				if rapid.IntRange(0, 7).Draw(t, "expire") == 0 {
					before := anyMoment()
					_, err := store.Expire(context.Background(), time.UnixMicro(before))
					require.NoError(t, err)
					for name := range model {
						model[name] = from(model[name], before)
					}
				}
				span := carrier.Span{Inbox: inboxes.Draw(t, "read"), After: anyMoment(), MaxRows: rapid.IntRange(1, 9).Draw(t, "rows")}
				want := append([]int64{}, from(model[span.Inbox], span.After+1)...)
				require.Equal(t, want[:min(len(want), span.MaxRows)], seqs(t, store, span))
			}
		})
	})
}

func diskUse(t *testing.T, path string) (total int64) {
	t.Helper()
	for _, name := range []string{path, path + "-wal"} {
		info, err := os.Stat(name)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
		total += info.Size()
	}
	return total
}

func TestTheFileShrinksAsMailExpires(t *testing.T) {
	path := filepath.Join(t.TempDir(), "carrier.db")
	store, err := open(path, 50)
	require.NoError(t, err)
	defer store.Close()
	var writers sync.WaitGroup
	for i := range 200 {
		writers.Go(func() {
			_, err := add(store, inbox, i, 100<<10)
			assert.NoError(t, err)
		})
	}
	writers.Wait()
	require.Greater(t, diskUse(t, path), int64(200*100<<10))

	removed, err := store.Expire(t.Context(), time.Now().Add(time.Second))
	require.NoError(t, err)
	assert.Equal(t, 200, removed)
	assert.Less(t, diskUse(t, path), int64(256<<10))
	require.NoError(t, store.db.Read(t.Context(), func(tx *sqlitedb.Tx) error {
		left, err := tx.Int("SELECT count(*) FROM inboxes")
		assert.Zero(t, left)
		return err
	}))
}

// Every bubble begins at the same moment, so the second one sets the clock back.
func TestAClockThatWasAheadHarmsNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "carrier.db")
	var early carrier.Appended
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(1000 * time.Hour)
		var err error
		early, err = add(mustOpen(t, path), inbox, "early", 10)
		require.NoError(t, err)
	})
	synctest.Test(t, func(t *testing.T) {
		store := mustOpen(t, path)
		later, err := add(store, inbox, "later", 10)
		require.NoError(t, err)
		assert.Greater(t, later.Seq, early.Seq)

		time.Sleep(time.Hour)
		_, err = store.Expire(t.Context(), time.Now())
		require.NoError(t, err)
		assert.Equal(t, []int64{early.Seq}, seqs(t, store, carrier.Span{Inbox: inbox, MaxRows: 9}))
	})
}

func TestAFullDiskIsRefusedAndHeals(t *testing.T) {
	store := mustOpen(t, filepath.Join(t.TempDir(), "carrier.db"))
	limit := func(pages int) {
		require.NoError(t, store.db.Write(t.Context(), func(tx *sqlitedb.Tx) error {
			return tx.Exec(fmt.Sprint("PRAGMA max_page_count = ", pages))
		}))
	}
	limit(20)
	kept, err := add(store, inbox, "kept", 10)
	require.NoError(t, err)
	_, err = add(store, inbox, "large", 1<<20)
	assert.ErrorIs(t, err, refusal.ErrCarrierFull)
	assert.ErrorContains(t, err, "disk is full")
	_, err = store.Status(t.Context())
	assert.ErrorIs(t, err, refusal.ErrCarrierFull)

	limit(1000)
	large, err := add(store, inbox, "large", 1<<20)
	require.NoError(t, err)
	assert.Equal(t, []int64{kept.Seq, large.Seq}, seqs(t, store, carrier.Span{Inbox: inbox, MaxRows: 9}))
	status, err := store.Status(t.Context())
	require.NoError(t, err)
	assert.Equal(t, carrier.StoreStatus{Envelopes: 2, Bytes: 10 + 1<<20}, status)
}

func TestOneStoreAtATime(t *testing.T) {
	path := filepath.Join(t.TempDir(), "carrier.db")
	first := mustOpen(t, path)
	_, err := Open(path)
	assert.ErrorIs(t, err, sqlitedb.ErrInUse)
	if link := path + ".link"; os.Symlink(path, link) == nil { // Windows may not allow one.
		_, err = Open(link)
		assert.ErrorIs(t, err, sqlitedb.ErrInUse, "under another name")
	}
	require.NoError(t, first.Close())
	mustOpen(t, path)
}

// The fixture has five envelopes from one sender to one inbox, of which three are
// indexed and two in the tail.
func TestVersion1OpensWhole(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	store, bob := mustOpen(t, filepath.Join(dir, "v1.sqlite")), testkit.Identity(t, "bob")

	rows, err := store.Read(t.Context(), carrier.Span{Inbox: bob.UUAID(), MaxRows: 9, MaxBytes: 1 << 20})
	require.NoError(t, err)
	require.Len(t, rows, 5)
	for i, row := range rows {
		env, err := envelope.Open(row.Envelope, time.Now())
		require.NoError(t, err)
		payload, err := env.Decrypt(bob)
		require.NoError(t, err)
		assert.JSONEq(t, fmt.Sprintf(`{"n":%d}`, i), string(payload))
		again, err := store.Append(t.Context(), carrier.Record{Sender: env.Sender(), ID: env.ID(), Envelope: row.Envelope}, ample)
		require.NoError(t, err)
		assert.Equal(t, row.Seq, again.Seq)
	}
	status, err := store.Status(t.Context())
	require.NoError(t, err)
	assert.Equal(t, carrier.StoreStatus{Envelopes: 5, Bytes: int64(5 * len(rows[0].Envelope))}, status)
	assert.Equal(t, "d43ad6c9e2f382d1", fmt.Sprintf("%.8x", store.Salt()))
	neighbour := carrier.Record{Sender: inbox, Recipient: inbox, ID: "new", Envelope: []byte("x"), Network: 7}
	_, err = store.Append(t.Context(), neighbour, carrier.Quota{TotalBytes: 1e6, ShareBytes: status.Bytes})
	assert.ErrorIs(t, err, refusal.ErrCarrierFull, "the network's share is known")
}
