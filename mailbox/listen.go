package mailbox

import (
	"context"
	"time"

	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
)

// Listen stores mail as it arrives, without acking it or running handlers, so it
// takes nothing from a Run beside it. It calls look at once, and again whenever
// this or another process may have stored unread mail. It returns look's first
// error, or nil when ctx ends or the agent is closed.
func (a *Agent) Listen(ctx context.Context, look func() error) error {
	changed, stop := a.box.signals.Watch(topicQueue)
	defer stop()
	stopListening, err := a.listen()
	if err != nil {
		return err
	}
	defer stopListening()
	for {
		if err := look(); err != nil {
			return unlessEnded(ctx, err)
		}
		select {
		case <-changed:
		case <-a.closing.Done():
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

// Passes reports whether a sender would be admitted if policy were the mailbox's.
// With it a handler can hold part of its work to a stricter policy.
func (a *Agent) Passes(ctx context.Context, sender keychain.UUAID, policy Policy) (bool, error) {
	s, err := view(ctx, a.box, func(tx *sqlitedb.Tx) (standing, error) {
		return readStanding(tx, author{sender: sender, signer: sender})
	})
	return err == nil && policy.gate(s, a.book.Contains(sender)) == "", err
}

// Pause sleeps for d, or until ctx ends and then returns its error. A handler that
// passes its own ctx gives up its place meanwhile, as it does in [Agent.Ask].
func Pause(ctx context.Context, d time.Duration) error {
	defer yieldPlace(ctx)()
	return retry.Sleep(ctx, d)
}
