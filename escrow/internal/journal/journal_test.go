package journal_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/escrow/internal/journal"
)

type entry struct {
	Text string `json:"text"`
}

func open(path string) (j *journal.Journal[entry], texts []string, err error) {
	j, err = journal.Open(path, func(e *entry) error {
		texts = append(texts, e.Text)
		return nil
	})
	return j, texts, err
}

func read(path string) (texts []string, err error) {
	err = journal.Read(path, func(e *entry) error {
		texts = append(texts, e.Text)
		return nil
	})
	return texts, err
}

var sample = []string{"one", "twö\n", "three"}

func writeSample(tb testing.TB) (path string, data []byte) {
	path = filepath.Join(tb.TempDir(), "journal.jsonl")
	j, _, err := open(path)
	require.NoError(tb, err)
	for _, text := range sample {
		j.Append(&entry{text})
	}
	require.NoError(tb, j.Sync())
	require.NoError(tb, j.Close())
	data, err = os.ReadFile(path)
	require.NoError(tb, err)
	return path, data
}

func TestACutAtAnyByteKeepsTheWholeLinesAndTakesMore(t *testing.T) {
	path, data := writeSample(t)
	for size := range len(data) {
		// A line that lacks only its newline is whole.
		want := slices.Concat(sample[:bytes.Count(data[:size+1], []byte("\n"))], []string{"next"})
		require.NoError(t, os.WriteFile(path, slices.Concat(data[:size], make([]byte, size%3)), 0o600))

		j, _, err := open(path)
		require.NoError(t, err, "cut at %d", size)
		j.Append(&entry{"next"})
		require.NoError(t, j.Sync())
		require.NoError(t, j.Close())
		got, err := read(path)
		require.NoError(t, err)
		require.Equal(t, want, got, "cut at %d", size)
	}
}

func TestAnyOtherDamageIsLoudAndLeftAlone(t *testing.T) {
	path, data := writeSample(t)
	lines := bytes.SplitAfter(data, []byte("\n"))
	damaged := [][]byte{
		slices.Concat(lines[1], lines[2]), slices.Concat(lines[0], lines[2]), slices.Concat(lines[0], lines[2], lines[1]),
		slices.Concat(data, lines[2]), slices.Concat(data, []byte("junk")), slices.Concat(lines[0], lines[1][:20], lines[2]),
		slices.Concat(data, bytes.Repeat([]byte("x"), 2<<20)),
	}
	for i := range data {
		flipped := slices.Clone(data)
		flipped[i] ^= 1
		damaged = append(damaged, flipped)
	}
	for _, content := range damaged {
		require.NoError(t, os.WriteFile(path, content, 0o600))
		_, _, err := open(path)
		require.ErrorIs(t, err, journal.ErrDamaged, "%.400s", content)
		require.ErrorContains(t, err, ", line ")
		after, _ := os.ReadFile(path)
		require.Equal(t, content, after)
	}
}

func TestOneWriterAndAnyReaders(t *testing.T) {
	path, _ := writeSample(t)
	first, _, err := open(path)
	require.NoError(t, err)
	_, _, err = open(path)
	assert.ErrorIs(t, err, journal.ErrLocked)
	texts, err := read(path)
	require.NoError(t, err)
	assert.Equal(t, sample, texts)

	require.NoError(t, first.Close())
	assert.ErrorIs(t, first.Sync(), journal.ErrFailed)
	second, _, err := open(path)
	require.NoError(t, err)
	assert.NoError(t, second.Close())
}

func TestALinkLeadsToTheSameLock(t *testing.T) {
	path, _ := writeSample(t)
	link := filepath.Join(t.TempDir(), "link.jsonl")
	if err := os.Symlink(path, link); err != nil {
		t.Skip("this system makes no links:", err)
	}
	first, _, err := open(path)
	require.NoError(t, err)
	defer first.Close()
	_, _, err = open(link)
	assert.ErrorIs(t, err, journal.ErrLocked)
}

func TestNothingFollowsAFailedEntry(t *testing.T) {
	path, _ := writeSample(t)
	j, _, err := open(path)
	require.NoError(t, err)
	defer j.Close()
	j.Append(&entry{"not UTF-8: \xff"})
	require.ErrorIs(t, j.Sync(), journal.ErrFailed)
	j.Append(&entry{"fine"})
	require.ErrorIs(t, j.Sync(), journal.ErrFailed)
	texts, _ := read(path)
	assert.Equal(t, sample, texts)
}

func TestSyncCoversTheCallersOwnEntry(t *testing.T) {
	path, _ := writeSample(t)
	j, _, err := open(path)
	require.NoError(t, err)
	defer j.Close()
	var group sync.WaitGroup
	for i := range 50 {
		group.Go(func() {
			j.Append(&entry{fmt.Sprint(i)})
			assert.NoError(t, j.Sync())
			texts, err := read(path)
			assert.NoError(t, err)
			assert.Contains(t, texts, fmt.Sprint(i))
		})
	}
	group.Wait()
}

func FuzzRead(f *testing.F) {
	path, data := writeSample(f)
	f.Add(data)
	f.Add(data[:len(data)-7])
	f.Fuzz(func(t *testing.T, content []byte) {
		require.NoError(t, os.WriteFile(path, content, 0o600))
		texts, err := read(path)
		if err != nil {
			require.ErrorIs(t, err, journal.ErrDamaged)
		}
		require.LessOrEqual(t, len(texts), len(sample))
		require.True(t, slices.Equal(sample[:len(texts)], texts))
	})
}

func Example() {
	dir, _ := os.MkdirTemp("", "journal")
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "journal.jsonl")

	j, _ := journal.Open(path, func(*entry) error { return nil })
	j.Append(&entry{"on disk"})
	_ = j.Sync()
	j.Append(&entry{"never synced"})
	_ = j.Close()
	fmt.Println(read(path))
	// Output: [on disk] <nil>
}
