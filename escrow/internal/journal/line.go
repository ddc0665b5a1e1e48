package journal

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/pillar-go/pillar/refusal"
)

const (
	beforeSum    = `{"sum":"`
	beforeEntry  = `","entry":`
	entryStart   = len(beforeSum) + len(sum{}) + len(beforeEntry)
	lineOverhead = entryStart + len("}\n")
	maxLine      = 1 << 20
)

// sum is a line's checksum in hex. Before the first line it is 16 zero bytes.
type sum [16]byte

func (s sum) next(entry []byte) (next sum) {
	hash := sha256.New()
	hash.Write(s[:])
	hash.Write(entry)
	hex.Encode(next[:], hash.Sum(nil)[:len(next)/2])
	return next
}

func appendLine(dst []byte, s sum, entry []byte) []byte {
	return fmt.Appendf(dst, "%s%s%s%s}\n", beforeSum, s[:], beforeEntry, entry)
}

// ending is where the good part of a file ends.
type ending struct {
	size         int64
	last         sum
	lacksNewline bool
}

func scan[T any](file *os.File, replay func(*T) error) (end ending, err error) {
	reader := bufio.NewReaderSize(file, maxLine)
	for number := 1; !end.lacksNewline; number++ {
		line, err := reader.ReadSlice('\n')
		if errors.Is(err, io.EOF) {
			// A file can grow before its data is written, which leaves zeros.
			if line = bytes.TrimRight(line, "\x00"); isTorn(line) {
				break
			}
			end.lacksNewline = true
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return end, err
		}
		if end.last, err = replayLine(bytes.TrimSuffix(line, []byte("\n")), end.last, replay); err != nil {
			if number == 1 && refusal.Code(err) != "" {
				return end, fmt.Errorf("%s: %w", file.Name(), err) // A sound header that the caller turns down.
			}
			return end, ErrDamaged.WithCause(fmt.Errorf("%s, line %d: %w", file.Name(), number, err))
		}
		end.size += int64(len(line))
	}
	return end, nil
}

// isTorn reports whether tail is the start of a line and not all of it.
func isTorn(tail []byte) bool {
	_, err := jsontext.NewDecoder(bytes.NewReader(tail)).ReadValue()
	known := min(len(tail), len(beforeSum))
	return len(tail) == 0 || errors.Is(err, io.ErrUnexpectedEOF) && string(tail[:known]) == beforeSum[:known]
}

func replayLine[T any](line []byte, previous sum, replay func(*T) error) (sum, error) {
	if len(line) <= entryStart || line[len(line)-1] != '}' {
		return sum{}, errors.New("this is not a journal line")
	}
	data := line[entryStart : len(line)-1]
	next := previous.next(data)
	if string(line[:entryStart]) != beforeSum+string(next[:])+beforeEntry {
		return sum{}, errors.New("the checksum is wrong: this line was changed, or the one before it is missing")
	}
	var entry T
	if err := json.Unmarshal(data, &entry, json.RejectUnknownMembers(true)); err != nil {
		return sum{}, fmt.Errorf("a newer release may have written this: %w", err)
	}
	return next, replay(&entry)
}
