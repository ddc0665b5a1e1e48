package mailbox

import (
	"context"

	"github.com/pillar-go/pillar/internal/sqlitedb"
)

// A request is acked by the process that has its handler: in the commit that stores
// it if that is the same process, and otherwise when the dispatcher comes upon it.

// sealAck returns nil unless one of the handlers takes the request.
func (a *Agent) sealAck(request *record, handlers map[string]handler) *outgoing {
	if _, ok := findHandler(handlers, request.kind); !ok || !isRequest(request.kind) {
		return nil
	}
	ack, err := a.sealAnswer(request, KindAck, KindAck, emptyObject())
	if err != nil {
		a.log.Error("cannot ack a request", "id", request.id, "error", err)
	}
	return ack
}

// runningHandlers returns nil unless a Run of this agent is starting handlers.
func (a *Agent) runningHandlers() map[string]handler {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.draining.begun() {
		return nil
	}
	return a.serving
}

func (a *Agent) setRunningHandlers(handlers map[string]handler) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.serving = handlers
}

func (a *Agent) enqueueAll(tx *sqlitedb.Tx, all []*outgoing) error {
	for _, mail := range all {
		if _, err := a.enqueue(tx, mail); err != nil {
			return err
		}
	}
	return nil
}

type unackedRequest struct {
	ticket int64
	record
}

func readUnacked(tx *sqlitedb.Tx, after int64) ([]unackedRequest, error) {
	return collect(tx, `SELECT q.ticket, e.id, e.kind, e.peer, e.peer_key FROM queue q INDEXED BY queue_unacked CROSS JOIN entries e USING (seq)
		WHERE q.unacked AND q.ticket > ? ORDER BY q.ticket`+limitPage, func(row sqlitedb.Row) unackedRequest {
		return unackedRequest{row.Int(0), record{id: row.Text(1), kind: row.Text(2), peer: scanPeer(row, 3)}}
	}, after)
}

// acknowledge acks the requests that have a handler, however busy the pool is.
func (d *dispatcher) acknowledge(ctx context.Context, requests []unackedRequest) error {
	var tickets []int64
	var acks []*outgoing
	for _, request := range requests {
		if ack := d.agent.sealAck(&request.record, d.handlers); ack != nil {
			tickets, acks = append(tickets, request.ticket), append(acks, ack)
		}
	}
	if len(acks) == 0 {
		return nil
	}
	return d.write(ctx, func(tx *sqlitedb.Tx) error {
		for _, ticket := range tickets {
			if err := tx.Exec(`UPDATE queue SET unacked = 0 WHERE ticket = ?`, ticket); err != nil {
				return err
			}
		}
		return d.agent.enqueueAll(tx, acks)
	}, topicOutbox)
}
