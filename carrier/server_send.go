package carrier

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/clientaddr"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/ratelimit"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

// budgets has a table for each kind of key, so that a flood of one kind cannot
// crowd out another.
type budgets struct {
	senders, networks, priorityNetworks, refusals *ratelimit.Window
}

func newBudgets() budgets {
	return budgets{
		senders:          ratelimit.New(rateWindow),
		networks:         ratelimit.New(rateWindow),
		priorityNetworks: ratelimit.New(rateWindow),
		refusals:         ratelimit.New(rateWindow),
	}
}

// send is one POST on its way through the checks.
type send struct {
	network  string
	body     []byte
	envelope *envelope.Envelope
	allowed  allowance
	now      time.Time
	// answered ends with the request's handler.
	answered context.Context
}

func (s *Server) serveSend(w http.ResponseWriter, r *http.Request) {
	answered, done := context.WithCancel(context.Background())
	defer done()
	in := &send{
		answered: answered,
		network:  s.clients.Network(r),
		allowed:  allowance{budget: tier.Budget{MaxBodyBytes: s.limits.MaxBodyBytes}},
	}
	accepted, err := s.takeSend(w, r, in)
	if err == nil {
		httpx.Reply(w, http.StatusAccepted, &accepted)
		return
	}
	refused := s.counters.refused(err)
	body := sendRefused{Reason: refused.Code, Fix: refused.Fix}
	if refused.Is(refusal.ErrBodyTooLarge) {
		body.MaxBodyBytes, body.Tier = in.allowed.budget.MaxBodyBytes, in.allowed.tier
	}
	httpx.RefuseWith(w, refused, body)
}

func (s *Server) takeSend(w http.ResponseWriter, r *http.Request, in *send) (sendAccepted, error) {
	if err := s.verifySend(w, r, in); errors.Is(err, errNoRoom) {
		return sendAccepted{}, err // That is no fault of the client's.
	} else if err != nil {
		if wait, ok := s.budgets.refusals.Take(in.network, s.limits.RefusalsPerNetwork); !ok {
			err = refusal.ErrRateLimited.WithRetryAfter(wait)
		}
		return sendAccepted{}, err
	}
	in.allowed = s.allowanceOf(r, in.envelope.Sender(), in.now)
	if len(in.body) > in.allowed.budget.MaxBodyBytes {
		return sendAccepted{}, refusal.ErrBodyTooLarge
	}
	if s.closing.Err() != nil {
		return sendAccepted{}, refusal.ErrUnavailable
	}
	if unpadded := in.envelope.Unpadded(); unpadded != nil {
		in.body = unpadded
	}

	stored, err := s.storeWithinBudgets(r.Context(), in)
	if err != nil {
		return sendAccepted{}, err
	}
	duplicate := stored.Existing != nil
	switch {
	case !duplicate:
		s.counters.accepted.Add(1)
	case in.sameAs(stored.Existing):
		s.counters.duplicates.Add(1)
	default:
		return sendAccepted{}, refusal.ErrEnvelopeIDConflict
	}
	return sendAccepted{Accepted: true, Seq: stored.Seq, SHA: in.envelope.SHA(), Duplicate: duplicate}, nil
}

func (s *Server) verifySend(w http.ResponseWriter, r *http.Request, in *send) (err error) {
	reserve := func(rest io.Reader, size int) (io.Reader, error) {
		wait := roomWait
		if r.ProtoMajor > 1 {
			wait = strideTime / 2 // Its unread bytes can hold up all sends on its connection.
		}
		claim := s.uploads.take(r.Context(), in.network, uploadCopies*size, wait)
		if claim == nil {
			return nil, errNoRoom
		}
		context.AfterFunc(in.answered, claim.free)
		return pacedBody{rest, claim, http.NewResponseController(w)}, nil
	}
	if in.body, err = httpx.ReadLargeBody(w, r, MaxEnvelopeBytes, s.limits.TransferTimeout, reserve); err != nil {
		return err
	}
	in.now = time.Now()
	if in.envelope, err = envelope.Open(in.body, in.now); err != nil {
		return err
	}
	return s.admit(r, Access{Inbox: in.envelope.Recipient(), Sender: in.envelope.Sender()})
}

// storeWithinBudgets charges the sender only for an envelope that is newly stored.
// Anyone can replay one that is held, stale or in conflict, so those cost only the
// network that they come from.
func (s *Server) storeWithinBudgets(ctx context.Context, in *send) (Appended, error) {
	networks, networkLimit := s.budgets.networks, s.limits.SendsPerNetwork
	if in.allowed.priority {
		networks, networkLimit = s.budgets.priorityNetworks, s.limits.PrioritySendsPerNetwork
	}
	if wait, ok := networks.Take(in.network, networkLimit); !ok {
		return Appended{}, refusal.ErrRateLimited.WithRetryAfter(wait)
	}

	sender := in.envelope.Sender().LocalID()
	wait, ok := s.budgets.senders.Take(sender, in.allowed.budget.EnvelopesPerMin)
	if !ok {
		// With no room at all, the store can only say whether it holds the envelope.
		if stored, err := s.append(ctx, in, Quota{}); err == nil {
			return stored, nil
		}
		networks.Refund(in.network) // One busy agent must not starve its neighbours.
		return Appended{}, refusal.ErrRateLimited.WithRetryAfter(wait)
	}
	stored, err := s.append(ctx, in, s.limits.quota(in.allowed.priority))
	if err != nil || stored.Existing != nil {
		s.budgets.senders.Refund(sender)
	}
	return stored, err
}

func (s *Server) append(ctx context.Context, in *send, quota Quota) (Appended, error) {
	if in.now.Sub(in.envelope.CreatedAt()).Abs() > maxStaleness {
		return Appended{}, refusal.ErrStaleEnvelope
	}
	stored, err := s.store.Append(ctx, Record{
		Sender:    in.envelope.Sender(),
		Recipient: in.envelope.Recipient(),
		ID:        in.envelope.ID(),
		Envelope:  in.body,
		Network:   clientaddr.Tag(s.store.Salt(), in.network),
	}, quota)
	if err != nil {
		return Appended{}, s.storeFailed(err)
	}
	return stored, nil
}

// sameAs reports whether held has the signed content of the envelope being sent.
func (in *send) sameAs(held []byte) bool {
	if bytes.Equal(held, in.body) {
		return true
	}
	other, err := envelope.Open(held, in.now)
	return err == nil && other.Digest() == in.envelope.Digest()
}
