package testkit

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Proxy forwards TCP connections on loopback, and spoils them on demand.
type Proxy struct {
	// Addr is the host and port to connect to.
	Addr string

	mu     sync.Mutex
	target string
	delay  time.Duration
	// links holds the open connections, and whether each is silenced.
	links map[net.Conn]bool
}

// NewProxy forwards to target, a host and port, until the test ends.
func NewProxy(tb testing.TB, target string) *Proxy {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	p := &Proxy{Addr: listener.Addr().String(), target: target, links: map[net.Conn]bool{}}
	var running sync.WaitGroup
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() { p.forward(client) })
		}
	})
	tb.Cleanup(func() {
		listener.Close()
		p.Point("")
		running.Wait()
	})
	return p
}

// Point cuts the open connections and sends new ones to target. With "" they are
// closed at once.
func (p *Proxy) Point(target string) {
	p.mu.Lock()
	p.target = target
	p.mu.Unlock()
	p.Cut()
}

// Cut closes the open connections.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.links {
		conn.Close()
	}
}

// Silence makes the open connections drop all data without closing, as a firewall
// does that has forgotten them.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.links {
		p.links[conn] = true
	}
}

// Delay holds back each piece of data from now on.
func (p *Proxy) Delay(delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = delay
}

func (p *Proxy) forward(client net.Conn) {
	p.mu.Lock()
	target := p.target
	p.links[client] = false
	p.mu.Unlock()
	defer func() {
		client.Close()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.links, client)
	}()
	if target == "" {
		return
	}
	server, err := new(net.Dialer).Dial("tcp", target)
	if err != nil {
		return
	}
	var copying sync.WaitGroup
	copying.Go(func() { p.copy(client, client, server) })
	p.copy(client, server, client)
	copying.Wait()
}

func (p *Proxy) copy(link, to, from net.Conn) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		p.mu.Lock()
		silenced, delay := p.links[link], p.delay
		p.mu.Unlock()
		if silenced {
			continue
		}
		time.Sleep(delay)
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
