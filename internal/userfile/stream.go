package userfile

import "os"

// ReplaceWith is [Replace] for content that fill writes to a temporary file.
func ReplaceWith(path string, fill func(temp *os.File) error) error {
	return publish(path, fill, os.Rename)
}
