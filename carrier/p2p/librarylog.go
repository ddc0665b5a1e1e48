package p2p

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/gologshim"

	"github.com/pillar-go/pillar/internal/ratelimit"
)

// libraryErrorsLogged a minute keep a peer, who can provoke some, from flooding the log.
const libraryErrorsLogged = 5

// libraryLog is global because libp2p's loggers are. Left alone they write to stderr.
var libraryLog = &logLenders{budget: ratelimit.New(time.Minute)}

// libp2p looks for its handler once, at its first call, so Join would be too late. A
// program that sets its own does so after this.
func init() { gologshim.SetDefaultHandler(libraryHandler{}) }

// logLenders are the open nodes, oldest first.
type logLenders struct {
	budget *ratelimit.Window

	mu    sync.Mutex
	loans []*logLoan
}

type logLoan struct {
	lenders *logLenders
	logger  *slog.Logger
}

// lend sends libp2p's errors to logger until the result is closed.
func (l *logLenders) lend(logger *slog.Logger) io.Closer {
	l.mu.Lock()
	defer l.mu.Unlock()
	loan := &logLoan{l, logger}
	l.loans = append(l.loans, loan)
	return loan
}

func (loan *logLoan) Close() error {
	l := loan.lenders
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loans = slices.DeleteFunc(l.loans, func(other *logLoan) bool { return other == loan })
	return nil
}

// newest is slog's default if there is no node: the program has a host of its own.
func (l *logLenders) newest() *slog.Logger {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.loans) == 0 {
		return slog.Default()
	}
	return l.loans[len(l.loans)-1].logger
}

// libraryHandler passes on errors alone, as libp2p's own does.
type libraryHandler struct{ attrs []slog.Attr }

func (libraryHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelError
}

func (h libraryHandler) Handle(ctx context.Context, record slog.Record) error {
	target := libraryLog.newest().Handler()
	if !target.Enabled(ctx, record.Level) {
		return nil
	}
	if _, ok := libraryLog.budget.Take(record.Message, libraryErrorsLogged); !ok {
		return nil
	}
	return target.WithAttrs(h.attrs).Handle(ctx, record)
}

func (h libraryHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return libraryHandler{slices.Concat(h.attrs, attrs)}
}

// WithGroup changes nothing, as libp2p makes no groups.
func (h libraryHandler) WithGroup(string) slog.Handler { return h }
