package escrow

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pillar-go/pillar/escrow/internal/journal"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/retry"
	"github.com/pillar-go/pillar/internal/service"
	"github.com/pillar-go/pillar/internal/wakeup"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/mailbox"
)

const defaultPollInterval = 2 * time.Second

// ServiceConfig describes a [Service]. Agent, Rail and Journal are required.
type ServiceConfig struct {
	// Agent is run and closed by the caller. It can carry one service.
	Agent *mailbox.Agent
	// Rail is the account that holds the money. Nothing else should send from it.
	Rail Rail
	// Journal is the path of the service's file.
	Journal string

	// PollInterval is how often the rail is read. The default is 2 seconds.
	PollInterval time.Duration
	// MaxLifetime is how far off an offer's expiry may be. The default is 30 days.
	MaxLifetime time.Duration
	// MaxOpen and MaxOpenPerSeller bound the offers that wait for payment. The
	// defaults are 100,000 and 1,000. The second half of MaxOpen is kept for sellers
	// that have settled a trade here.
	MaxOpen, MaxOpenPerSeller int
	// Retired are assets in which no new trade is taken, while the open ones run to
	// their end. An asset has to be retired before it can leave the rail's allowlist.
	Retired []string
	// Logger gets each step of each trade, and never a key. The default is silent.
	Logger *slog.Logger
}

// eventLog is a journal, as the service uses it.
type eventLog interface {
	Append(*event)
	Sync() error
	Close() error
}

// chore is one of the two loops of [Service.Run].
type chore int

const (
	wakeRail chore = iota
	wakeTell
)

// Service is the escrow. It is safe for concurrent use.
//
// It changes its state in memory first and syncs the journal before it acts on
// the change, so that concurrent trades share their writes.
type Service struct {
	cfg      ServiceConfig
	rail     Rail
	journal  eventLog
	life     *service.Life
	chores   wakeup.Hub[chore]
	refusals httpx.RefusalCounter
	retired  map[string]bool

	// turn is held by whoever works on the rail or changes a deposit.
	turn    chan struct{}
	horizon *horizon
	// formerEnd is a position by which all that a former run sent has arrived, but for
	// the open tickets. It is nil until that is known.
	formerEnd *uint64

	mu           sync.Mutex
	book         *book
	scanned      uint64
	nextExpiry   time.Time
	reconciledAt time.Time
	railErrors   int64
}

// OpenService locks and replays the journal, and registers the service's handlers
// on the agent. A new journal starts at the rail's head: what the account
// received before is none of its business.
func OpenService(ctx context.Context, cfg ServiceConfig) (*Service, error) {
	return openService(ctx, cfg, func(log eventLog) eventLog { return log })
}

func openService(ctx context.Context, cfg ServiceConfig, wrap func(eventLog) eventLog) (*Service, error) {
	if cfg.Agent == nil || cfg.Rail == nil || cfg.Rail.Handle() == "" || cfg.Journal == "" {
		return nil, errors.New("escrow: ServiceConfig needs an Agent, a Rail with an account and a Journal")
	}
	if cfg.PollInterval < 0 || cfg.MaxLifetime < 0 || cfg.MaxOpen < 0 || cfg.MaxOpenPerSeller < 0 {
		return nil, errors.New("escrow: no interval or limit in ServiceConfig can be negative")
	}
	cfg.PollInterval = cmp.Or(cfg.PollInterval, defaultPollInterval)
	cfg.MaxLifetime = cmp.Or(cfg.MaxLifetime, 30*24*time.Hour)
	cfg.MaxOpen, cfg.MaxOpenPerSeller = cmp.Or(cfg.MaxOpen, 100_000), cmp.Or(cfg.MaxOpenPerSeller, 1_000)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))

	s := &Service{cfg: cfg, rail: cfg.Rail, life: service.NewLife(), turn: make(chan struct{}, 1), book: newBook()}
	s.retired = map[string]bool{}
	for _, name := range cfg.Retired {
		asset, err := cfg.Rail.ParseAsset(name)
		if err != nil {
			return nil, err
		}
		s.retired[asset] = true
	}
	file, err := journal.Open(cfg.Journal, s.book.apply)
	if err != nil {
		return nil, err
	}
	s.journal = wrap(file)
	if err := cmp.Or(s.bind(ctx), s.requireAssets()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	s.scanned = s.book.position

	cfg.Agent.Admit(s.admits)
	handle(cfg.Agent, kindQuote, s.onQuote)
	handle(cfg.Agent, kindOffer, s.onOffer)
	handle(cfg.Agent, kindAccept, s.onAccept)
	handle(cfg.Agent, kindPaid, s.onPaid)
	return s, nil
}

