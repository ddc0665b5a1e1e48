package p2p

import (
	"crypto/ed25519"
	"fmt"
	"net/netip"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/sec"
	basichost "github.com/libp2p/go-libp2p/p2p/host/basic"
	"github.com/libp2p/go-libp2p/p2p/host/eventbus"
	"github.com/libp2p/go-libp2p/p2p/host/peerstore/pstoremem"
	rcmgr "github.com/libp2p/go-libp2p/p2p/host/resource-manager"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	"github.com/libp2p/go-libp2p/p2p/net/connmgr"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
	"github.com/libp2p/go-libp2p/p2p/net/upgrader"
	libp2ptls "github.com/libp2p/go-libp2p/p2p/security/tls"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	"github.com/libp2p/go-libp2p/x/rate"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/pillar-go/pillar/keychain"
)

const (
	dialTimeout = 5 * time.Second
	// Past manyConnections the least useful are closed, down to fewConnections.
	fewConnections, manyConnections = 256, 384
	maxConnections                  = 768
	maxConnectionsPerNetwork        = 64
	// newConnectionsPerSecond lets a network spend its 300 sends a minute one connection at a time.
	newConnectionsPerSecond = 5
)

// startHost puts a host together from TCP, TLS 1.3 and yamux. libp2p.New would link
// QUIC, WebRTC, WebTransport and WebSocket whether or not they are used, and its
// defaults listen and relay.
func startHost(id *keychain.Identity, addrs addresses, opened *closers) (host.Host, error) {
	key, err := crypto.UnmarshalEd25519PrivateKey(ed25519.NewKeyFromSeed(id.Seed()))
	if err != nil {
		return nil, err
	}
	self := peerID(id.PublicKey())
	peers, err := pstoremem.NewPeerstore()
	if err != nil {
		return nil, err
	}
	parts := closers{peers} // The host closes them once there is one.
	defer func() { *opened = append(*opened, parts...) }()
	if err := peers.AddPrivKey(self, key); err != nil {
		return nil, err
	}
	resources, err := newResourceManager()
	if err != nil {
		return nil, err
	}
	parts = append(parts, resources)
	bus := eventbus.NewBus()
	dialer, err := swarm.NewSwarm(self, peers, bus, swarm.WithConnectionGater(addrs.dialable), swarm.WithResourceManager(resources),
		swarm.WithDialTimeout(dialTimeout), swarm.WithIPv6BlackHoleSuccessCounter(nil))
	if err != nil {
		return nil, err
	}
	parts = append(parts, dialer)
	if err := addTCP(dialer, key, resources); err != nil {
		return nil, err
	}
	options := &basichost.HostOpts{EventBus: bus, UserAgent: "pillar-go"}
	if len(addrs.announce) > 0 {
		options.AddrsFactory = func([]ma.Multiaddr) []ma.Multiaddr { return addrs.announce }
	}
	if options.ConnManager, err = connmgr.NewConnManager(fewConnections, manyConnections); err != nil {
		return nil, err
	}
	parts = append(parts, options.ConnManager)
	h, err := basichost.NewHost(dialer, options)
	if err != nil {
		return nil, err
	}
	h.Start()
	parts = closers{h}
	return h, nil
}

func addTCP(dialer *swarm.Swarm, key crypto.PrivKey, resources network.ResourceManager) error {
	muxers := []upgrader.StreamMuxer{{ID: yamux.ID, Muxer: yamux.DefaultTransport}}
	security, err := libp2ptls.New(libp2ptls.ID, key, muxers)
	if err != nil {
		return err
	}
	upgrade, err := upgrader.New([]sec.SecureTransport{security}, muxers, nil, resources, nil)
	if err != nil {
		return err
	}
	// With port reuse, a second node on the same port would take half the connections.
	transport, err := tcp.NewTCPTransport(upgrade, resources, nil, tcp.DisableReuseport())
	if err != nil {
		return err
	}
	return dialer.AddTransport(transport)
}

// newResourceManager bounds what strangers can make a node hold.
func newResourceManager() (network.ResourceManager, error) {
	limits := rcmgr.DefaultLimits
	system := &limits.SystemBaseLimit
	system.Conns, system.ConnsOutbound, system.ConnsInbound, system.Memory = maxConnections, maxConnections, maxConnections*2/3, 512<<20
	limits.ProtocolBaseLimit.Memory = 256 << 20
	limits.ProtocolPeerBaseLimit.Memory = limits.PeerBaseLimit.Memory // An agent sends 32 envelopes at once.
	perNetwork := func(bits int) []rcmgr.ConnLimitPerSubnet {
		return []rcmgr.ConnLimitPerSubnet{{PrefixLength: bits, ConnCount: maxConnectionsPerNetwork}}
	}
	return rcmgr.NewResourceManager(rcmgr.NewFixedLimiter(limits.Scale(0, maxConnections)), rcmgr.WithConnRateLimiters(newConnectionPace()),
		rcmgr.WithLimitPerSubnet(perNetwork(32), perNetwork(56)), rcmgr.WithMetricsDisabled())
}

// newConnectionPace replaces libp2p's, which after 16 connections to or from an
// address allows one in five seconds: too few for the agents on one host.
func newConnectionPace() *rate.Limiter {
	perNetwork := func(bits int) []rate.SubnetLimit {
		return []rate.SubnetLimit{{PrefixLength: bits, RPS: newConnectionsPerSecond, Burst: 2 * maxConnectionsPerNetwork}}
	}
	return &rate.Limiter{
		NetworkPrefixLimits: []rate.PrefixLimit{{Prefix: netip.MustParsePrefix("127.0.0.0/8")}, {Prefix: netip.MustParsePrefix("::1/128")}},
		SubnetRateLimiter:   rate.SubnetLimiter{IPv4SubnetLimits: perNetwork(32), IPv6SubnetLimits: perNetwork(56), GracePeriod: time.Minute},
	}
}

// listen takes one address at a time, since libp2p is content if any of them works.
func listen(h host.Host, addrs []ma.Multiaddr) error {
	for _, addr := range addrs {
		if err := h.Network().Listen(addr); err != nil {
			return fmt.Errorf("p2p: %s: %w", addr, err)
		}
	}
	return nil
}

// peerID returns the libp2p name of a key, which holds the key itself.
func peerID(key keychain.PublicKey) peer.ID {
	public, _ := crypto.UnmarshalEd25519PublicKey(key[:]) // Only a wrong length fails.
	id, _ := peer.IDFromPublicKey(public)
	return id
}

// keyOf is the inverse of peerID. It fails for a peer with another kind of key.
func keyOf(id peer.ID) (key keychain.PublicKey, ok bool) {
	public, err := id.ExtractPublicKey()
	if err != nil || public.Type() != crypto.Ed25519 {
		return key, false
	}
	raw, err := public.Raw()
	copy(key[:], raw)
	return key, err == nil
}
