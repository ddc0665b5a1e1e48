package p2p

import (
	"net/http"

	"github.com/pillar-go/pillar/refusal"
)

// Reasons for which a peer is not found or not reached. Match them with errors.Is.
var (
	ErrNoProfile = &refusal.Error{Code: "no-profile", Status: http.StatusNotFound,
		Fix: "No peer has a current profile for this UUAID; check that its agent has joined the same network within a day"}
	ErrNoPeers = &refusal.Error{Code: "no-peers", Status: http.StatusServiceUnavailable,
		Fix: "This node knows no other; give it the address of a bootstrap peer that is running"}
	ErrUnreachable = &refusal.Error{Code: "peer-unreachable", Status: http.StatusServiceUnavailable,
		Fix: "The peer did not answer; check that it is running, and that its address is public or in a network that you allow"}
)

var (
	errBadProfile = &refusal.Error{Code: "bad-profile", Fix: "Publish a current profile that the key which owns the UUAID has signed"}
	errClosed     = ErrUnreachable.WithDetail("node-closed")
)
