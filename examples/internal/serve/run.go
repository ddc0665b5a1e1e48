package serve

import (
	"context"
	"log/slog"
	"net"
	"net/http"

	"golang.org/x/sync/errgroup"
)

// Runner is a server that also has work of its own.
type Runner interface {
	http.Handler
	// Run works until ctx ends, and then returns nil.
	Run(ctx context.Context) error
}

// Run is [On] with the server's Run beside it. If either fails, both end.
func Run(ctx context.Context, listener net.Listener, logger *slog.Logger, server Runner) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return On(ctx, listener, logger, server) })
	group.Go(func() error { return server.Run(ctx) })
	return group.Wait()
}

// Run is [Flags.Listen] and then [Run].
func (f *Flags) Run(ctx context.Context, logger *slog.Logger, server Runner) error {
	listener, err := f.Listen(ctx)
	if err != nil {
		return err
	}
	return Run(ctx, listener, logger, server)
}
