// Package userfile reads files as editors save them, and writes files so that
// a crash leaves either the old content or the new.
package userfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the [Text] of the file at path, which may hold limit bytes.
func Read(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the %d bytes that such a file may hold", path, limit)
	}
	return Text(data), nil
}

// Text returns data as UTF-8 without a byte-order mark.
func Text(data []byte) []byte {
	// These decoders replace what they cannot read instead of failing.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}
