package retry_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/retry"
)

func TestDelaysDoubleAndNeverGiveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		delays, want := retry.Delays(time.Second, time.Minute), time.Second
		for range 1000 {
			delay := delays.NextBackOff()
			require.InEpsilon(t, want, delay, 0.251)
			require.NoError(t, retry.Sleep(t.Context(), delay))
			want = min(2*want, time.Minute)
		}
	})
}

func ExampleSleep() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	fmt.Println(retry.Sleep(ctx, time.Hour))
	// Output: context canceled
}
