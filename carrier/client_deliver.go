package carrier

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

// Receipt is a carrier's word that it has stored an envelope. It does not say that
// the recipient has read it.
type Receipt struct {
	// Carrier is the URL of the carrier that gave the receipt.
	Carrier string
	// Seq is the envelope's place at that carrier.
	Seq int64
	// SHA is whatever the carrier calls the envelope.
	SHA string
	// Duplicate is set if the carrier held the envelope already.
	Duplicate bool
	// Signed and Signature are the JSON members "receipt" and "receiptSig", raw and
	// unverified, if the carrier sent both.
	Signed, Signature []byte
	// Outcomes has what each carrier said to [Client.Deliver].
	Outcomes []Outcome
}

// Outcome is what one carrier said to a delivery: a receipt or an error.
type Outcome struct {
	Carrier string
	Receipt *Receipt
	Err     error
}

// DeliveryError says that no carrier took an envelope. [errors.Is] matches any
// carrier's error, and [refusal.Code] gives the most telling one.
type DeliveryError struct {
	Outcomes []Outcome
}

// Error returns the most telling carrier's error.
func (e *DeliveryError) Error() string {
	if len(e.Outcomes) == 0 {
		return "no carrier took the envelope"
	}
	return e.Unwrap()[0].Error()
}

// Unwrap returns the carriers' errors. A coded refusal comes before a missing
// answer, and one that may pass later before one that will not.
func (e *DeliveryError) Unwrap() []error {
	errs := make([]error, len(e.Outcomes))
	for i, outcome := range e.Outcomes {
		errs[i] = outcome.Err
	}
	slices.SortStableFunc(errs, func(a, b error) int { return vagueness(a) - vagueness(b) })
	return errs
}

func vagueness(err error) int {
	switch {
	case errors.Is(err, refusal.ErrCarrierUnreachable):
		return 4
	case errors.Is(err, refusal.ErrCarrierBadResponse):
		return 3
	case refusal.Code(err) == "":
		return 2
	case !refusal.Temporary(err):
		return 1
	}
	return 0
}

// CheckSize refuses an envelope that is too large for its sender's tier, with
// [refusal.ErrOverTierLimit], or for any tier, with [refusal.ErrBlobTooLarge].
func (c *Client) CheckSize(env *envelope.Envelope) error {
	limit := cmp.Or(c.config.MaxBodyBytes, tier.Community.Budget().MaxBodyBytes)
	if grant := c.grantOf(env.Sender()); grant != nil {
		limit = max(grant.Budget().MaxBodyBytes, c.config.MaxBodyBytes)
	}
	if env.Size() <= limit {
		return nil
	}
	refused := refusal.ErrOverTierLimit
	if env.Size() > tier.MaxBodyBytes {
		refused = refusal.ErrBlobTooLarge
	}
	return refused.WithCause(fmt.Errorf("the envelope is %d bytes and the limit %d", env.Size(), limit))
}

// Deliver posts an envelope to all carriers at once and waits for their answers.
// If any accepts, it returns the receipt of the most proven that did; if none does,
// a [*DeliveryError]. It does not retry. Sending an envelope again is safe.
func (c *Client) Deliver(ctx context.Context, env *envelope.Envelope) (*Receipt, error) {
	if err := c.CheckSize(env); err != nil {
		return nil, err
	}
	body := env.Bytes()
	outcomes := make([]Outcome, len(c.carriers))
	post := func(i int) {
		receipt, err := c.post(ctx, c.carriers[i], env, body)
		outcomes[i] = Outcome{Carrier: c.carriers[i], Receipt: receipt, Err: err}
	}
	var others sync.WaitGroup
	for i := 1; i < len(c.carriers); i++ {
		others.Go(func() { post(i) })
	}
	post(0)
	others.Wait()

	for _, outcome := range outcomes {
		if outcome.Err == nil {
			best := *outcome.Receipt
			best.Outcomes = outcomes
			return &best, nil
		}
	}
	return nil, &DeliveryError{Outcomes: outcomes}
}

// DeliverTo posts an envelope to one of the client's carriers, once.
func (c *Client) DeliverTo(ctx context.Context, carrier string, env *envelope.Envelope) (*Receipt, error) {
	carrier, err := c.resolve(carrier)
	if err := cmp.Or(err, c.CheckSize(env)); err != nil {
		return nil, err
	}
	return c.post(ctx, carrier, env, env.Bytes())
}

func (c *Client) post(ctx context.Context, carrier string, env *envelope.Envelope, body []byte) (*Receipt, error) {
	bounded, cancel := context.WithTimeout(ctx, c.config.SendTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(bounded, http.MethodPost, carrier+pathEnvelopes, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	// This header is not sent, but it lets net/http repeat the request when a
	// kept connection turns out to be closed.
	request.Header["Idempotency-Key"] = nil
	response, err := c.do(ctx, request, env.Sender())
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	reply, whole := readReply(response)
	if response.StatusCode != http.StatusAccepted || !whole || !reply.Accepted {
		return nil, refusedBy(request.URL, response, cmp.Or(reply.Reason, reply.Error), reply.Fix)
	}
	receipt := &Receipt{Carrier: carrier, Seq: reply.Seq, SHA: reply.SHA, Duplicate: reply.Duplicate}
	if reply.Receipt != nil && reply.ReceiptSig != nil {
		receipt.Signed, receipt.Signature = *reply.Receipt, *reply.ReceiptSig
	}
	return receipt, nil
}
