package userfile_test

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/userfile"
)

func TestOneOfManyCreatorsWins(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	var errs [8]error
	var creators sync.WaitGroup
	for i := range errs {
		creators.Go(func() { errs[i] = userfile.Create(path, []byte(strconv.Itoa(i))) })
	}
	creators.Wait()
	winner, err := userfile.Read(path, 1)
	require.NoError(t, err)
	for i, err := range errs {
		if strconv.Itoa(i) == string(winner) {
			require.NoError(t, err)
		} else {
			require.ErrorIs(t, err, fs.ErrExist)
		}
	}
}

func TestHalfWrittenFileNeverAppears(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	require.ErrorIs(t, userfile.CreateWith(path, func(temp *os.File) error {
		_, err := temp.WriteString("half")
		require.NoError(t, err)
		require.NoFileExists(t, path)
		return io.ErrShortWrite
	}), io.ErrShortWrite)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, entries)
}

func TestAMissingFolderIsReportedUnderTheFilesName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "file")
	err := userfile.Create(path, nil)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.ErrorContains(t, err, path)
}

func TestReplaceAndReadLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, userfile.Replace(path, []byte("old")))
	require.NoError(t, userfile.Replace(path, []byte("newer")))
	data, err := userfile.Read(path, 5)
	require.NoError(t, err)
	require.Equal(t, "newer", string(data))
	_, err = userfile.Read(path, 4)
	require.ErrorContains(t, err, "larger than the 4 bytes")
}

func ExampleText() {
	fmt.Printf("%q %q\n", userfile.Text([]byte("\ufeffhi")), userfile.Text([]byte("\xff\xfeh\x00i\x00")))
	// Output: "hi" "hi"
}
