package escrow

import (
	"cmp"
	"context"
	"errors"
	"time"
)

const sendTimeout = time.Minute

// push takes a journalled ticket one step further. If it has a replacement,
// journal must make that durable.
func push(ctx context.Context, rail Rail, ticket Ticket, journal func(Ticket) error) (Outcome, error) {
	outcome, err := rail.Resolve(ctx, ticket)
	switch {
	case err != nil:
		return outcome, err
	case outcome.Replacement != nil:
		return launch(ctx, rail, *outcome.Replacement, journal)
	case outcome.Progress == Unsent:
		return send(ctx, rail, ticket)
	}
	return outcome, nil
}

// launch is the only way to a ticket's first Send, and puts it on disk before.
func launch(ctx context.Context, rail Rail, ticket Ticket, journal func(Ticket) error) (Outcome, error) {
	if err := journal(ticket); err != nil {
		return Outcome{}, err
	}
	return send(ctx, rail, ticket)
}

// rejection is the outcome of [ErrRejected], in the rail's own words.
func rejection(err error) Outcome {
	return Outcome{Progress: Failed, Reason: cmp.Or(errors.Unwrap(err), err).Error()}
}

func send(ctx context.Context, rail Rail, ticket Ticket) (Outcome, error) {
	// Hanging up at a shutdown would only make the outcome unknown.
	sendCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	sendErr := rail.Send(sendCtx, ticket)
	if errors.Is(sendErr, ErrRejected) {
		return rejection(sendErr), nil
	}
	outcome, err := rail.Resolve(ctx, ticket)
	if err == nil && outcome.Progress != Unsent {
		return outcome, nil
	}
	return Outcome{Progress: InFlight}, cmp.Or(sendErr, err)
}
