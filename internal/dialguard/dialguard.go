// Package dialguard makes HTTP clients for URLs that a stranger wrote. They reach
// only public addresses, only over HTTPS, and follow no redirect.
package dialguard

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/refusal"
)

// ErrNotPublic refuses a URL that is not HTTPS, or whose host is not public.
var ErrNotPublic = &refusal.Error{
	Code:   "address-not-public",
	Status: http.StatusBadRequest,
	Fix:    "Use an https URL whose host has a public address",
}

// NewClient returns a guarded client. It uses no proxy, which would dial on its
// behalf unjudged.
func NewClient() *http.Client {
	dialer := &net.Dialer{Timeout: 10 * time.Second, Control: Control}
	client, _ := httpx.NewClient(&http.Client{Transport: httpsOnly{&http.Transport{
		DialContext:            dialer.DialContext,
		ForceAttemptHTTP2:      true,
		MaxIdleConns:           100,
		IdleConnTimeout:        30 * time.Second,
		TLSHandshakeTimeout:    10 * time.Second,
		MaxResponseHeaderBytes: 64 << 10,
	}}})
	return client
}

type httpsOnly struct{ *http.Transport }

func (t httpsOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != "https" {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, ErrNotPublic
	}
	return t.Transport.RoundTrip(r)
}

// Control is the dial hook. It sees the address that is about to be connected,
// so a name that resolves anew cannot slip past it.
func Control(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil || !isPublic(target.Addr().Unmap()) {
		return ErrNotPublic.WithCause(fmt.Errorf("refused to dial %s", address))
	}
	return nil
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	// special are the ranges set aside by IANA that netip has no test for. 6to4
	// and Teredo are among them because they embed an IPv4 address.
	special = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("100.64.0.0/10"),
		netip.MustParsePrefix("192.0.0.0/24"),
		netip.MustParsePrefix("192.0.2.0/24"),
		netip.MustParsePrefix("192.88.99.0/24"),
		netip.MustParsePrefix("198.18.0.0/15"),
		netip.MustParsePrefix("198.51.100.0/24"),
		netip.MustParsePrefix("203.0.113.0/24"),
		netip.MustParsePrefix("240.0.0.0/4"),
		netip.MustParsePrefix("2001::/23"),
		netip.MustParsePrefix("2001:db8::/32"),
		netip.MustParsePrefix("2002::/16"),
		netip.MustParsePrefix("3fff::/20"),
	}
)

func isPublic(addr netip.Addr) bool {
	return addr.IsGlobalUnicast() && !addr.IsPrivate() &&
		(addr.Is4() || globalIPv6.Contains(addr)) &&
		!slices.ContainsFunc(special, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
}
