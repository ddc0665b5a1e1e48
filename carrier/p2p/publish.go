package p2p

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p-kad-dht/amino"
	kbucket "github.com/libp2p/go-libp2p-kbucket"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/wiretime"
)

const (
	tendEvery      = 15 * time.Second
	republishEvery = time.Hour
	lookupTimeout  = 10 * time.Second
)

// publication is the state in which the node last published its profile.
type publication struct {
	at        time.Time
	addresses []string
	// keepers are the known peers that were closest to its key.
	keepers []peer.ID
	// complete is unset if that has to be done again.
	complete bool
}

func (n *Node) tendRegularly(ctx context.Context) {
	for retry.Sleep(ctx, tendEvery) == nil {
		if err := n.tend(ctx); err != nil {
			n.log.Error("cannot publish the profile", "error", err)
		}
	}
}

// tend keeps the node in the network and its profile with those who will be asked
// for it. It fails only if the profile itself is at fault.
func (n *Node) tend(ctx context.Context) error {
	rejoined := n.dialBootstrap(ctx)
	if n.sendOnly {
		return nil
	}
	id := n.agent.Identity()
	key, last := recordKey(id.UUAID()), n.published
	next := publication{
		at: wiretime.Truncate(time.Now()), addresses: n.ownAddresses(),
		keepers: n.dht.RoutingTable().NearestPeers(kbucket.ConvertKey(key), amino.DefaultBucketSize),
	}
	// A peer that has come back may have restarted, and forgotten its records.
	if last.complete && !rejoined && next.at.Sub(last.at) < republishEvery &&
		slices.Equal(next.addresses, last.addresses) && slices.Equal(next.keepers, last.keepers) {
		return nil
	}
	record, err := signProfile(id, next.addresses, n.agent.Carriers(), next.at)
	if err != nil {
		return err
	}
	if _, err := openProfile(record, id.UUAID(), next.at); err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	err = n.dht.PutValue(bounded, key, record)
	// A node that is alone keeps the record itself, for whoever joins through it.
	next.complete = err == nil || errors.Is(err, kbucket.ErrLookupFailure)
	if !next.complete && ctx.Err() == nil {
		n.log.Warn("publishing the profile failed; will retry", "error", err)
	}
	n.published = next
	return nil
}

func (n *Node) ownAddresses() []string { return tcpStrings(n.host.Addrs()) }

// dialBootstrap reports whether it made a new connection.
func (n *Node) dialBootstrap(ctx context.Context) bool {
	var dials sync.WaitGroup
	var rejoined atomic.Bool
	for _, info := range n.bootstrap {
		// A fleet may give all its members the same list.
		if info.ID == n.host.ID() || n.isConnected(info.ID) {
			continue
		}
		dials.Go(func() {
			if err := n.dial(ctx, info); err != nil {
				if ctx.Err() == nil {
					n.log.Warn("a bootstrap peer did not answer; will retry", "peer", info.ID, "error", unreachable(err))
				}
				return
			}
			n.host.ConnManager().Protect(info.ID, "bootstrap")
			// The DHT would add it too, but not before the first lookup. A full bucket is no fault.
			_, _ = n.dht.RoutingTable().TryAddPeer(info.ID, true, false)
			rejoined.Store(true)
		})
	}
	dials.Wait()
	return rejoined.Load()
}

func (n *Node) isConnected(id peer.ID) bool {
	return n.host.Network().Connectedness(id) == network.Connected
}

// dial skips libp2p's own pause after a failure, since its callers keep theirs.
func (n *Node) dial(ctx context.Context, info peer.AddrInfo) error {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return n.host.Connect(network.WithForceDirectDial(ctx, "paced by the caller"), info)
}
