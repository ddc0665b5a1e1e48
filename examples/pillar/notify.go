package main

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

// maxHeadings bounds the mail that a summary names.
const maxHeadings = 100

// summary is the stdin of the --notify hook. It holds no payload.
type summary struct {
	UUAID keychain.UUAID `json:"uuaid"`
	// New counts what this run fetched, and Unread all that waits, the new included.
	New      int       `json:"new"`
	Unread   int       `json:"unread"`
	Messages []heading `json:"messages"`
}

type heading struct {
	Seq  int64          `json:"seq"`
	ID   string         `json:"id"`
	Kind string         `json:"kind"`
	From keychain.UUAID `json:"from"`
	Time time.Time      `json:"time"`
}

func (in *inbox) runHook(ctx context.Context, agent *mailbox.Agent, s summary, printed []int64) error {
	s.UUAID = agent.Peer().UUAID
	for _, seq := range printed[max(0, len(printed)-maxHeadings):] {
		m, err := agent.Message(ctx, seq)
		if err != nil {
			return err
		}
		s.Messages = append(s.Messages, heading{m.Seq, m.ID, m.Kind, m.From.UUAID, m.Time})
	}
	var stdin bytes.Buffer
	if err := cli.PrintJSON(&stdin, s); err != nil {
		return err
	}
	home, err := in.home.Folder()
	if err != nil {
		return err
	}
	dir, err := filepath.Abs(string(home))
	if err != nil {
		return err
	}
	output, err := in.notify.Run(ctx, &stdin, map[string]string{
		"PILLAR_NEW": strconv.Itoa(s.New), "PILLAR_UNREAD": strconv.Itoa(s.Unread), "PILLAR_UUAID": s.UUAID.String(), "PILLAR_HOME": dir,
	})
	echo := in.stdout
	if in.asJSON {
		echo = in.stderr
	}
	fmt.Fprint(echo, printable.Lines(string(output.Stdout)))
	if output.Stderr != "" {
		fmt.Fprintln(in.stderr, output.Stderr)
	}
	return err
}
