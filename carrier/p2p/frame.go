package p2p

import (
	"encoding/binary"
	"encoding/json/v2"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/refusal"
)

// mailProtocol has one stream for each envelope: a frame with the envelope, and one
// back with the answer. A frame is a length of four bytes, big-endian, and that many.
const mailProtocol = "/pillar/mail/1.0.0"

const maxAnswerBytes = 4096

func writeFrame(w io.Writer, body []byte) error {
	frame := binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(body)), uint32(len(body)))
	_, err := w.Write(append(frame, body...))
	return err
}

// readFrame refuses a length over limit without reading on. reserve, if set, may
// refuse it too.
func readFrame(r io.Reader, limit int, reserve func(int) error) ([]byte, error) {
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	if int64(length) > int64(limit) {
		return nil, refusal.ErrBodyTooLarge
	}
	if reserve != nil {
		if err := reserve(int(length)); err != nil {
			return nil, err
		}
	}
	body, err := httpx.ReadAll(io.LimitReader(r, int64(length)), int64(length), limit)
	if err == nil && len(body) < int(length) {
		return nil, io.ErrUnexpectedEOF
	}
	return body, err
}

// answer is a recipient's word on an envelope, in a carrier's terms.
type answer struct {
	Accepted bool   `json:"accepted"`
	Status   int    `json:"status,omitzero"`
	Reason   string `json:"reason,omitzero"`
	Fix      string `json:"fix,omitzero"`
	// RetryAfter is in seconds.
	RetryAfter int `json:"retryAfter,omitzero"`
}

var errBadAnswer = errors.New("its answer was neither an acceptance nor a refusal")

func writeAnswer(w io.Writer, a answer) error {
	body, err := json.Marshal(a)
	if err != nil {
		return err
	}
	return writeFrame(w, body)
}

// readAnswer returns the recipient's refusal, if any, or else why there is no answer.
func readAnswer(r io.Reader) (refused *refusal.Error, err error) {
	body, err := readFrame(r, maxAnswerBytes, nil)
	if err != nil && !errors.Is(err, refusal.ErrBodyTooLarge) {
		return nil, err
	}
	var a answer
	if json.Unmarshal(body, &a) != nil || a.Accepted == (a.Reason != "") {
		return nil, errBadAnswer
	}
	if a.Accepted {
		return nil, nil
	}
	words := &http.Response{StatusCode: a.Status, Header: http.Header{"Retry-After": {strconv.Itoa(a.RetryAfter)}}}
	return httpx.Refused(words, a.Reason, a.Fix), nil
}
