package push

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v7"
	"golang.org/x/sync/semaphore"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// watch makes the watching of identities follow the file at once: it starts,
// goes on under a new poll token, or stops.
func (s *Server) watch(identities ...int64) {
	for url := range s.carriers() {
		s.watchAt(url, identities)
	}
}

func (s *Server) watchAt(url string, identities []int64) {
	for _, identity := range identities {
		s.service.Restart(fmt.Sprint("watch ", identity, " at ", url), func(ctx context.Context) error {
			w := &watcher{server: s, identity: identity, carrier: url}
			return w.run(ctx)
		})
	}
}

// watcher follows one inbox at one carrier.
type watcher struct {
	server    *Server
	identity  int64
	carrier   string
	transport turnTaker

	token  *delegation.Delegation
	since  time.Time
	cursor carrier.Cursor
	// caughtUp is set once the inbox has been read to its end. All that comes
	// after that is new, whatever its sender's clock says.
	caughtUp bool
	// untilTrim counts envelopes down. It starts at 0, so no restart puts a trim off.
	untilTrim int
}

func (w *watcher) run(ctx context.Context) error {
	turns := w.server.carriers()[w.carrier]
	if turns == nil {
		return nil // It has been taken off the list.
	}
	if err := w.load(ctx); err != nil || w.token == nil {
		return err
	}
	ctx, cancel := context.WithDeadline(ctx, w.token.NotAfter())
	defer cancel()
	client, err := w.connect(ctx, turns)
	if err != nil {
		return err
	}
	defer w.transport.endTurn()

	if !w.caughtUp {
		// Both end only with ctx, and each failure has been reported.
		_, _ = backoff.Retry(ctx, func() (any, error) { return nil, w.catchUp(ctx, client) },
			backoff.WithBackOff(retry.Delays(2*time.Second, 16*time.Second)), backoff.WithMaxElapsedTime(0))
	}
	if ctx.Err() == nil {
		_ = client.Poll(ctx, w.pollConfig(ctx))
	}
	return nil
}

func (w *watcher) connect(ctx context.Context, turns *semaphore.Weighted) (*carrier.Client, error) {
	config, shared := &w.server.config, *w.server.http
	w.transport = turnTaker{next: cmp.Or(shared.Transport, http.DefaultTransport), turns: turns, watching: ctx}
	shared.Transport = &w.transport
	return carrier.NewClient(carrier.ClientConfig{
		Identity: config.Identity, Carriers: []string{w.carrier}, Wait: config.Wait, HTTPClient: &shared,
	})
}

func (w *watcher) load(ctx context.Context) (err error) {
	var token []byte
	err = w.server.service.DB.Read(ctx, func(tx *sqlitedb.Tx) error {
		return tx.Query(`SELECT poll_token, watched_since, seq, mark, caught_up
			FROM identities LEFT JOIN cursors ON identity = id AND carrier = ? WHERE id = ?`, func(row sqlitedb.Row) error {
			token, w.since, w.caughtUp = row.Bytes(0), row.Time(1), row.Bool(4)
			w.cursor = carrier.Cursor{Seq: row.Int(2), Mark: row.Text(3)}
			return nil
		}, w.carrier, w.identity)
	})
	if err == nil && token != nil {
		w.token, err = delegation.Parse(token)
	}
	return err
}

func (w *watcher) catchUp(ctx context.Context, client *carrier.Client) error {
	if err := client.Drain(ctx, w.pollConfig(ctx)); err != nil {
		return err
	}
	err := w.keep(ctx, &carrier.Page{Cursor: w.cursor}, true)
	w.report(ctx, err)
	return err
}

func (w *watcher) pollConfig(ctx context.Context) carrier.PollConfig {
	return carrier.PollConfig{
		Delegation: w.token,
		Cursors:    map[string]carrier.Cursor{w.carrier: w.cursor},
		Handle:     func(ctx context.Context, page *carrier.Page) error { return w.keep(ctx, page, w.caughtUp) },
		Report: func(_ string, err error) {
			w.transport.endTurn()
			w.report(ctx, err)
		},
	}
}

func (w *watcher) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		w.server.readFailures.Add(1)
		w.server.warn(w.carrier, "watching a carrier failed; will retry", "carrier", w.carrier, "error", err)
	}
}

// keep counts a page's new mail and moves the cursor in one commit, so that a crash
// neither loses a count nor repeats one.
func (w *watcher) keep(ctx context.Context, page *carrier.Page, caughtUp bool) error {
	var fresh int64
	var devices []int64
	err := w.server.service.DB.Write(ctx, func(tx *sqlitedb.Tx) error {
		err := tx.Exec("REPLACE INTO cursors SELECT id, ?, ?, ?, ? FROM identities WHERE id = ? AND watched_since = ?",
			w.carrier, page.Cursor.Seq, page.Cursor.Mark, caughtUp, w.identity, sqlitedb.Millis(w.since))
		if err != nil || tx.Changes() == 0 {
			return err // The identity has gone or begun anew, and this watcher is about to be told.
		}
		if fresh, err = w.countNew(tx, page.Mail); err != nil || fresh == 0 {
			return err
		}
		devices, err = queryIDs(tx, "UPDATE devices SET pending = pending + ? WHERE identity = ? RETURNING id", fresh, w.identity)
		return err
	})
	if err != nil {
		return err
	}
	w.cursor, w.caughtUp = page.Cursor, caughtUp
	w.server.envelopes.Add(fresh)
	w.server.wake(devices...)
	return nil
}

// countNew remembers old mail too, or a late copy of it at another carrier would
// pass for new.
func (w *watcher) countNew(tx *sqlitedb.Tx, page []carrier.Mail) (fresh int64, err error) {
	now := time.Now()
	for _, mail := range page {
		if mail.Err != nil {
			continue // The device would refuse it too.
		}
		if err := tx.Exec("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", w.identity, digest(mail.Envelope), now.UnixMilli()); err != nil {
			return 0, err
		}
		// A carrier does not say when mail came, so on the first reading its date
		// has to tell: the carrier may have been out of reach for a while.
		created := mail.Envelope.CreatedAt()
		if tx.Changes() > 0 && (w.caughtUp || created.After(w.since) && !created.After(now)) {
			fresh++
		}
	}
	if w.untilTrim -= len(page); w.untilTrim >= 0 {
		return fresh, nil
	}
	w.untilTrim = trimEvery
	return fresh, forgetSurplus(tx, w.identity)
}

func digest(env *envelope.Envelope) int64 {
	sum := sha256.Sum256([]byte(env.Sender().String() + " " + env.ID()))
	return int64(binary.BigEndian.Uint64(sum[:]))
}
