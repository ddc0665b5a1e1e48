package p2p

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/libp2p/go-libp2p/core/network"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// acceptMail puts a real carrier, without a socket, between the network and the
// mailbox. Direct mail thus meets the very checks and budgets that other mail has.
func (n *Node) acceptMail(limits carrier.Limits) error {
	gate, err := carrier.NewServer(carrier.ServerConfig{Store: inbox{n}, Limits: limits, Logger: n.log})
	if err != nil {
		return err
	}
	n.opened = append(n.opened, gate)
	timeout := cmp.Or(limits.TransferTimeout, carrier.PublicLimits().TransferTimeout)
	n.host.SetStreamHandler(mailProtocol, func(s network.Stream) {
		if n.serve(s, gate, timeout) != nil {
			_ = s.Reset() // Its sender tries again, or uses a carrier.
		}
	})
	return nil
}

func (n *Node) serve(s network.Stream, gate http.Handler, timeout time.Duration) error {
	ctx, leave, ok := n.life.Enter(context.Background())
	if !ok {
		return errClosed
	}
	defer leave()
	defer context.AfterFunc(ctx, func() { _ = s.Reset() })()
	if err := s.SetDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	reserve := func(size int) error { return s.Scope().ReserveMemory(size, network.ReservationPriorityHigh) }
	raw, err := readFrame(s, carrier.MaxEnvelopeBytes, reserve)
	var verdict answer
	switch tooLarge := refusal.ErrBodyTooLarge; {
	case errors.Is(err, tooLarge):
		verdict, err = answer{Status: tooLarge.Status, Reason: tooLarge.Code, Fix: tooLarge.Fix}, nil
	case err == nil:
		verdict, err = post(ctx, gate, ipOf(s.Conn().RemoteMultiaddr()), raw)
	}
	if err != nil {
		return err
	}
	if err := writeAnswer(s, verdict); err != nil {
		return err
	}
	return s.Close()
}

// post hands an envelope to the gate as a client at the given address would.
func post(ctx context.Context, gate http.Handler, from netip.Addr, raw []byte) (verdict answer, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "/v1/envelopes", bytes.NewReader(raw))
	if err != nil {
		return verdict, err
	}
	request.RemoteAddr = netip.AddrPortFrom(from, 0).String()
	reply := &gateReply{header: http.Header{}}
	gate.ServeHTTP(reply, request)
	if err = json.Unmarshal(reply.Bytes(), &verdict); !verdict.Accepted {
		verdict.Status = reply.status
		verdict.RetryAfter, _ = strconv.Atoi(reply.header.Get("Retry-After")) // 0 if there is none.
	}
	return verdict, err
}

// gateReply is an http.ResponseWriter in memory.
type gateReply struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *gateReply) Header() http.Header { return r.header }

func (r *gateReply) WriteHeader(status int) { r.status = status }

// SetReadDeadline tells the gate that it need not guard against a slow body.
func (*gateReply) SetReadDeadline(time.Time) error { return nil }

// inbox is the gate's store. It passes mail on to the agent and keeps none, so there
// is nothing to read or expire.
type inbox struct{ *Node }

func (i inbox) Append(ctx context.Context, record carrier.Record, quota carrier.Quota) (carrier.Appended, error) {
	if record.Recipient != i.agent.Peer().UUAID {
		return carrier.Appended{}, refusal.ErrWrongRecipient
	}
	held, err := i.agent.HasReceived(ctx, record.Sender, record.ID)
	switch {
	case err != nil:
		return carrier.Appended{}, err
	case held: // To a mailbox, mail with the same sender and id is the same mail.
		return carrier.Appended{Existing: record.Envelope}, nil
	case int64(len(record.Envelope)) > quota.TotalBytes: // The sender's budget is spent.
		return carrier.Appended{}, refusal.ErrCarrierFull
	}
	if err := i.agent.Receive(ctx, record.Envelope); err != nil {
		return carrier.Appended{}, err
	}
	i.received.Add(1)
	return carrier.Appended{}, nil
}

func (inbox) Read(context.Context, carrier.Span) ([]carrier.Row, error) { return nil, nil }

func (inbox) Watch(keychain.UUAID) (<-chan struct{}, func()) { return nil, func() {} }

func (inbox) Expire(context.Context, time.Time) (int, error) { return 0, nil }

func (inbox) Status(context.Context) (carrier.StoreStatus, error) { return carrier.StoreStatus{}, nil }

func (inbox) Salt() []byte { return nil }
