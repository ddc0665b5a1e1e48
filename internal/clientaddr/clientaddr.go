// Package clientaddr tells which network a request comes from, for budgets that
// a client must not be able to choose for itself.
package clientaddr

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// Resolver finds the client behind the proxies that it trusts.
type Resolver struct {
	trusted []netip.Prefix
	logger  *slog.Logger
	warned  sync.Once
}

// New returns a resolver that believes X-Forwarded-For only from trusted.
// logger may be nil.
func New(trusted []netip.Prefix, logger *slog.Logger) *Resolver {
	return &Resolver{trusted: slices.Clone(trusted), logger: cmp.Or(logger, slog.New(slog.DiscardHandler))}
}

// Network returns the client's IPv4 address, or the /64 of its IPv6 address.
func (r *Resolver) Network(request *http.Request) string {
	client := r.client(request)
	if client.Is4() {
		return client.String()
	}
	return netip.PrefixFrom(client, 64).Masked().String()
}

// client walks X-Forwarded-For from the right, where each trusted proxy has
// written its peer, and stops at the first hop that is not trusted.
func (r *Resolver) client(request *http.Request) netip.Addr {
	client, ok := parse(request.RemoteAddr)
	if !ok {
		client = netip.AddrFrom4([4]byte{127, 0, 0, 1}) // A Unix socket or a pipe is local.
	}
	forwarded := strings.Join(request.Header.Values("X-Forwarded-For"), ",")
	if forwarded != "" && !r.trusts(client) {
		r.warned.Do(func() {
			r.logger.Warn("ignoring X-Forwarded-For from a peer that is not a trusted proxy; "+
				"if it is your proxy, trust it, or all its clients share one budget", "peer", client)
		})
	}
	for forwarded != "" && r.trusts(client) {
		comma := strings.LastIndexByte(forwarded, ',')
		hop, ok := parse(strings.TrimSpace(forwarded[comma+1:]))
		if !ok {
			break
		}
		client, forwarded = hop, forwarded[:max(comma, 0)]
	}
	return client
}

func (r *Resolver) trusts(addr netip.Addr) bool {
	return slices.ContainsFunc(r.trusted, func(proxy netip.Prefix) bool { return proxy.Contains(addr) })
}

func parse(text string) (netip.Addr, bool) {
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return withPort.Addr().Unmap().WithZone(""), true
	}
	addr, err := netip.ParseAddr(text)
	return addr.Unmap().WithZone(""), err == nil
}

// Tag stands in for a network wherever one is stored.
func Tag(salt []byte, network string) int64 {
	mac := hmac.New(sha256.New, salt)
	mac.Write([]byte(network))
	return int64(binary.BigEndian.Uint64(mac.Sum(nil)) >> 1)
}
