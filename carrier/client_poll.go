package carrier

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/refusal"
)

const (
	// busyFloor is the least pause after a busy, and between the short polls that
	// then stand in for long ones during busySpell.
	busyFloor = 2 * time.Second
	busySpell = 30 * time.Second
	// emptyFloor paces a carrier that answers a long-poll at once with nothing.
	emptyFloor = time.Second
	// checkEvery is how often a cursor is compared with the carrier's copy.
	checkEvery = time.Minute
	// clockSeq is the least seq that comes from a clock, as our stores' do. Such a
	// carrier never gives out a seq twice.
	clockSeq = 1e14
)

// PollConfig configures [Client.Poll] and [Client.Drain]. Handle is required.
type PollConfig struct {
	// Handle takes a page. Its carrier's cursor moves only when it returns nil, so
	// keep the mail and Page.Cursor together before that. It is called concurrently
	// for different carriers, each of which brings its own copy of an envelope.
	//
	// A page with no mail says that the carrier has lost the place: the cursor goes
	// back to the start, and mail may come again.
	Handle func(context.Context, *Page) error
	// Cursors says where to start, by carrier URL. Default the oldest mail.
	Cursors map[string]Cursor
	// Delegation, if set, reads its principal's inbox instead of the client's.
	Delegation *delegation.Delegation
	// Report, if set, is told how each read went: nil, or the error of the carrier
	// or of Handle.
	Report func(carrier string, err error)
}

// Poll long-polls every carrier until ctx ends, and returns ctx's error. It retries
// all failures, Handle's too, for ever.
func (c *Client) Poll(ctx context.Context, config PollConfig) error {
	if err := c.eachReader(ctx, config, (*reader).poll); err != nil {
		return err
	}
	return ctx.Err()
}

// Drain reads every carrier until it has no more mail, without waiting for any. It
// returns the errors of those that it could not read to the end.
func (c *Client) Drain(ctx context.Context, config PollConfig) error {
	return c.eachReader(ctx, config, (*reader).drain)
}

func (c *Client) eachReader(ctx context.Context, config PollConfig, read func(*reader, context.Context) error) error {
	if config.Handle == nil {
		return errors.New("carrier: PollConfig.Handle is required")
	}
	cursors := byBaseURL(config.Cursors)
	errs := make([]error, len(c.carriers))
	var readers sync.WaitGroup
	for i, carrier := range c.carriers {
		r := &reader{client: c, config: config, carrier: carrier, cursor: cursors[carrier]}
		readers.Go(func() { errs[i] = read(r, ctx) })
	}
	readers.Wait()
	return errors.Join(errs...)
}

// reader follows one inbox at one carrier.
type reader struct {
	client  *Client
	config  PollConfig
	carrier string
	cursor  Cursor
	checked time.Time
	// rewinds counts how often the cursor has gone back to the start.
	rewinds int
}

func (r *reader) poll(ctx context.Context) error {
	delays := retry.Delays(2*time.Second, 16*time.Second)
	var busyUntil time.Time
	for {
		started, rewinds := time.Now(), r.rewinds
		wait, floor := r.client.config.Wait, emptyFloor
		if started.Before(busyUntil) {
			wait, floor = 0, busyFloor
		}
		moved, err := r.step(ctx, wait)
		if ctx.Err() != nil {
			return nil
		}
		r.report(err)

		var pause time.Duration
		switch {
		case errors.Is(err, refusal.ErrBusy):
			busyUntil, pause = time.Now().Add(busySpell), jittered(busyFloor)
		case err != nil:
			r.client.config.Logger.Warn("reading a carrier failed; will retry", "carrier", r.carrier, "error", err)
			r.checked = time.Time{} // A restart is when a carrier loses its store.
			pause = delays.NextBackOff()
		case !moved || r.rewinds > rewinds:
			pause = jittered(floor) - time.Since(started)
		}
		if err == nil {
			delays.Reset()
		}
		if pause > 0 && retry.Sleep(ctx, pause) != nil {
			return nil
		}
	}
}

// jittered returns up to half more than floor, and never less.
func jittered(floor time.Duration) time.Duration { return floor + rand.N(floor/2) }

func (r *reader) drain(ctx context.Context) error {
	const maxRewinds = 3
	for r.rewinds < maxRewinds {
		moved, err := r.step(ctx, 0)
		r.report(err)
		if err != nil || !moved {
			return err
		}
	}
	return refusal.ErrCarrierBadResponse.WithCause(fmt.Errorf("%s keeps changing mail that it has served", r.carrier))
}

func (r *reader) report(err error) {
	if r.config.Report != nil {
		r.config.Report(r.carrier, err)
	}
}

// step hands over one page, and reports whether that moved the cursor.
func (r *reader) step(ctx context.Context, wait time.Duration) (moved bool, err error) {
	if time.Since(r.checked) >= checkEvery {
		rewound, err := r.check(ctx)
		if errors.Is(err, refusal.ErrBusy) {
			r.checked = time.Now() // There is no room for a large row, but the mail after it may be small.
		} else if rewound || err != nil {
			return rewound, err
		}
	}
	page, err := r.client.Fetch(ctx, r.carrier, Query{After: r.cursor, Wait: wait, Delegation: r.config.Delegation})
	if err != nil || len(page.Mail) == 0 {
		return false, err
	}
	// A carrier that counts from 1 may have been wiped and have counted past the
	// cursor since. Moving on would hide the gap for good.
	if r.cursor.Seq < clockSeq {
		if rewound, err := r.check(ctx); rewound || err != nil {
			return rewound, err
		}
	}
	return r.handOver(ctx, page)
}

// check reads the cursor's row again. If it is gone or different, the cursor goes
// back to the start.
func (r *reader) check(ctx context.Context) (rewound bool, err error) {
	intact := r.cursor.Seq <= 0
	if !intact {
		query := Query{After: Cursor{Seq: r.cursor.Seq - 1}, Delegation: r.config.Delegation}
		err := r.client.readRows(ctx, r.carrier, query, glanceAt(r.cursor.Seq), func(mail Mail) bool {
			intact = mail.Seq == r.cursor.Seq && (r.cursor.Mark == "" || r.cursor.Mark == markOf(mail))
			return mail.Seq < r.cursor.Seq
		})
		if err != nil {
			return false, err
		}
	}
	r.checked = time.Now()
	if intact {
		return false, nil
	}
	r.rewinds++
	return r.handOver(ctx, &Page{Carrier: r.carrier})
}

func (r *reader) handOver(ctx context.Context, page *Page) (moved bool, err error) {
	next := page.Cursor
	if err := r.config.Handle(ctx, page); err != nil {
		return false, err
	}
	moved, r.cursor = next != r.cursor, next
	return moved, nil
}
