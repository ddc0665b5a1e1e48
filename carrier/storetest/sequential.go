package storetest

import (
	"bytes"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

func readsBackInOrder(f *fixture) {
	assert.Empty(f, f.read(whole(bob)))
	large := record("large")
	large.Recipient, large.Envelope = carol, bytes.Repeat([]byte{0, 0xff, '"', '\\'}, carrier.MaxEnvelopeBytes/4)
	first, middle, last := f.append(record("z")), f.append(large), f.append(record("a"))

	assert.Equal(f, []carrier.Row{
		{Seq: first.Seq, Envelope: record("z").Envelope},
		{Seq: last.Seq, Envelope: record("a").Envelope},
	}, f.read(whole(bob)))
	assert.Less(f, first.Seq, middle.Seq)
	assert.Less(f, middle.Seq, last.Seq)
	rows := f.read(whole(carol))
	require.Len(f, rows, 1)
	assert.True(f, bytes.Equal(large.Envelope, rows[0].Envelope))
	assert.Empty(f, f.read(whole("uuaid:pillar:agent:b")), "an inbox is a whole UUAID")
	assert.Equal(f, carrier.StoreStatus{Envelopes: 3, Bytes: 2*recordSize + carrier.MaxEnvelopeBytes}, f.status())
}

func spansAreBounded(f *fixture) {
	var seqs []int64
	for i := range 5 {
		seqs = append(seqs, f.append(record(i)).Seq)
	}
	read := func(after int64, maxRows, maxBytes int) []string {
		return ids(f.read(carrier.Span{Inbox: bob, After: after, MaxRows: maxRows, MaxBytes: maxBytes}))
	}
	assert.Equal(f, []string{"2", "3", "4"}, read(seqs[1], 10, 1e6))
	assert.Equal(f, []string{"1", "2"}, read(seqs[1]-1, 2, 1e6))
	assert.Equal(f, []string{"0"}, read(0, 10, 1))
	assert.Equal(f, []string{"0", "1"}, read(0, 10, 2*recordSize))
	assert.Equal(f, []string{"0", "1", "2"}, read(0, 10, 2*recordSize+1))
	assert.Empty(f, read(seqs[4], 10, 1e6))
	assert.Empty(f, read(carrier.MaxSeq, 10, 1e6))
}

func keysAreText(f *fixture) {
	odd := []string{"a", "A", "a ", "a\x00b", "a\x00c", "'; DROP TABLE envelopes; --", "é😀", "1", "01"}
	for _, id := range odd {
		assert.Nil(f, f.append(record(id)).Existing, "%q", id)
	}
	assert.Len(f, f.read(whole(bob)), len(odd))
	assert.Empty(f, f.read(whole("uuaid:\x00:\xff:%")))
}

func knownBySenderAndID(f *fixture) {
	first := f.append(record("id"))
	assert.Nil(f, first.Existing)

	other := record("id")
	other.Recipient, other.Envelope = carol, []byte("other content")
	for _, quota := range []carrier.Quota{ample, {}} {
		again, err := f.store.Append(f.Context(), other, quota)
		require.NoError(f, err)
		assert.Equal(f, carrier.Appended{Seq: first.Seq, Existing: record("id").Envelope}, again)
	}
	assert.Empty(f, f.read(whole(carol)))
	assert.EqualValues(f, 1, f.status().Envelopes)

	other.Sender = "uuaid:pillar:agent:a"
	assert.Nil(f, f.append(other).Existing)
}

func quotas(f *fixture) {
	next := 0
	fits := func(sender keychain.UUAID, network int64) bool {
		next++
		r := record(next)
		r.Sender, r.Network = sender, network
		_, err := f.store.Append(f.Context(), r, carrier.Quota{TotalBytes: 5 * recordSize, ShareBytes: 2 * recordSize})
		if err != nil {
			require.ErrorIs(f, err, refusal.ErrCarrierFull)
		}
		return err == nil
	}
	f.append(record("counted, though stored with no share"))
	assert.True(f, fits(alice, 1))
	for range 2 {
		assert.False(f, fits("uuaid:pillar:device:a", 2), "a sender is its local id")
		assert.False(f, fits(bob, 1))
		f.reopen()
	}
	assert.True(f, fits(bob, 2))
	assert.True(f, fits(bob, 2))
	assert.True(f, fits(carol, 3))
	assert.False(f, fits(carol, 3), "the store is full")
	assert.Len(f, f.read(whole(bob)), 5)

	_, err := f.store.Expire(f.Context(), time.Now().Add(time.Minute))
	require.NoError(f, err)
	assert.True(f, fits(alice, 1))
	assert.True(f, fits(alice, 1))
	assert.False(f, fits(alice, 1))
}

// pause lets the clock move past anything that the store has stamped.
func pause() time.Time {
	time.Sleep(2 * time.Millisecond)
	defer time.Sleep(2 * time.Millisecond)
	return time.Now()
}

func expiry(f *fixture) {
	f.append(record("old"))
	cutoff := pause()
	last := f.append(record("new"))
	expire := func(before time.Time) int {
		removed, err := f.store.Expire(f.Context(), before)
		require.NoError(f, err)
		return removed
	}

	assert.Equal(f, 0, expire(cutoff.Add(-time.Hour)))
	assert.Equal(f, 1, expire(cutoff))
	assert.Equal(f, []string{"new"}, ids(f.read(whole(bob))))
	assert.Equal(f, carrier.StoreStatus{Envelopes: 1, Bytes: recordSize}, f.status())
	assert.Equal(f, 1, expire(pause()))
	assert.Zero(f, f.status())

	f.reopen()
	again := f.append(record("old"))
	assert.Nil(f, again.Existing)
	assert.Greater(f, again.Seq, last.Seq)
}

func reopening(f *fixture) {
	first := f.append(record("kept"))
	salt := bytes.Clone(f.store.Salt())
	assert.GreaterOrEqual(f, len(salt), 16)
	f.reopen()

	assert.Equal(f, salt, f.store.Salt())
	assert.Equal(f, carrier.StoreStatus{Envelopes: 1, Bytes: recordSize}, f.status())
	assert.Equal(f, first.Seq, f.append(record("kept")).Seq)
	assert.Greater(f, f.append(record("later")).Seq, first.Seq)
	assert.Equal(f, []string{"kept", "later"}, ids(f.read(whole(bob))))
}

func seqFollowsTheClock(f *fixture) {
	for i := range 2 {
		before := pause()
		seq := f.append(record(i)).Seq
		assert.GreaterOrEqual(f, seq, before.UnixMicro())
		assert.LessOrEqual(f, seq, int64(carrier.MaxSeq))
	}
}

func closedStoreFails(f *fixture) {
	require.NoError(f, f.store.Close())
	_, appendErr := f.store.Append(f.Context(), record("late"), ample)
	_, statusErr := f.store.Status(f.Context())
	_, readErr := f.store.Read(f.Context(), whole(bob))
	assert.Error(f, appendErr)
	assert.Error(f, statusErr)
	assert.Error(f, readErr)
}
