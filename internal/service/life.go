package service

import (
	"context"
	"sync"
)

// Life lets a Close end the work in progress and wait for it.
type Life struct {
	ctx  context.Context
	end  context.CancelFunc
	mu   sync.Mutex
	busy sync.WaitGroup
}

// NewLife returns a life that has begun.
func NewLife() *Life {
	l := &Life{}
	l.ctx, l.end = context.WithCancel(context.Background())
	return l
}

// Enter counts the caller as busy until it leaves, and gives it a context that
// End cancels. After End it fails.
func (l *Life) Enter(parent context.Context) (ctx context.Context, leave func(), ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return nil, nil, false
	}
	l.busy.Add(1)
	ctx, cancel := context.WithCancel(parent)
	stop := context.AfterFunc(l.ctx, cancel)
	return ctx, func() {
		stop()
		cancel()
		l.busy.Done()
	}, true
}

// End cancels those who have entered, and waits until they have left.
func (l *Life) End() {
	l.mu.Lock()
	l.end()
	l.mu.Unlock()
	l.busy.Wait()
}
