package mailbox

import (
	"context"
	"slices"
	"time"

	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
)

// Stats counts what a mailbox holds.
type Stats struct {
	Owner keychain.UUAID `json:"owner"`
	Head  Head           `json:"head"`
	// Unread counts the admitted mail that has been neither read nor handled.
	Unread int `json:"unread"`
	// Backlog counts the mail that waits for, or is with, a handler of the latest
	// Run. BacklogAge is how long the oldest of it has been here.
	Backlog     int           `json:"backlog"`
	BacklogAge  time.Duration `json:"backlogAgeNs"`
	DeadLetters int           `json:"deadLetters"`
	// Unfetched counts the blobs that have not been downloaded.
	Unfetched int `json:"unfetched"`
	// Outbox counts the mail that no carrier has yet, and OutboxAge is the age of the
	// oldest. Refused counts that which none would take.
	Outbox    int           `json:"outbox"`
	OutboxAge time.Duration `json:"outboxAgeNs"`
	Refused   int           `json:"refused"`
	// Quarantined and QuarantineBytes measure the quarantine. Dropped counts the
	// times that it had no room for a stranger's mail, once for each carrier.
	Quarantined     int   `json:"quarantined"`
	QuarantineBytes int64 `json:"quarantineBytes"`
	Dropped         int64 `json:"dropped"`
	// Carriers is filled in by [Agent.Stats] alone.
	Carriers []CarrierStats `json:"carriers,omitempty"`
}

// Stats counts what the mailbox holds.
func (b *Mailbox) Stats(ctx context.Context) (Stats, error) { return view(ctx, b, readStats) }

func readStats(tx *sqlitedb.Tx) (s Stats, err error) {
	if s.Owner, err = factOwner.get(tx); err != nil {
		return s, err
	}
	if s.Head, err = readHead(tx); err != nil {
		return s, err
	}
	if s.Dropped, err = factDropped.get(tx); err != nil {
		return s, err
	}
	err = tx.Query(`SELECT (SELECT count(*) FROM queue WHERE unread), (SELECT count(*) FROM queue WHERE dead),
		(SELECT count(*) FROM outbox WHERE NOT refused), (SELECT count(*) FROM outbox WHERE refused),
		(SELECT at FROM entries WHERE seq = (SELECT min(seq) FROM outbox WHERE NOT refused)),
		(SELECT count(*) FROM quarantine), (SELECT size FROM quarantine_use WHERE account = ?),
		(SELECT count(*) FROM transfers WHERE outbound = 0 AND due NOT NULL)`, func(row sqlitedb.Row) error {
		s.Unread, s.DeadLetters, s.Outbox, s.Refused = int(row.Int(0)), int(row.Int(1)), int(row.Int(2)), int(row.Int(3))
		s.OutboxAge, s.Quarantined, s.QuarantineBytes = age(row, 4), int(row.Int(5)), row.Int(6)
		s.Unfetched = int(row.Int(7))
		return nil
	}, accountTotal)
	if err != nil {
		return s, err
	}

	handled, err := factHandledKinds.get(tx)
	if err != nil || len(handled) == 0 {
		return s, err
	}
	err = tx.Query(`SELECT k.kind, k.count, e.at FROM (SELECT kind, count(*) AS count, min(seq) AS seq FROM queue WHERE NOT dead GROUP BY kind) k
		CROSS JOIN entries e USING (seq)`, func(row sqlitedb.Row) error {
		if handled.cover(row.Text(0)) {
			s.Backlog, s.BacklogAge = s.Backlog+int(row.Int(1)), max(s.BacklogAge, age(row, 2))
		}
		return nil
	})
	return s, err
}

func age(row sqlitedb.Row, column int) time.Duration {
	if row.IsNull(column) {
		return 0
	}
	return max(time.Since(time.UnixMilli(row.Int(column))), 0)
}

// CountUnread is [Stats.Unread] alone. Its time does not grow with the mail that was
// read but has no handler.
func (b *Mailbox) CountUnread(ctx context.Context) (int, error) {
	n, err := view(ctx, b, func(tx *sqlitedb.Tx) (int64, error) { return tx.Int(`SELECT count(*) FROM queue WHERE unread`) })
	return int(n), err
}

// CarrierStats is how one carrier is doing.
type CarrierStats struct {
	URL string `json:"url"`
	// LastRead is when a read last succeeded.
	LastRead time.Time `json:"lastRead,omitzero"`
	// ReadError is that of the latest read, and SendError why sending is paused.
	ReadError string `json:"readError,omitempty"`
	SendError string `json:"sendError,omitempty"`
	// Copies counts the mail that the carrier has yet to be given.
	Copies int `json:"copies"`
}

// Stats is [Mailbox.Stats] with the carriers as this process has seen them, for a
// health check or metrics.
func (a *Agent) Stats() (Stats, error) {
	carriers := make([]CarrierStats, len(a.couriers))
	a.mu.Lock()
	for i, c := range a.couriers {
		read := a.reads[c.url]
		carriers[i] = CarrierStats{URL: c.url, LastRead: read.succeeded, ReadError: textOf(read.err), SendError: textOf(c.currentFailure().err)}
	}
	a.mu.Unlock()

	return view(context.Background(), a.box, func(tx *sqlitedb.Tx) (Stats, error) {
		for i, url := range a.carriers {
			copies, err := tx.Int(`SELECT count(*) FROM copies WHERE carrier = ?`, url)
			if err != nil {
				return Stats{}, err
			}
			carriers[i].Copies = int(copies)
		}
		stats, err := readStats(tx)
		stats.Carriers = carriers
		return stats, err
	})
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

type readState struct {
	succeeded time.Time
	err       error
}

func (a *Agent) noteRead(url string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	read := a.reads[url]
	if read.err != nil && err == nil {
		a.couriers[slices.Index(a.carriers, url)].kick() // The carrier is back.
	}
	if read.err = err; err == nil {
		read.succeeded = time.Now()
	}
	a.reads[url] = read
}

// readTrouble returns an error if the latest read of every carrier has failed.
func (a *Agent) readTrouble() (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, url := range a.carriers {
		if err = a.reads[url].err; err == nil {
			return nil
		}
	}
	return err
}
