package service

import (
	"context"
	"sync"
	"time"

	"github.com/pillar-go/pillar/internal/retry"
)

// Task is background work that begins by reading its state from the file, so
// that running it once too often is harmless. If it fails it is run again.
type Task func(ctx context.Context) error

type run struct {
	ctx   context.Context
	tasks map[string]*slot
	wait  sync.WaitGroup
}

type slot struct {
	cancel context.CancelFunc
	next   Task
}

// Run lets tasks run until ctx ends or the service is closed, and then waits for
// them and returns nil. resume starts those that the file calls for.
func (s *Service) Run(ctx context.Context, resume func(context.Context) error) error {
	ctx, leave, ok := s.life.Enter(ctx)
	if !ok {
		return ErrClosed
	}
	defer leave()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	current := &run{ctx: ctx, tasks: map[string]*slot{}}
	if !s.swapRun(nil, current) {
		return ErrRunning
	}
	err := resume(ctx)
	if err == nil || ctx.Err() != nil {
		err = nil
		<-ctx.Done()
	}
	cancel()
	s.swapRun(current, nil)
	current.wait.Wait()
	return err
}

func (s *Service) swapRun(old, next *run) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.run != old {
		return false
	}
	s.run = next
	return true
}

// Start runs task as soon as no other runs under key. Of those that wait for one
// key, only the last runs. Outside Run it does nothing.
func (s *Service) Start(key string, task Task) { s.start(key, task, false) }

// Restart is [Service.Start] that first cancels the task running under key.
func (s *Service) Restart(key string, task Task) { s.start(key, task, true) }

func (s *Service) start(key string, task Task, interrupt bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.run
	if current == nil {
		return
	}
	if taken := current.tasks[key]; taken != nil {
		taken.next = task
		if interrupt {
			taken.cancel()
		}
		return
	}
	current.tasks[key] = &slot{next: task, cancel: func() {}}
	current.wait.Go(func() {
		for ctx, task := s.take(current, key); task != nil; ctx, task = s.take(current, key) {
			s.persist(ctx, key, task)
		}
	})
}

// take returns the task that waits under key, or frees the key.
func (s *Service) take(current *run, key string) (ctx context.Context, task Task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := current.tasks[key]
	taken.cancel()
	if task, taken.next = taken.next, nil; task == nil {
		delete(current.tasks, key)
		return nil, nil
	}
	ctx, taken.cancel = context.WithCancel(current.ctx)
	return ctx, task
}

func (s *Service) persist(ctx context.Context, key string, task Task) {
	delays := retry.Delays(2*time.Second, time.Minute)
	for ctx.Err() == nil {
		err := task(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		s.Logger.Error("background work failed and will be tried again", "task", key, "error", err)
		_ = retry.Sleep(ctx, delays.NextBackOff()) // The loop looks at ctx.
	}
}
