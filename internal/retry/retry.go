// Package retry spaces the attempts of loops that never give up.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// Delays returns jittered delays that start near first and double up to about
// longest, for ever.
func Delays(first, longest time.Duration) backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(first),
		backoff.WithMaxInterval(longest),
		backoff.WithMultiplier(2),
		backoff.WithRandomizationFactor(0.25),
		backoff.WithMaxElapsedTime(0),
	)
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
