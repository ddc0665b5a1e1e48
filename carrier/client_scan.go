package carrier

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"strconv"
	"sync"

	"github.com/pillar-go/pillar/refusal"
)

const maxTokenBytes = 64

var (
	errNotAPage = errors.New("not a page")
	errEnough   = errors.New("the reader has enough")
	errGlanced  = errors.New("the rest of a large row was left unread")

	pageBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 32<<10) }}
)

// scanner splits a page into rows by its brackets and quotes alone. A JSON decoder
// would buffer a value of any size, and would give up on the whole page at one
// envelope that is too deep or not UTF-8.
type scanner struct {
	in *bufio.Reader
	// kept is the value being read, as far as room allows.
	kept []byte
	room int
	// lastSeq, if not 0, is where reading ends.
	lastSeq int64
}

// scanPage calls take with each row of {"envelopes":[{"seq":…,"envelope":…},…]}
// until it returns false. A row without a usable seq has seq 0.
func scanPage(body io.Reader, take func(Mail) bool) error {
	return new(scanner).page(body, take)
}

// glanceAt returns a scanPage that ends with the first row from seq on, and reads only
// markBytes of its envelope. If there was more, it returns errGlanced.
func glanceAt(seq int64) func(io.Reader, func(Mail) bool) error {
	return (&scanner{lastSeq: seq}).page
}

func (s *scanner) page(body io.Reader, take func(Mail) bool) error {
	s.in = pageBuffers.Get().(*bufio.Reader)
	s.in.Reset(body)
	defer pageBuffers.Put(s.in)
	defer s.in.Reset(nil)

	err := s.object(func(name string) error {
		if name != "envelopes" {
			return s.value(0)
		}
		err := s.list('[', ']', func() error {
			mail, err := s.row()
			if errors.Is(err, errGlanced) || errors.Is(err, errEnough) {
				take(mail)
			} else if err == nil && !take(mail) {
				return errEnough
			}
			return err
		})
		return cmp.Or(err, errEnough)
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return cmp.Or(err, errNotAPage)
}

func (s *scanner) row() (mail Mail, err error) {
	if first, err := s.peek(); err != nil || first != '{' {
		return Mail{Err: refusal.ErrNotObject}, cmp.Or(err, s.value(0))
	}
	err = s.object(func(name string) error {
		switch name {
		case "seq":
			err := s.value(maxTokenBytes)
			if seq, err := strconv.ParseUint(string(s.kept), 10, 53); err == nil {
				mail.Seq = int64(seq)
			}
			return err
		case "envelope":
			if s.lastSeq > 0 && mail.Seq >= s.lastSeq {
				return s.glance(&mail)
			}
			err := s.value(MaxEnvelopeBytes)
			mail.Raw = bytes.Clone(s.kept)
			if s.room < 0 {
				mail.Err = refusal.ErrBodyTooLarge
			}
			return err
		}
		return s.value(0)
	})
	return mail, err
}

// glance reads the start of an envelope, after which the page cannot be read on.
func (s *scanner) glance(mail *Mail) error {
	if _, err := s.peek(); err != nil {
		return err
	}
	start := &scanner{in: bufio.NewReader(io.LimitReader(s.in, markBytes))}
	err := start.value(markBytes)
	if mail.Raw = start.kept; len(mail.Raw) == markBytes {
		return errGlanced
	}
	return cmp.Or(err, errEnough)
}

// object calls member with each name; it has to consume the value.
func (s *scanner) object(member func(name string) error) error {
	return s.list('{', '}', func() error {
		if err := s.value(maxTokenBytes); err != nil {
			return err
		}
		name := string(bytes.Trim(s.kept, `"`))
		if err := s.expect(':'); err != nil {
			return err
		}
		return member(name)
	})
}

func (s *scanner) list(opening, closing byte, item func() error) error {
	if err := s.expect(opening); err != nil {
		return err
	}
	for first := true; ; first = false {
		next, err := s.peek()
		if err != nil {
			return err
		}
		if next == closing {
			return s.expect(closing)
		}
		if !first {
			if err := s.expect(','); err != nil {
				return err
			}
		}
		if err := item(); err != nil {
			return err
		}
	}
}

func (s *scanner) expect(want byte) error {
	next, err := s.peek()
	if err != nil || next != want {
		return cmp.Or(err, errNotAPage)
	}
	_, err = s.in.Discard(1)
	return err
}

// peek returns the next byte that is not space.
func (s *scanner) peek() (byte, error) {
	for {
		c, err := s.in.ReadByte()
		if err != nil {
			return 0, err
		}
		if !isSpace(c) {
			return c, s.in.UnreadByte()
		}
	}
}

// value consumes one value and keeps its first room bytes.
func (s *scanner) value(room int) error {
	s.kept, s.room = s.kept[:0], room
	if _, err := s.peek(); err != nil {
		return err
	}
	for depth := 0; ; {
		c, err := s.in.ReadByte()
		if err != nil {
			return err
		}
		if depth == 0 && (c == ',' || c == ':' || c == '}' || c == ']' || isSpace(c)) {
			return s.in.UnreadByte()
		}
		s.keep(c)
		switch c {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			if err := s.restOfString(); err != nil {
				return err
			}
		}
	}
}

// restOfString consumes up to the first quote that an even number of backslashes
// precede.
func (s *scanner) restOfString() error {
	for escaped := false; ; {
		chunk, err := s.in.ReadSlice('"')
		s.keep(chunk...)
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		text, quoted := bytes.CutSuffix(chunk, []byte(`"`))
		plain := bytes.TrimRight(text, `\`)
		oddRun, carried := (len(text)-len(plain))%2 == 1, escaped && len(plain) == 0
		escaped = oddRun != carried
		if quoted && !escaped {
			return nil
		}
		escaped = escaped && !quoted
	}
}

func (s *scanner) keep(data ...byte) {
	s.kept = append(s.kept, data[:min(len(data), max(s.room, 0))]...)
	s.room = max(s.room-len(data), -1)
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }
