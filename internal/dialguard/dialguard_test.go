package dialguard_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/dialguard"
	"github.com/pillar-go/pillar/refusal"
)

// Control only judges text: nothing here is dialled.
func TestControl(t *testing.T) {
	judge := func(host string) error { return dialguard.Control("tcp", net.JoinHostPort(host, "443"), nil) }
	for host := range strings.FieldsSeq(`0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.0.0.1 169.254.0.1 172.31.0.1
		192.0.0.1 192.0.2.1 192.168.0.1 198.19.0.1 224.0.0.1 240.0.0.1 255.255.255.255
		:: ::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2001::1 2001:db8::1 2002:a00:1:: fc00::1 fe80::1%eth0 ff02::1
		localhost`) {
		require.ErrorIs(t, judge(host), dialguard.ErrNotPublic, host)
	}
	for host := range strings.FieldsSeq(`100.128.0.0 172.32.0.0 ::ffff:172.32.0.0 2001:200::`) {
		require.NoError(t, judge(host), host)
	}
}

func TestClientNeverReachesLoopback(t *testing.T) {
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	server.Start()
	defer server.Close()

	for scheme, dialled := range map[string]bool{"http": false, "https": true} {
		response, err := dialguard.NewClient().Post(scheme+"://"+server.Listener.Addr().String(), "", strings.NewReader("x"))
		if err == nil {
			response.Body.Close()
		}
		require.ErrorIs(t, err, dialguard.ErrNotPublic)
		require.Equal(t, dialled, strings.Contains(err.Error(), "refused to dial"), "http is refused before the dial hook")
	}
	require.Zero(t, connections.Load())
}

func ExampleControl() {
	fmt.Println(refusal.Code(dialguard.Control("tcp", "127.0.0.1:443", nil)))
	// Output: address-not-public
}
