package mailbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/internal/wakeup"
	"github.com/pillar-go/pillar/keychain"
)

// InMemory is the path of a mailbox that lasts only until it is closed.
const InMemory = sqlitedb.Memory

// watchInterval is how soon the work of another process is noticed.
const watchInterval = 200 * time.Millisecond

// pageSize is how many rows one transaction reads or prunes.
const pageSize = 256

// limitPage ends a query for one page. With a parameter for the limit, SQLite would
// compile the query anew each time.
var limitPage = fmt.Sprintf(" LIMIT %d", pageSize)

const factOwner fact[keychain.UUAID] = "owner"

// Mailbox is the ledger of one identity's mail, in one SQLite file that holds no
// plaintext. It is safe for concurrent use, also by several processes.
//
// Its methods need no key, but until it is given to an [Agent] they show "(sealed)"
// for handlers' errors and groups' names. Reading and sending mail takes an Agent.
type Mailbox struct {
	path    string
	db      *sqlitedb.DB
	signals wakeup.Hub[topic]
	// turn is held by the Run of this process that has, or waits for, the lock.
	turn chan struct{}
	// vault is the owner's, once an agent has been given the mailbox.
	vault atomic.Pointer[vault]

	foreignVersion atomic.Int64
	stopWatching   context.CancelFunc
	watching       sync.WaitGroup
}

// Open opens or creates the mailbox at path.
func Open(path string) (*Mailbox, error) {
	db, err := sqlitedb.Open(path, schema)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	b := &Mailbox{path: db.Path(), db: db, turn: make(chan struct{}, 1), stopWatching: cancel}
	if path != InMemory {
		b.watching.Go(func() {
			for retry.Sleep(ctx, watchInterval) == nil {
				b.noticeOthers(ctx)
			}
		})
	}
	return b, nil
}

// Close closes the file. It may be called again.
func (b *Mailbox) Close() error {
	b.stopWatching()
	b.watching.Wait()
	return b.db.Close()
}

// Backup writes a consistent copy of the mailbox to a new file, while it stays
// in use.
func (b *Mailbox) Backup(ctx context.Context, path string) error { return b.db.Backup(ctx, path) }

// noticeOthers wakes every waiter if another process has written.
func (b *Mailbox) noticeOthers(ctx context.Context) {
	// After a failure the waiters look too, and so meet the error themselves.
	version, err := b.db.ForeignVersion(ctx)
	if err != nil || b.foreignVersion.Swap(version) != version {
		b.signals.WakeAll()
	}
}

// write commits apply and then wakes those who wait for the topics.
func (b *Mailbox) write(ctx context.Context, apply func(*sqlitedb.Tx) error, topics ...topic) error {
	if err := b.db.Write(ctx, apply); err != nil {
		return err
	}
	b.wake(topics...)
	return nil
}

// note is write for a mark whose loss in a power cut would only repeat some work.
func (b *Mailbox) note(ctx context.Context, apply func(*sqlitedb.Tx) error, topics ...topic) error {
	defer b.wake(topics...)
	return b.db.WriteUnsynced(ctx, apply)
}

// topic is something in a mailbox that can be waited for. Being woken only says
// "look again"; whoever watches first and looks second misses no change.
type topic string

const (
	topicQueue  topic = "queue"
	topicOutbox topic = "outbox"
	// topicRequeued is woken when outbound mail becomes due under its old seq, which a
	// courier may have passed: it was replayed, or its blob was uploaded.
	topicRequeued topic = "requeued"
	// topicCarriers is woken when a carrier stops taking mail.
	topicCarriers topic = "carriers"
	// topicSent is woken when a carrier has had its last word on any mail.
	topicSent topic = "sent"
)

// topicMail is woken when the outbound mail with this id is accepted, refused,
// acked or answered.
func topicMail(id string) topic { return topic("mail " + id) }

func (b *Mailbox) wake(topics ...topic) {
	for _, t := range topics {
		b.signals.Wake(t)
	}
}

// view returns what read finds in one snapshot of b.
func view[T any](ctx context.Context, b *Mailbox, read func(*sqlitedb.Tx) (T, error)) (T, error) {
	return resultOf(ctx, b.db.Read, read)
}

// glance is view for the few rows that each message's way through the agent reads.
func glance[T any](ctx context.Context, b *Mailbox, read func(*sqlitedb.Tx) (T, error)) (T, error) {
	return resultOf(ctx, b.db.Glance, read)
}

func resultOf[T any](ctx context.Context, transact func(context.Context, func(*sqlitedb.Tx) error) error, read func(*sqlitedb.Tx) (T, error)) (found T, err error) {
	err = transact(ctx, func(tx *sqlitedb.Tx) error {
		found, err = read(tx)
		return err
	})
	return found, err
}

// claim binds a new mailbox to its owner, and refuses anyone else afterwards.
func (b *Mailbox) claim(ctx context.Context, id keychain.UUAID, skipBacklog bool) error {
	return b.write(ctx, func(tx *sqlitedb.Tx) error {
		owner, err := factOwner.get(tx)
		switch {
		case err != nil || owner == id:
			return err
		case owner != "":
			return ErrIdentityMismatch.WithCause(fmt.Errorf("%s is the mailbox of %s, not of %s", b.path, owner, id))
		case skipBacklog:
			err = factBacklog.set(tx, backlog{Before: time.Now().UnixMilli()})
		}
		return errors.Join(err, factOwner.set(tx, id))
	})
}

// lockHandlers waits until no one else, in any process, runs this mailbox's
// handlers. The system frees the lock of a process that dies.
func (b *Mailbox) lockHandlers(ctx context.Context) (unlock func(), err error) {
	select {
	case b.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if b.path == InMemory {
		return func() { <-b.turn }, nil
	}
	lock := flock.New(b.path + ".lock")
	if _, err := lock.TryLockContext(ctx, watchInterval); err != nil {
		<-b.turn
		return nil, err
	}
	return func() {
		_ = lock.Close() // Nothing was written to it.
		<-b.turn
	}, nil
}
