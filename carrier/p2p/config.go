package p2p

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/internal/printable"
)

// Config configures a [Node]. With the zero value it neither listens nor dials.
type Config struct {
	// Listen has the TCP multiaddresses to listen on, such as
	// "/ip4/0.0.0.0/tcp/4001". Default none: the node is then reached only over
	// connections that it has made, which is enough for replies.
	Listen []string
	// Announce has the addresses to publish, for a node behind a forwarded port or a
	// name. Default those that it listens on.
	Announce []string
	// Bootstrap has peers through which to join, as [Node.Addresses] gives them.
	// Default none.
	Bootstrap []string
	// AllowNetworks are the private networks in which the node may dial. Addresses
	// come from strangers, so by default it dials only public ones and the IP
	// addresses that are written in Listen and Bootstrap.
	AllowNetworks []netip.Prefix
	// Limits bound direct mail as they do a carrier's. Those on sends, refusals, size
	// and transfer time apply. Default [carrier.PublicLimits].
	Limits carrier.Limits
	// SendOnly makes a node that publishes nothing, receives nothing and has a
	// throw-away peer id, so that it can run beside the agent's real node.
	SendOnly bool
	// Logger is told of failures, never of payloads. It also gets libp2p's errors,
	// which belong to the process, unless a node has joined later. Default silent.
	Logger *slog.Logger
}

// addresses are those of a Config, parsed.
type addresses struct {
	listen, announce []ma.Multiaddr
	bootstrap        []peer.AddrInfo
	dialable         dialPolicy
}

func (c Config) parseAddresses() (parsed addresses, err error) {
	if c.SendOnly && len(c.Listen) > 0 || len(c.Announce) > 0 && len(c.Listen) == 0 {
		return parsed, errors.New("p2p: a node that announces an address has to listen, and one that only sends cannot")
	}
	if parsed.listen, err = parseEach("listen", c.Listen, parseTCP); err != nil {
		return parsed, err
	}
	if parsed.announce, err = parseEach("announce", c.Announce, parseTCP); err != nil {
		return parsed, err
	}
	if parsed.bootstrap, err = parseEach("bootstrap", c.Bootstrap, parseBootstrap); err != nil {
		return parsed, err
	}
	given := slices.Clone(parsed.listen)
	for _, info := range parsed.bootstrap {
		given = append(given, info.Addrs...)
	}
	parsed.dialable = newDialPolicy(c.AllowNetworks, given)
	return parsed, nil
}

func parseEach[T any](what string, texts []string, parse func(string) (T, error)) ([]T, error) {
	parsed := make([]T, len(texts))
	for i, text := range texts {
		var err error
		if parsed[i], err = parse(strings.TrimSpace(text)); err != nil {
			return nil, fmt.Errorf("p2p: the %s address %.200q %w", what, text, err)
		}
	}
	return parsed, nil
}

var hostProtocols = []int{ma.P_IP4, ma.P_IP6, ma.P_DNS, ma.P_DNS4, ma.P_DNS6}

func parseTCP(text string) (ma.Multiaddr, error) {
	addr, err := ma.NewMultiaddr(text)
	if err != nil || len(addr) != 2 || !slices.Contains(hostProtocols, addr[0].Code()) || addr[1].Code() != ma.P_TCP || printable.Line(text) != text {
		return nil, errors.New("is not of the form /ip4/<address>/tcp/<port>, or the same with ip6 or dns")
	}
	return addr, nil
}

func parseBootstrap(text string) (peer.AddrInfo, error) {
	location, name, _ := strings.Cut(text, "/p2p/")
	addr, err := parseTCP(location)
	if err != nil {
		return peer.AddrInfo{}, err
	}
	id, err := peer.Decode(strings.TrimSuffix(name, "/"))
	if err != nil {
		return peer.AddrInfo{}, errors.New("does not end in /p2p/<peer id>")
	}
	return peer.AddrInfo{ID: id, Addrs: []ma.Multiaddr{addr}}, nil
}

// tcpStrings spells out the addresses that a node can use, in a stable order. Public
// ones come first, since a profile has room for only some.
func tcpStrings(addrs []ma.Multiaddr) []string {
	var public, others []string
	for _, addr := range addrs {
		text := addr.String()
		if _, err := parseTCP(text); err != nil {
			continue
		}
		if isPublic(ipOf(addr)) {
			public = append(public, text)
		} else {
			others = append(others, text)
		}
	}
	slices.Sort(public)
	slices.Sort(others)
	return append(public, others...)
}

// dialStrings is the inverse of parseBootstrap.
func dialStrings(id peer.ID, addresses []string) []string {
	texts := make([]string, len(addresses))
	for i, address := range addresses {
		texts[i] = address + "/p2p/" + id.String()
	}
	return texts
}
