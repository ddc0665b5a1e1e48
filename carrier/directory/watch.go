package directory

import (
	"context"
	"time"

	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// watch probes a seed for as long as it is enrolled, though not before a time.
func (s *Server) watch(localID string, notBefore time.Time) {
	s.service.Start(localID, func(ctx context.Context) error {
		if err := retry.Sleep(ctx, time.Until(notBefore)); err != nil {
			return err
		}
		for {
			seed, err := s.record(ctx, localID)
			if err != nil || seed == nil {
				return err
			}
			// The schedule is in the record, so a restart earns no seed a probe.
			if wait := time.Until(seed.probedAt.Add(s.config.ProbeInterval)); wait > 0 {
				err = retry.Sleep(ctx, wait)
			} else {
				err = s.observe(ctx, seed)
			}
			if err != nil {
				return err
			}
		}
	})
}

// observe probes a seed once and counts the result. A probe that the directory's
// own shutdown cuts short is not written.
func (s *Server) observe(ctx context.Context, probed *record) error {
	started := time.Now()
	failure := s.probe(ctx, probed)

	localID := probed.peer.UUAID.LocalID()
	var seed *record
	err := s.change(ctx, func(tx *sqlitedb.Tx) (err error) {
		// The seed may have announced something meanwhile.
		if seed, err = findRecord(tx, localID); err != nil || seed == nil {
			return err
		}
		seed.count(started, failure)
		if seed.abandoned(started) {
			return tx.Exec("DELETE FROM seeds WHERE local_id = ?", localID)
		}
		return seed.save(tx)
	})
	if err != nil || seed == nil {
		return err
	}

	logger := s.service.Logger
	if failure == nil {
		s.probesPassed.Add(1)
	} else {
		s.probesFailed.Add(1)
		logger.Debug("probe failed", "seed", seed.peer.UUAID, "error", failure)
	}
	before, after := probed.standing(probed.probedAt), seed.standing(started)
	if before.Rung != after.Rung || before.Demoted != after.Demoted {
		logger.Info("seed's standing changed", "seed", seed.peer.UUAID, "rung", after.Rung, "demoted", after.Demoted)
	}
	return nil
}

func (r *record) count(at time.Time, failure error) {
	r.probes++
	r.probedAt = at
	if failure != nil {
		r.failures++
		r.lastFailure = failureCode(failure)
		return
	}
	r.passed++
	r.passedAt, r.failures = at, 0
}
