package push

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
)

const (
	maxPushesInFlight = 64
	pushTimeout       = 15 * time.Second
	// maxAttempts take about 45 minutes. After that the count waits for the next mail.
	maxAttempts     = 8
	longestRetryGap = 15 * time.Minute
)

// due is a registration that has mail to tell of.
type due struct {
	Wake
	platform Platform
	pushedAt time.Time
}

// wake has each device told of its pending mail as soon as its window allows.
func (s *Server) wake(devices ...int64) {
	for _, device := range devices {
		s.service.Start(fmt.Sprint("wake ", device), func(ctx context.Context) error { return s.dispatch(ctx, device) })
	}
}

func (s *Server) dispatch(ctx context.Context, device int64) error {
	window := s.config.Window
	delays := retry.Delays(window, longestRetryGap)
	for attempts := 0; attempts < maxAttempts; {
		next, err := s.loadDue(ctx, device)
		if err != nil || next == nil {
			return err
		}
		// The count is read again after each wait, with what has come meanwhile.
		wait := time.Until(next.pushedAt.Add(window))
		if wait <= 0 {
			failure, err := s.attempt(ctx, device, next)
			if err != nil || failure == nil {
				return err
			}
			attempts++
			wait = max(delays.NextBackOff(), httpx.AsRefusal(failure).RetryAfter)
		}
		if err := retry.Sleep(ctx, wait); err != nil {
			return err
		}
	}
	return nil
}

// loadDue returns nil if there is nothing to push, or no longer a way to.
func (s *Server) loadDue(ctx context.Context, device int64) (next *due, err error) {
	err = s.service.DB.Read(ctx, func(tx *sqlitedb.Tx) error {
		return tx.Query(`SELECT token, uuaid, pending, platform, pushed_at FROM devices JOIN identities ON identities.id = identity
			WHERE devices.id = ? AND pending > 0`, func(row sqlitedb.Row) error {
			if platform := Platform(row.Text(3)); s.sending[platform] != nil {
				wake := Wake{DeviceToken: row.Text(0), UUAID: keychain.UUAID(row.Text(1)), Envelopes: int(row.Int(2))}
				next = &due{Wake: wake, platform: platform, pushedAt: row.Time(4)}
			}
			return nil
		}, device)
	})
	return next, err
}

// attempt pushes once and writes down the result. failure is the provider's, and
// calls for another attempt; err is the relay's own.
func (s *Server) attempt(ctx context.Context, device int64, next *due) (failure, err error) {
	slots := s.sending[next.platform]
	if err := slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	started := time.Now()
	failure = s.push(ctx, next)
	slots.Release(1)

	told := next.Envelopes
	switch {
	case errors.Is(failure, ErrDeadToken):
		return nil, s.bury(ctx, next, started)
	case failure != nil && ctx.Err() != nil:
		return nil, ctx.Err()
	case failure != nil:
		told = 0
		s.pushFailures.Add(1)
		s.warn(string(next.platform), "a push failed", "platform", next.platform, "error", failure)
	}
	// A push that has gone out is written down even if the relay is stopping.
	return failure, s.service.DB.Write(context.WithoutCancel(ctx), func(tx *sqlitedb.Tx) error {
		return tx.Exec("UPDATE devices SET pending = pending - ?, pushed_at = ? WHERE id = ?", told, started.UnixMilli(), device)
	})
}

func (s *Server) push(ctx context.Context, next *due) error {
	route := s.config.Platforms[next.platform]
	if route.DryRun {
		s.dryRuns.Add(1)
		s.service.Logger.Info("dry run: not pushing", "platform", next.platform, "uuaid", next.UUAID, "envelopes", next.Envelopes)
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, pushTimeout)
	defer cancel()
	err := route.Provider.Push(ctx, next.Wake)
	if err == nil {
		s.pushes.Add(1)
	}
	return err
}

// bury removes a dead token from every identity, unless it has been registered
// again since the push began.
func (s *Server) bury(ctx context.Context, dead *due, started time.Time) error {
	var forgotten []int64
	err := s.service.DB.Write(ctx, func(tx *sqlitedb.Tx) (err error) {
		forgotten, err = removeDevices(tx, "token = ? AND platform = ? AND registered_at <= ?",
			dead.DeviceToken, string(dead.platform), started.UnixMilli())
		return err
	})
	if err != nil {
		return err
	}
	s.deadTokens.Add(1)
	s.service.Logger.Info("removed a dead device token", "platform", dead.platform, "uuaid", dead.UUAID)
	s.watch(forgotten...)
	return nil
}
