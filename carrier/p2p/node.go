package p2p

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	dht "github.com/libp2p/go-libp2p-kad-dht"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	"golang.org/x/sync/singleflight"

	"github.com/pillar-go/pillar/internal/service"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

// rememberedPeers bounds each table of what a node knows about others.
const rememberedPeers = 4096

// Node is an agent's place in a libp2p network. It is safe for concurrent use.
type Node struct {
	agent     *mailbox.Agent
	log       *slog.Logger
	host      host.Host
	dht       *dht.IpfsDHT
	bootstrap []peer.AddrInfo
	sendOnly  bool

	// profiles has the newest that has been seen of each agent.
	profiles  *lru.Cache[keychain.UUAID, Profile]
	profileMu sync.Mutex
	absences  *lru.Cache[keychain.UUAID, absence]
	dials     singleflight.Group
	published publication

	delivered, received atomic.Int64

	life   *service.Life
	opened closers
	close  func() error
}

// Join makes agent send and receive directly, and publishes its profile. Call it
// before any other use of the agent, and close the node after the agent, so that the
// last mail can still go directly.
//
// A bootstrap peer that does not answer is no error: the node logs that and keeps
// trying, and the carriers work meanwhile. ctx bounds only the joining.
func Join(ctx context.Context, agent *mailbox.Agent, config Config) (*Node, error) {
	if agent == nil {
		return nil, errors.New("p2p: Join needs an agent; mailbox.OpenHome makes one")
	}
	addrs, err := config.parseAddresses()
	if err != nil {
		return nil, err
	}
	n := &Node{
		agent: agent, log: cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		bootstrap: addrs.bootstrap, sendOnly: config.SendOnly, life: service.NewLife(),
	}
	n.profiles, _ = lru.New[keychain.UUAID, Profile](rememberedPeers) // Only a size below 1 fails.
	n.absences, _ = lru.New[keychain.UUAID, absence](rememberedPeers)
	n.close = sync.OnceValue(func() error {
		n.life.End()
		return n.opened.closeAll()
	})
	if err := n.start(ctx, config, addrs); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	tending, leave, _ := n.life.Enter(context.Background())
	go func() {
		defer leave()
		n.tendRegularly(tending)
	}()
	return n, nil
}

func (n *Node) start(ctx context.Context, config Config, addrs addresses) (err error) {
	n.opened = append(n.opened, libraryLog.lend(n.log))
	id := n.agent.Identity()
	if config.SendOnly {
		if id, err = keychain.Generate(); err != nil {
			return err
		}
	}
	if n.host, err = startHost(id, addrs, &n.opened); err != nil {
		return err
	}
	if n.dht, err = startDHT(n.host, len(addrs.listen) > 0); err != nil {
		return err
	}
	n.opened = append(n.opened, n.dht)
	if !config.SendOnly {
		if err := n.acceptMail(config.Limits); err != nil {
			return err
		}
	}
	if err := listen(n.host, addrs.listen); err != nil {
		return err
	}
	if err := cmp.Or(n.tend(ctx), ctx.Err()); err != nil {
		return err
	}
	return n.agent.UseTransport(transport{n})
}

// Close stops listening and ends all connections. The agent's mail then goes through
// its carriers. It may be called again.
func (n *Node) Close() error { return n.close() }

// closers are closed last first.
type closers []io.Closer

func (c closers) closeAll() error {
	var errs []error
	for _, closer := range slices.Backward(c) {
		errs = append(errs, closer.Close())
	}
	return errors.Join(errs...)
}

// Addresses returns what others can put in [Config.Bootstrap] to join through this
// node. There are none unless it listens.
func (n *Node) Addresses() []string { return dialStrings(n.host.ID(), n.ownAddresses()) }

// Neighbour is a peer that listens.
type Neighbour struct {
	// Peer has the key's default UUAID. The agent may go by another prefix.
	keychain.Peer
	// Addresses are in the form of [Node.Addresses].
	Addresses []string `json:"addresses"`
}

// Neighbours walks the network and returns, by UUAID, the listening peers that answer
// and are closest to this node. In a network of up to twenty, that is all of them.
// If there are none, the error is [ErrNoPeers].
func (n *Node) Neighbours(ctx context.Context) ([]Neighbour, error) {
	bounded, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ids, _ := n.dht.GetClosestPeers(bounded, string(n.host.ID())) // What it found in time will do.
	var found []Neighbour
	for _, id := range ids {
		if key, ok := keyOf(id); ok && n.isConnected(id) {
			addresses := dialStrings(id, tcpStrings(n.host.Peerstore().Addrs(id)))
			found = append(found, Neighbour{keychain.Peer{UUAID: key.UUAID(), PublicKey: key}, addresses})
		}
	}
	if len(found) == 0 {
		return nil, cmp.Or(ctx.Err(), error(ErrNoPeers))
	}
	slices.SortFunc(found, func(a, b Neighbour) int { return cmp.Compare(a.UUAID, b.UUAID) })
	return found, nil
}

// Stats counts envelopes since [Join].
type Stats struct {
	// Delivered counts those that their recipients confirmed, and Received those that
	// were new to this agent.
	Delivered int64 `json:"delivered"`
	Received  int64 `json:"received"`
}

// Stats returns the node's counters.
func (n *Node) Stats() Stats {
	return Stats{Delivered: n.delivered.Load(), Received: n.received.Load()}
}
