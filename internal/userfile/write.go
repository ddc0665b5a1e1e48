package userfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// Create writes a new file with mode 0600. If path exists it is left alone and
// the error matches [fs.ErrExist].
func Create(path string, data []byte) error { return CreateWith(path, writing(data)) }

// CreateWith is [Create] for content that fill writes to a temporary file.
func CreateWith(path string, fill func(temp *os.File) error) error {
	// Unlike a rename, a link refuses to replace its target.
	err := publish(path, fill, os.Link)
	if errors.Is(err, fs.ErrExist) {
		return &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
	}
	return err
}

// Replace writes a file with mode 0600 in place of any that is at path.
func Replace(path string, data []byte) error { return publish(path, writing(data), os.Rename) }

func writing(data []byte) func(*os.File) error {
	return func(temp *os.File) error {
		_, err := temp.Write(data)
		return err
	}
}

func publish(path string, fill func(*os.File) error, place func(temp, path string) error) error {
	dir := filepath.Dir(path)
	temp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		return &fs.PathError{Op: "create", Path: path, Err: errors.Unwrap(err)} // The temporary name means nothing to a user.
	}
	defer os.Remove(temp.Name())

	if err := errors.Join(fill(temp), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := place(temp.Name(), path); err != nil {
		return err
	}
	return SyncDir(dir)
}

// SyncDir makes the names in dir durable.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows has no such call.
	}
	handle, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(handle.Sync(), handle.Close())
}
