package clientaddr_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/clientaddr"
)

var proxies = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}

func request(peer string, forwarded ...string) *http.Request {
	return &http.Request{RemoteAddr: peer, Header: http.Header{"X-Forwarded-For": forwarded}}
}

func TestNetwork(t *testing.T) {
	for want, r := range map[string]*http.Request{
		"192.0.2.1":         request("192.0.2.1:5", "192.0.2.99"),
		"192.0.2.2":         request("[::ffff:192.0.2.2]:5"),
		"192.0.2.3":         request("10.0.0.1:5", "192.0.2.99", "192.0.2.3:80 , 10.0.0.2"),
		"10.0.0.1":          request("10.0.0.1:5", "192.0.2.99, unknown"),
		"10.0.0.3":          request("10.0.0.1:5", "10.0.0.3,10.0.0.2"),
		"2001:db8:1:2::/64": request("10.0.0.1:5", "2001:db8:1:2:3:4:5:6"),
		"fe80::/64":         request("[fe80::1%eth0]:5"),
		"127.0.0.1":         request("@"),
	} {
		require.Equal(t, want, clientaddr.New(proxies, nil).Network(r))
	}
}

func TestUntrustedHeaderIsLoggedOnce(t *testing.T) {
	var log strings.Builder
	resolver := clientaddr.New(proxies, slog.New(slog.NewTextHandler(&log, nil)))
	resolver.Network(request("10.0.0.1:5", "192.0.2.9"))
	require.Empty(t, log.String())
	for range 2 {
		resolver.Network(request("192.0.2.1:5", "192.0.2.9"))
	}
	require.Equal(t, 1, strings.Count(log.String(), "\n"))
}

func TestTagDependsOnSaltAndNetwork(t *testing.T) {
	tag := clientaddr.Tag([]byte("salt"), "192.0.2.1")
	require.Equal(t, tag, clientaddr.Tag([]byte("salt"), "192.0.2.1"))
	require.NotEqual(t, tag, clientaddr.Tag([]byte("other"), "192.0.2.1"))
	require.NotEqual(t, tag, clientaddr.Tag([]byte("salt"), "192.0.2.2"))
}

func FuzzClientCannotChooseItsNetwork(f *testing.F) {
	f.Add("10.0.0.2, ::1,,")
	f.Fuzz(func(t *testing.T, claimed string) {
		require.Equal(t, "192.0.2.1", clientaddr.New(proxies, nil).Network(request("10.0.0.1:5", claimed+", 192.0.2.1")))
	})
}

func Example() {
	resolver := clientaddr.New(proxies, nil)
	fmt.Println(resolver.Network(request("10.0.0.1:4000", "2001:db8::7")))
	// Output: 2001:db8::/64
}
