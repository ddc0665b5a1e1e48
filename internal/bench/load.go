package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/keychain"
)

// The standard load: 1.2 KB envelopes from many senders to many inboxes.
const (
	connections  = 256
	senderCount  = 100
	inboxCount   = 1000
	smallPayload = 256
	largePayload = 200 << 10
)

// message is sealed before the clock starts.
type message struct {
	envelope *envelope.Envelope
	body     []byte
}

func identity(role string, i int) *keychain.Identity {
	seed := sha256.Sum256([]byte(role + strconv.Itoa(i)))
	return must(keychain.FromSeed(seed[:]))
}

func identities(role string, count int) []*keychain.Identity {
	ids := make([]*keychain.Identity, count)
	for i := range ids {
		ids[i] = identity(role, i)
	}
	return ids
}

// seal makes distinct envelopes, each to an inbox drawn at random.
func seal(count, senders, inboxes, payloadSize int) []message {
	from, to := identities("sender", senders), identities("inbox", inboxes)
	payload := []byte(`"` + strings.Repeat("x", payloadSize-2) + `"`)
	messages := make([]message, count)
	var next atomic.Int64
	var workers sync.WaitGroup
	for range runtime.NumCPU() {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				messages[i] = sealOne(from[i%senders], to[rand.N(inboxes)], payload)
			}
		})
	}
	workers.Wait()
	return messages
}

func sealOne(from, to *keychain.Identity, payload []byte) message {
	env := must(envelope.Seal(from, envelope.Draft{To: to.Peer(), Payload: payload}))
	return message{envelope: env, body: env.Bytes()}
}

// standard returns enough of the standard load for one span on two cores. A faster
// machine ends a run early when they are used up.
func (b *bench) standard() []message {
	if b.sealed == nil {
		b.sealed = seal(int(b.span.Seconds()*40_000), senderCount, inboxCount, smallPayload)
	}
	return b.sealed
}

// sender sends one message on its own connection, and returns once it is acked.
type sender func(*message) error

type dialer func(*server) (sender, io.Closer)

// dialCarrier posts straight on the socket. The load shares the processors with the
// server, so it has to be cheap.
func dialCarrier(s *server) (sender, io.Closer) {
	conn := must(net.Dial("tcp", s.address))
	in, out := bufio.NewReader(conn), []byte(nil)
	return func(m *message) error {
		out = fmt.Appendf(out[:0], "POST /v1/envelopes HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
			s.address, len(m.body), m.body)
		if _, err := conn.Write(out); err != nil {
			return err
		}
		reply, err := in.ReadSlice('}') // The reply is one flat object.
		if err == nil && (!bytes.HasPrefix(reply, []byte("HTTP/1.1 202 ")) || !bytes.HasSuffix(reply, []byte(`"duplicate":false}`))) {
			err = fmt.Errorf("the carrier answered %s", reply)
		}
		return err
	}, conn
}

func newClient(s *server, id *keychain.Identity) *carrier.Client {
	return must(carrier.NewClient(carrier.ClientConfig{Identity: id, Carriers: []string{s.url()}}))
}

func dialCarrierClient(s *server) (sender, io.Closer) {
	client := newClient(s, identity("sender", 0))
	return func(m *message) error {
		_, err := client.Deliver(context.Background(), m.envelope)
		return err
	}, client
}

// load sends messages in order over many connections, until they are used up or
// span is over. It returns how many were acked, and in what time.
func load(s *server, dial dialer, messages []message, connections int, span time.Duration) (int, time.Duration) {
	senders := make([]sender, connections)
	for i := range senders {
		var closer io.Closer
		senders[i], closer = dial(s)
		defer closer.Close()
	}
	runtime.GC()

	var next atomic.Int64
	var all errgroup.Group
	start := time.Now()
	for _, send := range senders {
		all.Go(func() error {
			for time.Since(start) < span {
				i := int(next.Add(1)) - 1
				if i >= len(messages) {
					break
				}
				if err := send(&messages[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	check(all.Wait())
	return min(int(next.Load()), len(messages)), time.Since(start)
}
