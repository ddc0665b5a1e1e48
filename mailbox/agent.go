package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/internal/ratelimit"
	"github.com/pillar-go/pillar/keychain"
)

// Options tune an agent. The zero value suits most.
type Options struct {
	// Workers is how many handlers run at once. Default 32.
	Workers int
	// MaxAttempts is how often a handler may fail on one message before that
	// becomes a dead letter. Default 5.
	MaxAttempts int
	// RetryDelay is about how long the first retry waits. Each further one waits
	// twice as long, up to an hour. Default 5 s.
	RetryDelay time.Duration
	// PruneAfter is the age at which Run calls [Mailbox.Prune] on mail. Default never.
	PruneAfter time.Duration
	// SkipBacklog makes a new mailbox pass over the mail that the carriers already
	// hold. It has no effect on a mailbox that has been opened before.
	SkipBacklog bool
	// ReplyMember is the member of an ack or a reply that holds the request's id.
	// Default "inReplyTo". Any name is understood on receipt.
	ReplyMember string
	// QuarantinePerKey and QuarantineTotal bound, in bytes, the quarantined mail of
	// one stranger's key and of all. Past them it is only counted. Default 64 MiB
	// and 1 GiB.
	QuarantinePerKey, QuarantineTotal int64
	// Blobs tunes files, and payloads that are too large for the carriers.
	Blobs BlobOptions
}

func (o Options) withDefaults() (Options, error) {
	if o.Workers < 0 || o.MaxAttempts < 0 || o.RetryDelay < 0 || o.PruneAfter < 0 || o.QuarantinePerKey < 0 || o.QuarantineTotal < 0 {
		return o, fmt.Errorf("mailbox: no option may be negative: %+v", o)
	}
	if strings.HasPrefix(o.ReplyMember, "_") {
		return o, errors.New("mailbox: Options.ReplyMember may not begin with an underscore")
	}
	o.Workers = cmp.Or(o.Workers, 32)
	o.MaxAttempts = cmp.Or(o.MaxAttempts, 5)
	o.RetryDelay = cmp.Or(o.RetryDelay, 5*time.Second)
	o.ReplyMember = cmp.Or(o.ReplyMember, defaultReplyMember)
	o.QuarantinePerKey = cmp.Or(o.QuarantinePerKey, 64<<20)
	o.QuarantineTotal = cmp.Or(o.QuarantineTotal, 1<<30)
	return o, nil
}

// AgentConfig holds the parts of an [Agent]. Identity and Mailbox are required.
// The agent closes none of them.
type AgentConfig struct {
	Identity *keychain.Identity
	// Mailbox belongs for good to the first identity that uses it.
	Mailbox *Mailbox
	// Client has to have the same identity. Without one, or a [Transport], the agent
	// can read its mailbox, but neither send nor fetch.
	Client *carrier.Client
	// Blobs has to have the same identity. Without brokers the agent sends no blob,
	// and leaves those that it receives [Unfetched].
	Blobs *blob.Client
	// AddressBook defaults to an empty one in memory.
	AddressBook *AddressBook
	// Delegation, if set, sends mail in its principal's name. Acks and replies
	// still come from the agent itself, to which their request was addressed.
	Delegation *delegation.Delegation
	// Logger is told of failures, never of payloads. Default silent.
	Logger  *slog.Logger
	Options Options
}

// Agent sends, receives and handles the mail of one identity. It is safe for
// concurrent use. It contacts no carrier until it is asked to send, fetch or run.
type Agent struct {
	id         *keychain.Identity
	box        *Mailbox
	client     *carrier.Client
	book       *AddressBook
	delegation *delegation.Delegation
	log        *slog.Logger
	logged     *ratelimit.Window
	options    Options
	vault      vault
	carriers   []string
	couriers   []*courier
	direct     *directCourier
	blobs      *blob.Client
	brokers    []string
	// uploads and downloads have a place for each transfer that may run.
	uploads, downloads chan struct{}
	// owned is what OpenHome opened for this agent.
	owned []func() error

	// An agent ends in these steps, each of which implies those before it.
	draining    phase // No handler starts.
	interrupted phase // Running handlers are cancelled.
	closing     phase // No mail is taken on, and the couriers finish.
	closed      phase // Requests to carriers are broken off.

	runs, delivering, polling sync.WaitGroup
	// suspectTurn is held by a handler whose mail may be what kills the process.
	suspectTurn chan struct{}

	mu        sync.Mutex
	handlers  map[string]handler
	admitters []func(*Message) bool
	// handlersVersion counts the calls of Handle.
	handlersVersion int
	// serving is the running dispatcher's copy of handlers.
	serving         map[string]handler
	couriersStarted bool
	listeners       int
	stopPolling     context.CancelFunc
	reads           map[string]readState
	closeOwned      func() error
}

