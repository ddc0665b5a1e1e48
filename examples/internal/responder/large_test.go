//go:build unix

package responder

import (
	"context"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pillar-go/pillar/examples/internal/hook"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/refusal"
)

func largeRequest() *mailbox.Message {
	return &mailbox.Message{Payload: []byte(`"` + strings.Repeat("x", 33<<20) + `"`)}
}

func TestHooksTakeTurnsAtLargeRequests(t *testing.T) {
	alone := hook.Hook{Command: `mkdir "$PILLAR_HOME" && sleep 0.2 && rmdir "$PILLAR_HOME"`, Timeout: time.Minute}
	r := newResponder(nil, Config{Hook: alone, Workers: 8, Home: filepath.Join(t.TempDir(), "lock")})
	request := largeRequest()
	var hooks sync.WaitGroup
	for range 2 {
		hooks.Go(func() {
			_, err := r.runHook(t.Context(), request)
			assert.NoError(t, err)
		})
	}
	hooks.Wait()
}

func TestFewLargeRequestsWaitInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, request := newResponder(nil, Config{Cap: 1}), largeRequest()
		for range 7 {
			go func() { assert.ErrorIs(t, r.awaitTurn(t.Context(), request, time.Minute), context.Canceled) }()
		}
		synctest.Wait()
		assert.ErrorContains(t, r.awaitTurn(t.Context(), request, time.Second), refusal.ErrRateLimited.Code)
	})
}
