package cli

import (
	"bufio"
	"bytes"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/pillar-go/pillar/internal/printable"
)

// PrintJSON writes value as one line of JSON, with every character escaped that a
// terminal could act on.
func PrintJSON(w io.Writer, value any) error {
	line := bufio.NewWriter(struct{ io.Writer }{w}) // Or it would reuse, and flush, a caller's buffer.
	err := json.MarshalWrite(escaper{line}, value, json.Deterministic(true), jsonv1.FormatDurationAsNano(true),
		jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if err != nil {
		return err
	}
	fmt.Fprintln(line)
	return line.Flush()
}

// escaper takes whole tokens of JSON, as an encoder writes them.
type escaper struct{ out *bufio.Writer }

func (e escaper) Write(data []byte) (int, error) {
	for rest := data; ; {
		at := bytes.IndexFunc(rest, func(r rune) bool { return r >= 0x7f && printable.Line(string(r)) != string(r) })
		if at < 0 {
			_, err := e.out.Write(rest) // A bufio.Writer repeats any earlier error.
			return len(data), err
		}
		r, size := utf8.DecodeRune(rest[at:])
		_, _ = e.out.Write(rest[:at])
		fmt.Fprintf(e.out, `\u%04x`, r)
		rest = rest[at+size:]
	}
}
