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
	// roomWait is half a client's time for a send.
	roomWait = 5 * time.Second
	// uploadCopies counts the body and the opened envelope.
	uploadCopies = 2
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
	// trying keeps one trial of crowded from being crowded out by another.
	trying sync.Mutex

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

// take sets size bytes aside, waiting in line for at most wait. It returns nil if they
// are not free by then.
func (r *room) take(ctx context.Context, network string, size int, wait time.Duration) *claim {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	weight := min(int64(size), r.shareBytes)
	acquire := func(pool *semaphore.Weighted) bool {
		return pool.TryAcquire(weight) || pool.Acquire(ctx, weight) == nil
	}

	share := r.join(network)
	if acquire(share.Weighted) {
		if acquire(r.all) {
			return &claim{room: r, network: network, free: sync.OnceFunc(func() {
				r.all.Release(weight)
				share.Release(weight)
				r.leave(network)
			})}
		}
		share.Release(weight)
	}
	r.leave(network)
	return nil
}

// crowded reports whether the largest transfer from network would have to wait.
func (r *room) crowded(network string) bool {
	r.trying.Lock()
	defer r.trying.Unlock()
	trial := r.take(context.Background(), network, uploadCopies*MaxEnvelopeBytes, 0)
	if trial != nil {
		trial.free()
	}
	return trial == nil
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
