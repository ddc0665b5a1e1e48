package storetest

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/refusal"
)

const writers = 32

func together(write func(writer int)) {
	var all sync.WaitGroup
	for writer := range writers {
		all.Go(func() { write(writer) })
	}
	all.Wait()
}

func (f *fixture) await(woken <-chan struct{}) {
	f.Helper()
	select {
	case <-woken:
	case <-time.After(time.Minute):
		f.Fatal("a watcher was not woken")
	}
}

func watchersAreWoken(f *fixture) {
	first, stopFirst := f.store.Watch(bob)
	second, stopSecond := f.store.Watch(bob)
	defer stopSecond()

	f.append(record(1))
	f.await(first)
	f.await(second)
	stopFirst()
	f.append(record(2))
	f.await(second)
}

func racingCopiesAreStoredOnce(f *fixture) {
	var stored atomic.Int64
	seqs := make([]int64, writers)
	together(func(writer int) {
		appended, err := f.store.Append(f.Context(), record("same"), ample)
		if assert.NoError(f, err) && appended.Existing == nil {
			stored.Add(1)
		}
		seqs[writer] = appended.Seq
	})
	assert.EqualValues(f, 1, stored.Load())
	rows := f.read(whole(bob))
	require.Len(f, rows, 1)
	for _, seq := range seqs {
		assert.Equal(f, rows[0].Seq, seq)
	}
}

func quotaHoldsUnderRaces(f *fixture) {
	for _, quota := range []carrier.Quota{{TotalBytes: 5 * recordSize}, {TotalBytes: 1e9, ShareBytes: 9 * recordSize}} {
		together(func(writer int) {
			if _, err := f.store.Append(f.Context(), record(writer), quota); err != nil {
				assert.ErrorIs(f, err, refusal.ErrCarrierFull)
			}
		})
		assert.Equal(f, cmp.Or(quota.ShareBytes, quota.TotalBytes), f.status().Bytes)
	}
}

// tailingReaderMissesNothing reads as a long-poll does: it looks again only when
// woken, and never looks back.
func tailingReaderMissesNothing(f *fixture) {
	const each = 20
	woken, stop := f.store.Watch(bob)
	defer stop()
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		together(func(writer int) {
			for i := range each {
				_, err := f.store.Append(f.Context(), record(fmt.Sprint(writer, "-", i)), ample)
				assert.NoError(f, err)
			}
		})
	})

	seen := map[string]bool{}
	for span := whole(bob); len(seen) < writers*each; {
		f.await(woken)
		for _, row := range f.read(span) {
			require.Greater(f, row.Seq, span.After)
			span.After, seen[string(row.Envelope)] = row.Seq, true
		}
	}
	assert.Len(f, f.read(whole(bob)), writers*each)
}

func hangingUpHarmsNoOther(f *fixture) {
	acknowledged := make([]bool, writers)
	together(func(writer int) {
		ctx, hangUp := context.WithCancel(f.Context())
		defer hangUp()
		if writer%2 == 1 {
			time.AfterFunc(time.Duration(writer)*20*time.Microsecond, hangUp)
		}
		_, err := f.store.Append(ctx, record(writer), ample)
		acknowledged[writer] = err == nil
	})
	held := ids(f.read(whole(bob)))
	for writer, ok := range acknowledged {
		assert.True(f, ok || writer%2 == 1, "writer %d did not hang up, yet failed", writer)
		if ok {
			assert.Contains(f, held, fmt.Sprint(writer))
		}
	}
}
