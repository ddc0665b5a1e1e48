package mailbox

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

// Transport takes mail straight to its recipient, as package carrier/p2p does. At
// the other end it calls [Agent.Receive].
type Transport interface {
	// Deliver returns nil only once the recipient has stored env. It is called
	// concurrently, and again for mail that failed, so it has to give up by itself
	// and fail quickly for a peer that has just been found absent. A refusal that is
	// not temporary ends the attempts.
	Deliver(ctx context.Context, to keychain.Peer, env *envelope.Envelope) error
}

// ErrNoSharedCarrier is for a [Transport] to wrap around a failure when it knows
// that the recipient reads none of this agent's carriers. The agent then goes on
// trying the transport, for a day, even though a carrier has accepted the mail.
var ErrNoSharedCarrier = &refusal.Error{Code: "no-shared-carrier", Status: 503,
	Fix: "The recipient cannot be reached directly and reads none of your carriers; keep the agent running, or add one of its carriers"}

// UseTransport has the agent offer all mail to t first. The carriers get what t
// fails to deliver, or has not delivered within a quarter of a second, and an agent
// with a transport needs none. Call it once, before any other use of the agent.
func (a *Agent) UseTransport(t Transport) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if t == nil || a.direct != nil || a.couriersStarted {
		return errors.New("mailbox: an agent takes one transport, before it first sends, fetches or runs")
	}
	a.direct = newDirectCourier(a, t)
	return nil
}

// Carriers returns the URLs of the carriers that the agent writes to and reads.
func (a *Agent) Carriers() []string { return slices.Clone(a.carriers) }

// HasReceived reports whether the mailbox has this sender's mail with this id.
func (a *Agent) HasReceived(ctx context.Context, sender keychain.UUAID, id string) (bool, error) {
	return view(ctx, a.box, func(tx *sqlitedb.Tx) (bool, error) {
		return exists(tx, `SELECT 1 FROM entries WHERE id = ? AND origin IN (?, ?) AND peer = ?`,
			id, int64(originReceived), int64(originRef), sender.String())
	})
}

// routes lists who is given a copy of outbound mail.
func (a *Agent) routes() []string {
	if a.direct == nil {
		return a.carriers
	}
	return append(a.Carriers(), directRoute)
}

// handOver gives an envelope to one of the routes.
func (a *Agent) handOver(ctx context.Context, route string, to keychain.Peer, env *envelope.Envelope) error {
	if route == directRoute {
		return a.direct.transport.Deliver(ctx, to, env)
	}
	_, err := a.client.DeliverTo(ctx, route, env)
	return err
}

// checkSize holds an agent without carriers to what they take without a grant.
func (a *Agent) checkSize(env *envelope.Envelope) error {
	if a.client != nil {
		return a.client.CheckSize(env)
	}
	if limit := tier.Community.Budget().MaxBodyBytes; env.Size() > limit {
		return refusal.ErrOverTierLimit.WithCause(fmt.Errorf("the envelope is %d bytes and the limit %d", env.Size(), limit))
	}
	return nil
}

// failuresOn is courierFailures with the transport as one more carrier, which
// kickAll leaves alone.
func (a *Agent) failuresOn(line string) []courierFailure {
	failures := a.courierFailures()
	if a.direct == nil {
		return failures
	}
	return append(failures, courierFailure{courier: &courier{url: directRoute}, err: a.direct.trouble(line), seq: math.MaxInt64})
}

// loadAfterHeadStart loads a carrier's copy once the transport has had its chance.
// Like loadParcel it returns nil if the copy is no longer due.
func (a *Agent) loadAfterHeadStart(ctx context.Context, url string, seq int64) (*parcel, error) {
	load := func() (*parcel, error) {
		return glance(ctx, a.box, func(tx *sqlitedb.Tx) (*parcel, error) { return loadParcel(tx, url, seq) })
	}
	p, err := load()
	if a.direct == nil || p == nil || err != nil {
		return p, err
	}
	settled, stop := a.box.signals.Watch(topicMail(p.id))
	defer stop()
	failed, stop := a.box.signals.Watch(topicDirect)
	defer stop()
	for {
		known, _ := a.direct.reach.Get(p.peer.UUAID)
		if known.doubtful {
			return p, nil
		}
		if p, err = load(); p == nil || err != nil || !p.status.queued {
			return p, err
		}
		// Mail at the back of a line that is moving keeps its head start.
		left := headStart - max(min(time.Since(time.UnixMilli(p.at)), time.Since(known.at)), 0)
		if left <= 0 {
			a.direct.reach.Add(p.peer.UUAID, reach{doubtful: true})
			return p, nil
		}
		select {
		case <-settled:
		case <-failed:
		case <-time.After(left):
		}
	}
}