// phase is a step in an agent's ending, as a context that is done from then on.
type phase struct {
	context.Context
	begin context.CancelFunc
}

func impliedBy(later context.Context) phase {
	ctx, cancel := context.WithCancel(later)
	return phase{ctx, cancel}
}

func (p phase) begun() bool { return p.Err() != nil }

// NewAgent puts an agent together from its parts. [OpenHome] does so from a
// folder.
func NewAgent(config AgentConfig) (*Agent, error) {
	if config.Identity == nil || config.Mailbox == nil {
		return nil, errors.New("mailbox: AgentConfig needs an Identity and a Mailbox")
	}
	options, err := config.Options.withDefaults()
	if err != nil {
		return nil, err
	}
	if config.Delegation != nil {
		if err := requireSame("the delegation", config.Delegation.Delegate().UUAID, config.Identity.UUAID()); err != nil {
			return nil, err
		}
	}
	if config.Client != nil {
		// It would read another's inbox, and leave cursors that pass over ours.
		if err := requireSame("the carrier client", config.Client.UUAID(), config.Identity.UUAID()); err != nil {
			return nil, err
		}
	}
	a := &Agent{
		id: config.Identity, box: config.Mailbox, client: config.Client, delegation: config.Delegation,
		book:     cmp.Or(config.AddressBook, &AddressBook{}),
		log:      cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		logged:   ratelimit.New(time.Minute),
		options:  options,
		handlers: map[string]handler{},
		reads:    map[string]readState{},

		suspectTurn: make(chan struct{}, 1),
	}
	if a.vault, err = newVault(a.id); err != nil {
		return nil, err
	}
	if err := a.useBlobs(config.Blobs); err != nil {
		return nil, err
	}
	if err := a.box.claim(context.Background(), a.id.UUAID(), options.SkipBacklog); err != nil {
		return nil, err
	}
	a.box.vault.Store(&a.vault)
	if a.client != nil {
		a.carriers = a.client.Carriers()
	}
	for _, url := range a.carriers {
		a.couriers = append(a.couriers, newCourier(a, url))
	}
	a.closed = impliedBy(context.Background())
	a.closing = impliedBy(a.closed)
	a.interrupted = impliedBy(a.closing)
	a.draining = impliedBy(a.interrupted)
	a.closeOwned = sync.OnceValue(func() error {
		var errs []error
		for _, closePart := range slices.Backward(a.owned) {
			errs = append(errs, closePart())
		}
		return errors.Join(errs...)
	})
	return a, nil
}

func requireSame(what string, named, id keychain.UUAID) error {
	if named != id {
		return ErrIdentityMismatch.WithCause(fmt.Errorf("%s is for %s, not for %s", what, named, id))
	}
	return nil
}

// isNews reports whether a lasting trouble has not been logged in the last minute.
// Mail would otherwise have it logged as often as it comes or goes.
func (a *Agent) isNews(trouble string) bool {
	_, ok := a.logged.Take(trouble, 1)
	return ok
}

// Peer returns what others need to write to this agent.
func (a *Agent) Peer() keychain.Peer { return a.id.Peer() }

// Identity returns the agent's key, for signing documents of one's own.
func (a *Agent) Identity() *keychain.Identity { return a.id }

// Mailbox returns the agent's ledger, which also holds its consent policy.
func (a *Agent) Mailbox() *Mailbox { return a.box }

// AddressBook returns the peers that the agent knows and trusts.
func (a *Agent) AddressBook() *AddressBook { return a.book }

// goOnline starts the couriers, which also take up what earlier processes left
// in the outbox.
func (a *Agent) goOnline() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.closing.begun():
		return ErrClosed
	case a.client == nil && a.direct == nil:
		return ErrNoCarriers
	case !a.couriersStarted:
		a.couriersStarted = true
		for _, c := range a.couriers {
			a.delivering.Go(func() { c.run(a.closed) })
		}
		a.delivering.Go(func() { a.direct.run(a.closed) })
		a.delivering.Go(func() { a.carryBlobs(a.closed, a.closing, true, a.uploads) })
	}
	return nil
}