// bind ties a new journal to the identity and the account, or checks an old one.
func (s *Service) bind(ctx context.Context) error {
	own := header{
		Version: journalVersion, Owner: s.cfg.Agent.Peer().UUAID,
		Rail: s.rail.Network(), Handle: s.rail.Handle(), Memo: s.rail.Prover() == nil,
	}
	if s.book.header != nil {
		return s.book.header.require(own)
	}
	head, err := s.rail.Head(ctx)
	if err != nil {
		return err
	}
	return s.commit(event{Type: eventStarted, Header: &own, Position: head})
}

// requireAssets refuses to scan past a payment that the rail would no longer show.
func (s *Service) requireAssets() error {
	for _, t := range s.book.unpaid {
		if t.state != TradeAccepted {
			continue
		}
		if _, err := s.rail.Fee(t.Asset, t.Price); err != nil {
			return because(ErrAssetInUse, "trade %s can be paid in %s until %s", t.id, t.Asset, t.Expires.Format(time.RFC3339))
		}
	}
	return nil
}

// Run reconciles at once and then whenever there may be news. It rides out a rail
// or a carrier that is down, and returns nil when ctx ends or the service is
// closed. If the journal cannot be written it stops with an error.
func (s *Service) Run(ctx context.Context) error {
	ctx, leave, ok := s.life.Enter(ctx)
	if !ok {
		return nil
	}
	defer leave()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return s.repeat(ctx, wakeRail, func(ctx context.Context) error { return s.inTurn(ctx, s.advance) })
	})
	group.Go(func() error { return s.repeat(ctx, wakeTell, s.tell) })
	return group.Wait()
}

func (s *Service) repeat(ctx context.Context, c chore, step func(context.Context) error) error {
	woken, stop := s.chores.Watch(c)
	defer stop()
	delays := retry.Delays(s.cfg.PollInterval, max(s.cfg.PollInterval, time.Minute))
	for {
		wait, early := s.cfg.PollInterval, woken
		switch err := step(ctx); {
		case errors.Is(err, journal.ErrFailed):
			return err
		case err == nil:
			delays.Reset()
		case ctx.Err() == nil:
			wait, early = delays.NextBackOff(), nil
			s.cfg.Logger.Warn("escrow will try again", "in", wait, "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-early:
		case <-time.After(wait):
		}
	}
}

// Reconcile makes one pass: it scans the rail from the journalled position, expires
// offers, follows and starts payouts and refunds, and tells the parties.
func (s *Service) Reconcile(ctx context.Context) error {
	return s.inTurn(ctx, func(ctx context.Context) error { return errors.Join(s.advance(ctx), s.tell(ctx)) })
}

func (s *Service) inTurn(ctx context.Context, work func(context.Context) error) error {
	ctx, leave, ok := s.life.Enter(ctx)
	if !ok {
		return service.ErrClosed
	}
	defer leave()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
		return work(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close ends Run, waits for it and releases the journal. Close the agent first, or
// its handlers fail. It may be called again.
func (s *Service) Close() error {
	s.life.End()
	return s.journal.Close()
}

func (s *Service) wake(c chore) { s.chores.Wake(c) }

// record makes a transition and queues it for the journal. The caller holds mu.
func (s *Service) record(e event) error {
	e.At = wiretime.Truncate(time.Now())
	if err := s.book.apply(&e); err != nil {
		return err
	}
	s.journal.Append(&e)
	if len(s.book.untold) > 0 && e.Type != eventTold {
		s.wake(wakeTell)
	}
	s.log(&e)
	return nil
}

// commit is record for a caller that does not hold mu, and waits for the disk.
func (s *Service) commit(e event) error {
	s.mu.Lock()
	err := s.record(e)
	s.mu.Unlock()
	return cmp.Or(err, s.journal.Sync())
}

func (s *Service) log(e *event) {
	id := e.Deposit
	if e.Type == eventReceived {
		id = e.Transfer.ID
	}
	if d := s.book.deposits[id]; d != nil {
		level := slog.LevelInfo
		if d.NeedsOperator() || e.Type == eventFailed {
			level = slog.LevelWarn
		}
		s.cfg.Logger.Log(context.Background(), level, "deposit "+string(e.Type),
			"deposit", id, "trade", d.Trade, "state", d.State, "reason", d.Reason, "note", e.Note)
	} else if !e.Trade.IsZero() && e.Type != eventTold {
		s.cfg.Logger.Info("trade "+string(e.Type), "trade", e.Trade)
	}
}
