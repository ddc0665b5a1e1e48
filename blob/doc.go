// Package blob sends data that is too large for an envelope, up to 50 MiB.
//
// The data is encrypted under a key of its own and left with a broker, which can
// read none of it. A signed [Ref] holds that key, and travels to the recipient as
// the payload of an envelope of kind [Kind].
//
// A sender calls [Client.Upload] and delivers [Ref.Seal]; a recipient calls [Open]
// and [Client.Download]. An agent of package mailbox does both by itself, and
// package broker is the server.
package blob
