package carrier

import (
	"context"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pillar-go/pillar/refusal"
)

const (
	// roomBytes is the memory for large uploads, and likewise for large pages.
	roomBytes = 128 << 20
	// roomWait is half a client's time for a send. It cannot be endless: over HTTP/2, an
	// upload that waits can hold up one that has room.
	roomWait = 5 * time.Second
)

var errNoRoom = &refusal.Error{
	Code:       refusal.ErrBusy.Code,
	Status:     http.StatusServiceUnavailable,
	Fix:        "The carrier is moving all the large envelopes that it has memory for; try again in 2 s or more",
	RetryAfter: busyFloor,
}

// room bounds the memory of large transfers, in all and for each network, so that a
// burst waits its turn instead of ending the process. Small ones never ask for it.
type room struct {
	all        *semaphore.Weighted
	shareBytes int64

	mu     sync.Mutex
	shares map[string]*roomShare
}

type roomShare struct {
	*semaphore.Weighted
	users int
}

func newRoom(limits Limits) *room {
	r := &room{all: semaphore.NewWeighted(roomBytes), shareBytes: roomBytes, shares: map[string]*roomShare{}}
	if limits.SharePercent > 0 {
		r.shareBytes = percent(roomBytes, limits.SharePercent)
	}
	return r
}

// take sets size bytes aside until free is called. If it has to wait, it first calls
// lighten, for the caller to drop what it holds.
func (r *room) take(ctx context.Context, network string, size int, lighten func()) (free func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, roomWait)
	defer cancel()
	weight := min(int64(size), r.shareBytes)
	acquire := func(pool *semaphore.Weighted) bool {
		if pool.TryAcquire(weight) {
			return true
		}
		lighten()
		return pool.Acquire(ctx, weight) == nil
	}

	share := r.join(network)
	if acquire(share.Weighted) {
		if acquire(r.all) {
			return func() {
				r.all.Release(weight)
				share.Release(weight)
				r.leave(network)
			}, nil
		}
		share.Release(weight)
	}
	r.leave(network)
	return nil, errNoRoom
}

func (r *room) join(network string) *roomShare {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shares[network] == nil {
		r.shares[network] = &roomShare{Weighted: semaphore.NewWeighted(r.shareBytes)}
	}
	r.shares[network].users++
	return r.shares[network]
}

func (r *room) leave(network string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shares[network].users--; r.shares[network].users == 0 {
		delete(r.shares, network)
	}
}
