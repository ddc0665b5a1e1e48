package agentcmd

import (
	"encoding/json"
	"errors"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/mailbox"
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
func (b *Body) Payload(text string) (payload any, err error) {
	if text == "-" {
		if text, err = ReadText(b.cmd); err != nil {
			return nil, err
		}
	}
	if !utf8.ValidString(text) {
		return nil, errors.New("the text is not UTF-8; convert it, or send it as a file with pillar-blob")
	}
	if !b.isJSON {
		return mailbox.Text(text), nil
	}
	var value json.RawMessage
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return nil, refusal.ErrBadPayload.WithCause(err)
	}
	return value, nil
}
