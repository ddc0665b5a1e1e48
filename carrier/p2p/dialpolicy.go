package p2p

import (
	"net/netip"
	"slices"

	"github.com/libp2p/go-libp2p/core/control"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/pillar-go/pillar/internal/dialguard"
)

// dialPolicy lists the networks that may be dialed beside the public ones. As
// libp2p's connection gater it sees every dial, the DHT's too, after names have
// been resolved.
type dialPolicy []netip.Prefix

func newDialPolicy(networks []netip.Prefix, given []ma.Multiaddr) dialPolicy {
	policy := slices.Clone(networks)
	for _, addr := range given {
		if ip := ipOf(addr); ip.IsValid() && !ip.IsUnspecified() {
			policy = append(policy, netip.PrefixFrom(ip, ip.BitLen()))
		}
	}
	return policy
}

// ipOf returns the zero address for a name.
func ipOf(addr ma.Multiaddr) netip.Addr {
	raw, _ := manet.ToIP(addr)
	ip, _ := netip.AddrFromSlice(raw)
	return ip.Unmap()
}

func (p dialPolicy) InterceptAddrDial(_ peer.ID, addr ma.Multiaddr) bool {
	ip := ipOf(addr)
	return slices.ContainsFunc(p, func(allowed netip.Prefix) bool { return allowed.Contains(ip) }) || isPublic(ip)
}

func isPublic(ip netip.Addr) bool {
	return dialguard.Control("", netip.AddrPortFrom(ip, 0).String(), nil) == nil
}

func (dialPolicy) InterceptPeerDial(peer.ID) bool { return true }

func (dialPolicy) InterceptAccept(network.ConnMultiaddrs) bool { return true }

func (dialPolicy) InterceptSecured(network.Direction, peer.ID, network.ConnMultiaddrs) bool {
	return true
}

func (dialPolicy) InterceptUpgraded(network.Conn) (bool, control.DisconnectReason) { return true, 0 }
