// Package responder answers an agent's requests with a fixed text, or with what a
// hook prints.
package responder

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/examples/internal/hook"
	"github.com/pillar-go/pillar/internal/ratelimit"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/refusal"
)

// ExitRetry is the exit status by which a hook asks to be run again later.
const ExitRetry = 75

const (
	// maxWaiting bounds the requests that wait in memory for their sender's turn. One
	// counts again for each waitingUnit of its payload.
	maxWaiting  = 500
	waitingUnit = 512 << 10
	// maxLargeBytes bounds the payloads of a blob's size that hooks have at once.
	maxLargeBytes = 64 << 20
)

// Config configures [Attach].
type Config struct {
	// Text is the reply to every request that does not reach the hook.
	Text string
	// Hook makes the reply, if it has a command.
	Hook hook.Hook
	// HookJSON takes the hook's output for the reply's payload, and not its text.
	HookJSON bool
	// Policy says whose requests reach the hook. Default [mailbox.PolicyDirectory].
	Policy mailbox.Policy
	// Cap is how many requests of one key are answered in a minute. Default all.
	Cap int
	// Workers is how many hooks run at once. Default 1.
	Workers int
	// Home is what the hook finds in PILLAR_HOME.
	Home string
	// Logger is told of each request, and of the hook's stderr. Default silent.
	Logger *slog.Logger
}

type responder struct {
	Config
	agent    *mailbox.Agent
	answered *ratelimit.Window
	waiting  atomic.Int64
	// running bounds the hooks, since a request that has waited goes on in a full pool.
	running *semaphore.Weighted
	large   *semaphore.Weighted
}

// Attach has agent answer requests whenever it runs. Mail of any other kind stays
// unread, so two responders never answer each other's acks and replies.
func Attach(agent *mailbox.Agent, config Config) {
	agent.Handle(mailbox.AnyRequest, newResponder(agent, config).handle)
}

func newResponder(agent *mailbox.Agent, config Config) *responder {
	config.Policy = cmp.Or(config.Policy, mailbox.PolicyDirectory)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	config.Cap = cmp.Or(config.Cap, -1)
	return &responder{
		Config: config, agent: agent, answered: ratelimit.New(time.Minute),
		running: semaphore.NewWeighted(int64(max(config.Workers, 1))), large: semaphore.NewWeighted(maxLargeBytes),
	}
}

func (r *responder) handle(ctx context.Context, m *mailbox.Message) error {
	trusted, err := r.agent.Passes(ctx, m.From.UUAID, r.Policy)
	if err != nil {
		return err
	}
	if wait, ok := r.takeTurn(m); !ok {
		r.Logger.Warn("over the reply cap", "request", m, "entry", m.Seq, "waits", trusted)
		if !trusted {
			return nil // Even a refusal would spend the agent's own budget at its carriers.
		}
		if err := r.awaitTurn(ctx, m, wait); err != nil {
			return err
		}
	}
	var answer any = mailbox.Text(r.Text)
	byHook := trusted && r.Hook.Command != ""
	if byHook {
		if answer, err = r.runHook(ctx, m); err != nil {
			return err
		}
	}
	if err := m.Reply(ctx, answer); err != nil {
		return err
	}
	r.Logger.Info("replied", "request", m, "hook", byHook)
	return nil
}

// awaitTurn holds a request that is over the cap back, so that a backlog or a replay
// loses none.
func (r *responder) awaitTurn(ctx context.Context, m *mailbox.Message, wait time.Duration) error {
	weight := int64(1 + len(m.Payload)/waitingUnit)
	defer r.waiting.Add(-weight)
	if r.waiting.Add(weight) > maxWaiting {
		return mailbox.Reject(refusal.ErrRateLimited.Code,
			fmt.Sprintf("This responder answers %d requests a minute for each sender; ask again later", r.Cap))
	}
	for ok := false; !ok; wait, ok = r.takeTurn(m) {
		if err := mailbox.Pause(ctx, wait); err != nil {
			return err
		}
	}
	return nil
}

func (r *responder) takeTurn(m *mailbox.Message) (wait time.Duration, ok bool) {
	if m.Attempt > 1 {
		return 0, true
	}
	return r.answered.Take(m.From.UUAID.LocalID(), r.Cap)
}

func (r *responder) runHook(ctx context.Context, m *mailbox.Message) (answer any, err error) {
	// Writing a request out takes several copies of it, so large ones take turns.
	if size := min(len(m.Payload), maxLargeBytes); blob.Needed(size) {
		if err := r.large.Acquire(ctx, int64(size)); err != nil {
			return nil, err
		}
		defer r.large.Release(int64(size))
	}
	if err := r.running.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer r.running.Release(1)

	request, feed := io.Pipe()
	defer request.Close()
	go func() { feed.CloseWithError(agentcmd.WriteJSON(feed, m)) }()
	output, err := r.Hook.Run(ctx, request, map[string]string{
		"PILLAR_HOME": r.Home, "PILLAR_UUAID": m.To.String(), "PILLAR_FROM": m.From.String(), "PILLAR_ID": m.ID, "PILLAR_KIND": m.Kind,
	})
	if output.Stderr != "" {
		r.Logger.Info("the hook wrote to stderr", "request", m, "stderr", output.Stderr)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && isWorthRetrying(exit) {
		return nil, err
	}
	if err != nil {
		return nil, mailbox.Permanent(err)
	}
	if !r.HookJSON {
		return mailbox.Text(strings.TrimRight(string(output.Stdout), "\r\n")), nil
	}
	if !json.Valid(output.Stdout) {
		return nil, mailbox.Permanent(refusal.ErrBadPayload.WithCause(errors.New("the hook printed something else")))
	}
	return json.RawMessage(output.Stdout), nil
}

// isWorthRetrying also holds for a hook that was killed from outside. A service
// manager sends SIGTERM to the hooks as well as to the responder, at every deploy.
func isWorthRetrying(exit *exec.ExitError) bool {
	const signalled, shellTerminated = -1, 128 + int(syscall.SIGTERM)
	code := exit.ExitCode()
	return code == ExitRetry || code == signalled || code == shellTerminated
}
