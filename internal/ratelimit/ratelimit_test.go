package ratelimit

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAgreesWithANaiveModel(t *testing.T) {
	const span = 10 * time.Second
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			window, model := New(span), map[string][]time.Duration{}
			var now time.Duration
			for range 200 {
				pause := rapid.SampledFrom([]time.Duration{0, 0, 0, 1, time.Second, 3 * time.Second, span - 1, span, 2 * span}).Draw(t, "pause")
				time.Sleep(pause)
				now += pause
				key, limit := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "key"), rapid.IntRange(1, 4).Draw(t, "limit")
				live := slices.DeleteFunc(model[key], func(at time.Duration) bool { return now-at >= span })

				wait, ok := window.Take(key, limit)
				require.Equal(t, len(live) < limit, ok)
				switch {
				case !ok:
					require.Equal(t, live[len(live)-limit]+span-now, wait)
				case rapid.IntRange(0, 4).Draw(t, "refund") == 4:
					window.Refund(key)
				default:
					live = append(live, now)
				}
				model[key] = live
			}
		})
	})
}

func TestFloodResetsNoBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		window := New(time.Minute)
		window.maxKeys = 100
		allowed := func(key string, limit int) bool {
			_, ok := window.Take(key, limit)
			return ok
		}
		time.Sleep(50 * time.Second) // So that the table rotates during the flood.
		require.True(t, allowed("alice", 1))
		for i := range 5000 {
			time.Sleep(10 * time.Millisecond)
			allowed(strconv.Itoa(i), 1)
		}
		require.Equal(t, 100, len(window.current)+len(window.previous))
		require.False(t, allowed("alice", 1), "her event still counts")
		require.True(t, allowed("alice", 2), "a known key is still served")
		require.False(t, allowed("bob", 1))

		time.Sleep(2 * time.Minute)
		require.True(t, allowed("bob", 1))
		require.Equal(t, 1, len(window.current)+len(window.previous))
	})
}

func Example() {
	window := New(time.Hour)
	for _, limit := range []int{2, 2, 2, -1, 0} {
		_, ok := window.Take("alice", limit)
		fmt.Print(ok, " ")
	}
	// Output: true true false true false
}
