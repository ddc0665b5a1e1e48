package push

import (
	"net/http"
	"time"

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/service"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// change is one verified request on its way into the file.
type change struct {
	*verified
	network string
	now     time.Time

	receipt Receipt
	// rewatch are the identities whose poll token is new or gone.
	rewatch []int64
	// charged counts the new identities taken from the network's budget.
	charged int
}

// serveAction applies a request wholly or not at all.
func (s *Server) serveAction(action string, apply func(*sqlitedb.Tx, *change) error) service.Route {
	return func(w http.ResponseWriter, r *http.Request) error {
		network := s.clients.Network(r)
		if wait, ok := s.requests.Take(network, s.config.Limits.RequestsPerNetwork); !ok {
			return refusal.ErrRateLimited.WithRetryAfter(wait)
		}
		body, err := service.ReadBody(w, r, maxRequestSize)
		if err != nil {
			return err
		}
		in, err := openRequest(body, action, s.config.Identity.Peer())
		if err != nil {
			return err
		}
		// A copy of an older request must not undo a newer one.
		if _, ok := s.replays.Take(string(in.message), 1); !ok {
			return ErrReplayed
		}

		c := &change{verified: in, network: network, now: time.Now(), receipt: Receipt{Watched: map[keychain.UUAID]time.Time{}}}
		if err := s.service.DB.Write(r.Context(), func(tx *sqlitedb.Tx) error { return apply(tx, c) }); err != nil {
			s.replays.Refund(string(in.message))
			for range c.charged {
				s.newIdentities.Refund(network)
			}
			return err
		}
		s.watch(c.rewatch...)
		httpx.Reply(w, http.StatusOK, c.receipt)
		return nil
	}
}

func (s *Server) register(tx *sqlitedb.Tx, c *change) error {
	if _, ok := s.config.Platforms[c.Platform]; !ok {
		return ErrPlatformUnsupported
	}
	for _, uuaid := range c.UUAIDs {
		id, tokenEnds, err := s.addIdentity(tx, c, uuaid)
		if err != nil {
			return err
		}
		if err := s.addDevice(tx, c, id); err != nil {
			return err
		}
		// An identity's devices share one token, so none may cut another's short.
		if token := c.tokens[uuaid]; token != nil && !token.NotAfter().Before(tokenEnds) {
			if err := setToken(tx, id, token, tokenEnds.Before(c.now)); err != nil {
				return err
			}
			c.rewatch, tokenEnds = append(c.rewatch, id), token.NotAfter()
		}
		if !tokenEnds.Before(c.now) {
			c.receipt.Watched[uuaid] = tokenEnds
		}
	}
	c.receipt.Registered = c.UUAIDs
	if c.charged == 0 {
		return nil
	}
	count, err := tx.Int("SELECT count(*) FROM identities")
	if limit := int64(s.config.Limits.Identities); err == nil && limit > 0 && count > limit {
		return ErrFull.WithRetryAfter(time.Hour)
	}
	return err
}

// addIdentity returns the identity's row, and when the token that it has runs out.
func (s *Server) addIdentity(tx *sqlitedb.Tx, c *change, uuaid keychain.UUAID) (id int64, tokenEnds time.Time, err error) {
	err = tx.Query("UPDATE identities SET registered_at = ? WHERE uuaid = ? RETURNING id, token_ends", func(row sqlitedb.Row) error {
		id, tokenEnds = row.Int(0), row.Time(1)
		return nil
	}, c.now.UnixMilli(), uuaid.String())
	if err != nil || id != 0 {
		return id, tokenEnds, err
	}
	if wait, ok := s.newIdentities.Take(c.network, s.config.Limits.NewIdentitiesPerNetwork); !ok {
		return 0, tokenEnds, errTooMany.WithRetryAfter(wait)
	}
	c.charged++
	err = tx.Exec("INSERT INTO identities (uuaid, registered_at) VALUES (?, ?)", uuaid.String(), c.now.UnixMilli())
	return tx.LastID(), tokenEnds, err
}

func (s *Server) addDevice(tx *sqlitedb.Tx, c *change, identity int64) error {
	err := tx.Exec(`INSERT INTO devices (identity, platform, token, registered_at) VALUES (?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET registered_at = excluded.registered_at`,
		identity, string(c.Platform), c.DeviceToken, c.now.UnixMilli())
	if err != nil {
		return err
	}
	// To SQLite too, a negative limit is none.
	return tx.Exec(`DELETE FROM devices WHERE identity = ?1 AND id NOT IN
		(SELECT id FROM devices WHERE identity = ?1 ORDER BY registered_at DESC, id DESC LIMIT ?2)`,
		identity, s.config.Limits.DevicesPerIdentity)
}

// setToken stores a poll token. If the identity was unwatched until now, whatever
// came meanwhile is old mail.
func setToken(tx *sqlitedb.Tx, identity int64, token *delegation.Delegation, unwatched bool) error {
	err := tx.Exec(`UPDATE identities SET poll_token = ?, token_ends = ?, watched_since = iif(?, registered_at, watched_since)
		WHERE id = ?`, token.Bytes(), token.NotAfter().UnixMilli(), unwatched, identity)
	if err != nil || !unwatched {
		return err
	}
	return tx.Exec("UPDATE cursors SET caught_up = FALSE WHERE identity = ?", identity)
}

func (s *Server) unregister(tx *sqlitedb.Tx, c *change) error {
	for _, uuaid := range c.UUAIDs {
		forgotten, err := removeDevices(tx, "token = ? AND platform = ? AND identity = (SELECT id FROM identities WHERE uuaid = ?)",
			c.DeviceToken, string(c.Platform), uuaid.String())
		if err != nil {
			return err
		}
		c.rewatch = append(c.rewatch, forgotten...)
	}
	return nil
}
