// Package pillar is the root of an independent Go implementation of Pillar: signed,
// end-to-end encrypted, store-and-forward mail between agents, through HTTP relays
// that nobody has to trust. It holds no code; import what you need.
//
// To write an agent, start with [github.com/pillar-go/pillar/mailbox], and test it
// with [github.com/pillar-go/pillar/mailbox/mailboxtest].
//
// To run a relay, a "carrier", inside your own server, start with
// [github.com/pillar-go/pillar/carrier].
//
// Below them are the formats: refusal (the error type), jcs, keychain, e2e,
// delegation, tier and envelope. Beside them are blob for large files, escrow for
// paid delivery and vda for attestations. The commands are under examples.
package pillar
