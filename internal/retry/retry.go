// Package retry spaces the attempts of loops that never give up.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// Delays returns jittered delays that start near first and double up to about
// longest, for ever.
func Delays(first, longest time.Duration) backoff.BackOff {
	delays := &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2, RandomizationFactor: 0.25}
	delays.Reset()
	return delays
}

// Sleep waits for delay, or returns the error of ctx if that ends first.
func Sleep(ctx context.Context, delay time.Duration) error {
	select {
	case <-time.After(delay):
		return ctx.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}
