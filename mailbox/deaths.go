package mailbox

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// Mail whose handler kills the process, say by running out of memory, would do so
// again at each start. So a handler is charged a death before it runs, which stands
// only if it never returns. That costs a write, and is done only for mail that has
// been charged before and for the first handlers of a Run, among which is whatever
// the last one died with.
const (
	// deathsToSuspect is from when such mail runs one at a time, so that what only
	// ran beside the culprit is charged no more.
	deathsToSuspect = 2
	maxDeaths       = 5
	// suspectPatience is how long such mail keeps its turn while it waits in Ask. The
	// answer may depend on the next in line.
	suspectPatience = time.Minute
)

var errDeadly = Permanent(fmt.Errorf("the process died %d times while it handled this", maxDeaths))

// chargeDeath returns nil if the Run ends before the handler may start. Otherwise the
// caller owes the refund, once the handler has returned.
func (a *Agent) chargeDeath(ctx context.Context, t task, p *place) (refund func()) {
	suspect := t.deaths >= deathsToSuspect
	if suspect {
		select {
		case a.suspectTurn <- struct{}{}:
			p.endTurn = sync.OnceFunc(func() { <-a.suspectTurn })
		case <-a.draining.Done():
			return nil
		case <-ctx.Done():
			return nil
		}
	}
	setDeaths := func(deaths int) {
		// A mailbox that cannot be written is reported when the verdict is.
		_ = a.box.note(context.WithoutCancel(ctx), func(tx *sqlitedb.Tx) error {
			return tx.Exec(`UPDATE queue SET deaths = ? WHERE ticket = ?`, deaths, t.ticket)
		})
	}
	setDeaths(t.deaths + 1)
	return func() {
		if setDeaths(t.deaths); suspect {
			p.endTurn()
		}
	}
}
