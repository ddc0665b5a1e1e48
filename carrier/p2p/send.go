package p2p

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/refusal"
)

const (
	sendTimeout = 10 * time.Second
	// A peer that failed is left alone for a pause that doubles between these.
	firstPause, longestPause = 500 * time.Millisecond, 30 * time.Second
)

// absence is why a peer is being left alone.
type absence struct {
	err   error
	until time.Time
	pause time.Duration
	// undialable is set if there was no connection, so that a new one ends the pause.
	undialable bool
}

// transport is the node as a [mailbox.Transport].
type transport struct{ *Node }

func (t transport) Deliver(ctx context.Context, to keychain.Peer, env *envelope.Envelope) error {
	ctx, leave, ok := t.life.Enter(ctx)
	if !ok {
		return t.unlessCarried(to.UUAID, errClosed)
	}
	defer leave()
	id := peerID(to.PublicKey)
	if id == t.host.ID() {
		return t.agent.Receive(ctx, env.Bytes())
	}
	if err := t.connect(ctx, to.UUAID, id); err != nil {
		return t.unlessCarried(to.UUAID, err)
	}
	err := t.exchange(ctx, id, env.Bytes())
	if err == nil {
		t.absences.Remove(to.UUAID)
		t.delivered.Add(1)
	}
	if ctx.Err() != nil || !refusal.Temporary(err) {
		return err
	}
	if _, known := t.remembered(to.UUAID); !known && len(t.agent.Carriers()) > 0 {
		_, _ = t.Resolve(ctx, to.UUAID) // To learn its carriers, if it names any.
	}
	t.noteAbsence(to.UUAID, err, !t.isConnected(id))
	return t.unlessCarried(to.UUAID, err)
}

// Connect finds and dials a peer ahead of the mail for it, which otherwise may go
// through the carriers while that is under way. The error matches [ErrUnreachable].
func (n *Node) Connect(ctx context.Context, to keychain.Peer) error {
	if err := to.Validate(); err != nil {
		return err
	}
	if id := peerID(to.PublicKey); id != n.host.ID() {
		return n.unlessCarried(to.UUAID, n.connect(ctx, to.UUAID, id))
	}
	return nil
}

// unlessCarried marks a failure that the agent's carriers will not make up for.
func (n *Node) unlessCarried(to keychain.UUAID, err error) error {
	ours := n.agent.Carriers()
	p, known := n.remembered(to)
	if err == nil || !known || len(ours) == 0 || slices.ContainsFunc(p.Carriers, func(url string) bool { return slices.Contains(ours, url) }) {
		return err
	}
	return mailbox.ErrNoSharedCarrier.WithCause(err)
}

// connect makes one search for all who wait, which goes on if they leave.
func (n *Node) connect(ctx context.Context, to keychain.UUAID, id peer.ID) error {
	connected := n.isConnected(id)
	away, _ := n.absences.Get(to)
	if time.Now().Before(away.until) && (!connected || !away.undialable) {
		return away.err
	}
	if connected {
		return nil
	}
	result := n.dials.DoChan(to.String(), func() (any, error) {
		ctx, leave, ok := n.life.Enter(context.Background())
		if !ok {
			return nil, errClosed
		}
		defer leave()
		if err := n.findAndDial(ctx, to, id); err != nil {
			n.noteAbsence(to, unreachable(err), true)
			return nil, unreachable(err)
		}
		return nil, nil
	})
	select {
	case r := <-result:
		return r.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (n *Node) findAndDial(ctx context.Context, to keychain.UUAID, id peer.ID) (err error) {
	for p := range n.search(ctx, to) {
		addrs, _ := parseEach("published", p.Addresses, parseTCP) // openProfile has parsed them.
		if err = n.dial(ctx, peer.AddrInfo{ID: id, Addrs: addrs}); err == nil {
			return nil
		}
	}
	if n.isConnected(id) { // The search has met it.
		return nil
	}
	return cmp.Or(err, n.notFound(to))
}

// unreachable flattens its cause, or a timeout in here would pass for the caller's.
func unreachable(cause error) error {
	const maxCause = 400
	return ErrUnreachable.WithCause(errors.New(printable.Cut(strings.Join(strings.Fields(cause.Error()), " "), maxCause)))
}

func (n *Node) noteAbsence(to keychain.UUAID, err error, undialable bool) {
	last, _ := n.absences.Get(to)
	next := absence{err: err, pause: last.pause, undialable: undialable}
	if time.Now().After(last.until) { // Envelopes that fail together count once.
		next.pause = min(max(2*last.pause, firstPause), longestPause)
	}
	wait := next.pause
	if refused, ok := errors.AsType[*refusal.Error](err); ok && refused.RetryAfter > 0 {
		wait = min(refused.RetryAfter, time.Minute)
	}
	next.until = time.Now().Add(wait)
	n.absences.Add(to, next)
}

// exchange returns nil once the peer, whose key TLS has proved, says that it has
// stored the envelope.
func (n *Node) exchange(ctx context.Context, id peer.ID, raw []byte) error {
	bounded, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	s, err := n.host.NewStream(network.WithNoDial(bounded, "connected"), id, mailProtocol)
	if err != nil {
		return unreachable(err)
	}
	defer s.Close()
	defer context.AfterFunc(bounded, func() { _ = s.Reset() })()

	var refused *refusal.Error
	if err = writeFrame(s, raw); err == nil {
		refused, err = readAnswer(s)
	}
	switch {
	case refused != nil:
		return refused
	case err == nil:
		return nil
	case bounded.Err() != nil && ctx.Err() == nil:
		_ = s.Conn().Close() // A firewall may have forgotten it, so the next try dials anew.
	}
	return unreachable(err)
}
