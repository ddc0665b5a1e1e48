package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/refusal"
)

// stateReceived follows [mailbox.Sent] once the recipient has acked.
const stateReceived mailbox.State = "received"

var errNotReceived = &refusal.Error{
	Code: "not-received",
	Fix:  "The recipient has not fetched the file yet; it stays on its way, so do not send it again",
}

type sentFile struct {
	ID    string        `json:"id"`
	State mailbox.State `json:"state"`
}

func sendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send PEER FILE",
		Short: "Send a file, and print its id once a carrier has its reference",
		Long: `Send a file, and print its id once a carrier has its reference.

PEER is a UUAID or a name from the address book. A FILE of "-" is stdin. The name
of the file is not sent.

The mailbox keeps a copy. Until the recipient has the file, for up to 14 days, a
running agent of this home, such as pillar recv or send --wait, uploads it again
whenever it is about to expire. It also finishes a send that failed with "queued".`,
		Example: `  pillar-blob send bob report.pdf --broker https://blobs.example.org
  tar cz logs | pillar-blob send "$UUAID" - --to-pubkey "$PUBLIC_KEY"`,
		Args: agentcmd.Args(2, 2),
	}
	c, recipient := addClientFlags(cmd), agentcmd.RecipientFlag(cmd)
	c.config.Options.Blobs.TTL = blob.DefaultTTL
	cmd.Flags().Var((*cli.Duration)(&c.config.Options.Blobs.TTL), "ttl", "how long the broker keeps the file; by default it allows 1m to 3d")
	key := cmd.Flags().String("key", "", "idempotency `key`: sending again with it sends nothing, and prints the same id")
	var wait time.Duration
	cmd.Flags().Var((*cli.Duration)(&wait), "wait", "stay for up to this long, through outages, until the recipient has the file")

	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if c.config.Options.Blobs.TTL == 0 {
			return errors.New("--ttl has to be longer than 0")
		}
		file, err := openInput(cmd, args[1])
		if err != nil {
			return err
		}
		defer file.Close()
		return c.asAgent(func(ctx context.Context, agent *mailbox.Agent) error {
			peer, err := recipient.Resolve(ctx, agent, args[0])
			if err != nil {
				return err
			}
			id, err := agent.SendFile(ctx, peer, file, mailbox.WithKey(*key))
			switch {
			case wait > 0 && (err == nil || errors.Is(err, mailbox.ErrQueued)):
				if err := awaitReceipt(ctx, agent, id, wait); err != nil {
					return err
				}
				return c.print(sentFile{id, stateReceived}, id)
			case err == nil:
				return c.print(sentFile{id, mailbox.Sent}, id)
			case errors.Is(err, mailbox.ErrQueued):
				return errors.Join(err, c.print(sentFile{id, mailbox.Queued}, id))
			}
			return err
		})
	}
	return cmd
}

func awaitReceipt(ctx context.Context, agent *mailbox.Agent, id string, wait time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	var acked bool
	_, err := agent.Await(ctx, id, mailbox.OnAck(func(*mailbox.Message) {
		acked = true
		cancel()
	}))
	if acked {
		return nil
	}
	if ctx.Err() != nil {
		return errNotReceived.WithCause(fmt.Errorf("its id is %s", id))
	}
	return err
}

// openInput refuses a file that is too large before any of it is read.
func openInput(cmd *cobra.Command, path string) (io.ReadCloser, error) {
	if path == "-" {
		return agentcmd.Stdin(cmd), nil
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder; send an archive of it", path)
	case info.Size() > blob.MaxSize:
		return nil, refusal.ErrBlobTooLarge.WithCause(fmt.Errorf("%s has %d bytes and a blob holds %d", path, info.Size(), blob.MaxSize))
	}
	return os.Open(path)
}
