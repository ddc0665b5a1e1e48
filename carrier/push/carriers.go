package push

import (
	"context"
	"errors"
	"time"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/sqlitedb"
)

const reloadCarriersEvery = time.Hour

// carrierSet has a client for each carrier alone, by its URL.
type carrierSet map[string]*carrier.Client

func (s *Server) carriers() carrierSet { return *s.watched.Load() }

func (s *Server) connect(urls []string) (carrierSet, error) {
	carriers := carrierSet{}
	for _, url := range urls {
		client, err := carrier.NewClient(carrier.ClientConfig{
			Identity: s.config.Identity, Carriers: []string{url}, Wait: s.config.Wait, HTTPClient: s.http,
		})
		if err != nil {
			return nil, err
		}
		carriers[client.Carriers()[0]] = client
	}
	return carriers, nil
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
	next, err := s.connect(urls)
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
