package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/mailbox"
)

// markEvery is how much mail is printed before it is marked read.
const markEvery = 256

// reader prints unread mail. It marks mail read only once that has been written out.
type reader struct {
	*app
	agent *mailbox.Agent
	out   *bufio.Writer
	// holding keeps printed mail unread until markRead is called.
	holding bool

	printed []int64
	count   int
	// unreadable has the mail that could not be opened, which is reported once.
	unreadable map[int64]bool
	fault      error
}

func (a *app) newReader(agent *mailbox.Agent) *reader {
	return &reader{app: a, agent: agent, out: bufio.NewWriter(a.stdout), unreadable: map[int64]bool{}}
}

// span is the unread mail after one entry and up to another, at most limit of it.
type span struct {
	after, upTo int64
	limit       int
}

var allUnread = span{upTo: math.MaxInt64}

// printUnread passes over mail that cannot be opened, and leaves the first such
// error in r.fault.
func (r *reader) printUnread(ctx context.Context, s span) error {
	var names agentcmd.Names
	for entry, err := range r.agent.Mailbox().Entries(ctx, mailbox.Query{Unread: true, After: s.after, Limit: s.limit}) {
		if err != nil {
			return err
		}
		if entry.Seq > s.upTo {
			break
		}
		m, err := r.agent.Message(ctx, entry.Seq)
		if err != nil {
			r.passOver(entry, err)
			continue
		}
		if names == nil {
			names = agentcmd.NamesIn(r.agent.AddressBook())
		}
		if err := r.printMessage(r.out, m, names, false); err != nil {
			return err
		}
		r.printed, r.count = append(r.printed, m.Seq), r.count+1
		if !r.holding && len(r.printed) == markEvery {
			if err := r.markRead(ctx); err != nil {
				return err
			}
		}
	}
	if r.holding {
		return r.out.Flush()
	}
	return r.markRead(ctx)
}

func (r *reader) passOver(entry mailbox.Entry, err error) {
	if !r.unreadable[entry.Seq] && r.fault == nil && !errors.Is(err, context.Canceled) {
		r.fault = fmt.Errorf("entry %d: %w", entry.Seq, err)
	}
	r.unreadable[entry.Seq] = true
}

func (r *reader) markRead(ctx context.Context) error {
	if err := r.out.Flush(); err != nil || len(r.printed) == 0 {
		return err
	}
	defer func() { r.printed = r.printed[:0] }()
	return r.agent.Mailbox().MarkRead(context.WithoutCancel(ctx), r.printed...)
}
