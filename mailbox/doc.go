// Package mailbox is durable mail between agents: send, ask and reply, with
// handlers that survive crashes.
//
// Start with [OpenHome], which gives an [Agent] that lives in a folder. Write to
// a peer with [Agent.Send] or [Agent.Ask]. To serve, register handlers with
// [Agent.Handle] and call [Agent.Serve], or [Agent.Run] to choose the ending
// yourself. Test with package mailboxtest.
//
// A program without handlers reads its mail with [Agent.Fetch] or [Agent.Listen],
// and [Agent.Messages]. [Agent.UseTransport], [Agent.Receive], [Agent.HasReceived]
// and [Agent.Carriers] are for a [Transport] other than carriers, and [Home] is for
// tools that set a folder up.
//
// Mail is on disk before it is sent and before it is handled, in a [Mailbox]: a
// chain-hashed ledger without plaintext that several processes may share. To
// keep the parts elsewhere than in one folder, put them together with [NewAgent].
package mailbox
