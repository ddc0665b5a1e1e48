package mailbox

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/pillar-go/pillar/internal/userfile"
)

const maxHomeFileSize = 32 << 20

func badFile(path string, err error) error {
	if err == nil {
		return nil
	}
	return ErrBadFile.WithCause(fmt.Errorf("%s: %w", path, err))
}

// readJSONFile reads a file that people edit. One that is missing or blank leaves
// out as it is. An unknown member is a mistake, and rewriting would lose it.
func readJSONFile(path string, out any) error {
	data, err := userfile.Read(path, maxHomeFileSize)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	if err != nil {
		return err
	}
	err = json.Unmarshal(data, out, json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true))
	lineOf := func(offset int64) int { return 1 + bytes.Count(data[:min(int(offset), len(data))], []byte("\n")) }
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		err = fmt.Errorf("line %d: %w", lineOf(syntax.ByteOffset), syntax.Err)
	} else if meaning, ok := errors.AsType[*json.SemanticError](err); ok {
		problem := "has the wrong type"
		if errors.Is(err, json.ErrUnknownName) {
			problem = "is no member of this file"
		}
		err = fmt.Errorf("line %d: %.200q %s", lineOf(meaning.ByteOffset), meaning.JSONPointer, problem)
	}
	return badFile(path, err)
}

// rewriteJSONFile replaces a file with what build returns, under a lock that keeps
// two processes from losing each other's change.
func rewriteJSONFile(path string, build func() (any, error)) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()

	content, err := build()
	if err != nil {
		return err
	}
	data, err := json.Marshal(content, jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	if len(data) >= maxHomeFileSize {
		return fmt.Errorf("%s would grow past %d MiB, and could not be read again; remove some entries", path, maxHomeFileSize>>20)
	}
	return userfile.Replace(path, append(data, '\n'))
}
