package agentcmd

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/refusal"
)

// Body is the --data flag, which says how a command's TEXT becomes a payload.
type Body struct {
	cmd    *cobra.Command
	isJSON bool
}

// BodyFlag gives a command --data.
func BodyFlag(cmd *cobra.Command) *Body {
	body := &Body{cmd: cmd}
	cmd.Flags().BoolVar(&body.isJSON, "data", false, `TEXT is JSON, to be sent as it is and not as {"text": TEXT}`)
	return body
}

// Payload returns what to send for an argument. "-" stands for stdin, without its
// last line break.
func (b *Body) Payload(argument string) (payload json.RawMessage, err error) {
	text := []byte(argument)
	if argument == "-" {
		if text, err = ReadText(b.cmd); err != nil {
			return nil, err
		}
	}
	switch {
	case !utf8.Valid(text):
		return nil, errors.New("the text is not UTF-8; convert it, or send it as a file with pillar-blob")
	case !b.isJSON:
		return textPayload(text)
	case !json.Valid(text):
		return nil, refusal.ErrBadPayload.WithCause(json.Unmarshal(text, &payload))
	}
	return bytes.TrimSpace(text), nil
}

// textPayload is {"text": text}, measured first, and then written once:
// escapes can make it six times the size of the text.
func textPayload(text []byte) (json.RawMessage, error) {
	size := len(`{"text":""}`) + len(text)
	for _, c := range text {
		switch {
		case c == '"' || c == '\\' || c == '\b' || c == '\f' || c == '\n' || c == '\r' || c == '\t':
			size += len(`\n`) - 1
		case c < ' ':
			size += len(`\u0000`) - 1
		}
	}
	if size > blob.MaxSize {
		return nil, refusal.ErrBlobTooLarge.WithCause(fmt.Errorf("as JSON the text has %d bytes; send it as a file with pillar-blob", size))
	}
	payload, err := jsontext.AppendQuote(append(make([]byte, 0, size), `{"text":`...), text)
	return append(payload, '}'), err
}
