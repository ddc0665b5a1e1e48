package mailbox

import "context"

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
