package mailbox

import "context"

// SendReply is [Message.Reply] for a program that is about to exit: it goes on to
// wait for a carrier, and returns as [Agent.Send] does.
func (m *Message) SendReply(ctx context.Context, answer any) (id string, err error) {
	if err := m.Reply(ctx, answer); err != nil {
		return "", err
	}
	a := m.agent
	id = a.vault.deriveID(KindReply, m.record.peer.UUAID, m.record.id)
	progress, err := a.Progress(context.WithoutCancel(ctx), id)
	if err != nil {
		return id, ErrQueued.WithCause(err)
	}
	reply, err := a.Message(context.WithoutCancel(ctx), progress.Seq)
	if err != nil {
		return id, ErrQueued.WithCause(err)
	}
	return id, a.awaitAcceptance(ctx, &outgoing{record: *reply.record})
}
