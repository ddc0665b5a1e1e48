package push

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/sqlitedb"
)

const reloadCarriersEvery = time.Hour

// carrierSet has each carrier's turns for large pages, by its URL.
type carrierSet map[string]*semaphore.Weighted

func (s *Server) carriers() carrierSet { return *s.watched.Load() }

// changedTo returns the set of urls, in which the carriers of c keep their turns.
func (c carrierSet) changedTo(urls []string) (carrierSet, error) {
	next := carrierSet{}
	for _, text := range urls {
		url, err := httpx.BaseURL(text)
		if err != nil {
			return nil, fmt.Errorf("carrier: %w", err)
		}
		next[url] = cmp.Or(c[url], semaphore.NewWeighted(maxLargePages))
	}
	return next, nil
}

func (s *Server) followCarriers(ctx context.Context) error {
	for retry.Sleep(ctx, reloadCarriersEvery) == nil {
		if err := s.reloadCarriers(ctx); err != nil && ctx.Err() == nil {
			s.service.Logger.Warn("reloading the carriers failed; keeping the last", "error", err)
		}
	}
	return nil
}

// reloadCarriers leaves the polls at the carriers that stay undisturbed.
func (s *Server) reloadCarriers(ctx context.Context) error {
	urls, err := s.config.ReloadCarriers(ctx)
	if err != nil {
		return err
	}
	if len(urls) == 0 {
		return errors.New("the new list is empty")
	}
	next, err := s.carriers().changedTo(urls)
	if err != nil {
		return err
	}
	last := *s.watched.Swap(&next)
	s.rewatch(next, last, "watching a further carrier")
	s.rewatch(last, next, "no longer watching a carrier")
	return nil
}

// rewatch restarts the watchers at the carriers that are in one set but not in the other.
func (s *Server) rewatch(in, notIn carrierSet, news string) {
	for url := range in {
		if notIn[url] != nil {
			continue
		}
		s.service.Logger.Info(news, "carrier", url)
		s.service.Start("rewatch "+url, func(ctx context.Context) error {
			return s.service.DB.Read(ctx, func(tx *sqlitedb.Tx) error {
				identities, err := watchedIdentities(tx)
				s.watchAt(url, identities)
				return err
			})
		})
	}
}
