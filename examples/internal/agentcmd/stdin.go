package agentcmd

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/refusal"
)

// Stdin returns a command's stdin. A read from it ends with the command's context, so
// that Ctrl-C works while the source is silent.
func Stdin(cmd *cobra.Command) io.ReadCloser {
	ctx := cmd.Context()
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(writer, cmd.InOrStdin())
		writer.CloseWithError(err)
	}()
	return reader
}

// ReadText returns all of [Stdin], up to the size of a blob, without its last line break.
func ReadText(cmd *cobra.Command) ([]byte, error) {
	stdin := Stdin(cmd)
	defer stdin.Close()
	data, err := io.ReadAll(io.LimitReader(stdin, blob.MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("read stdin: %w", err)
	}
	if len(data) > blob.MaxSize {
		return nil, refusal.ErrBlobTooLarge.WithCause(fmt.Errorf("stdin has over %d bytes", blob.MaxSize))
	}
	return bytes.TrimSuffix(bytes.TrimSuffix(userfile.Text(data), []byte("\n")), []byte("\r")), nil
}
