package agentcmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/internal/userfile"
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
		if text, err = readText(b.cmd.Context(), b.cmd.InOrStdin()); err != nil {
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

// readText leaves its read behind when ctx ends, so that Ctrl-C works at a terminal.
func readText(ctx context.Context, stdin io.Reader) (string, error) {
	read, write := io.Pipe()
	defer context.AfterFunc(ctx, func() { write.CloseWithError(context.Cause(ctx)) })()
	go func() {
		_, err := io.Copy(write, io.LimitReader(stdin, blob.MaxSize+1))
		write.CloseWithError(err)
	}()
	data, err := io.ReadAll(read)
	if err != nil {
		return "", fmt.Errorf("read stdin: %w", err)
	}
	if len(data) > blob.MaxSize {
		return "", refusal.ErrBlobTooLarge
	}
	return strings.TrimSuffix(strings.TrimSuffix(string(userfile.Text(data)), "\n"), "\r"), nil
}
