// Package p2p delivers an agent's mail straight to its recipient over libp2p, and
// finds an agent's key, addresses and carriers from its UUAID.
//
// Call [Join] on an agent that has just been opened, and use the agent as before.
// Mail that cannot go directly goes through its carriers, if it has any.
// [Node.Resolve] turns a UUAID into the peer to write to.
//
// The protocols and records are this project's own, so a node does not talk to
// upstream's. This is a module of its own, which keeps libp2p out of other programs.
package p2p
