// Package serve holds what Pillar's server commands share: their common flags, and
// serving until they are told to stop.
package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/examples/internal/metrics"
)

const shutdownGrace = 5 * time.Second

// Flags are the flags of every server.
type Flags struct {
	// DB is the path of the server's database.
	DB string
	// Fleet is set by --limits fleet.
	Fleet bool
	// TrustedProxies are the peers whose X-Forwarded-For counts.
	TrustedProxies []netip.Prefix
	// Metrics are served if --metrics is given.
	Metrics *metrics.Registry

	host       string
	port       uint16
	acceptsURL bool
}

// AddFlags gives cmd --host, --port, --db, --limits, --trusted-proxies and --metrics.
// It takes over cmd.PreRunE, which refuses any flag of cmd that is given empty.
func AddFlags(cmd *cobra.Command, port uint16, db string) *Flags {
	f := &Flags{TrustedProxies: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}}
	flags := cmd.Flags()
	flags.StringVar(&f.host, "host", "127.0.0.1", "`address` to listen on, or 0.0.0.0 for all; put a TLS proxy in front")
	flags.Uint16Var(&f.port, "port", port, "`port` to listen on; 0 picks a free one")
	flags.StringVar(&f.DB, "db", db, "the SQLite `file`")
	flags.Func("limits", "`preset`: public, or fleet for your own agents (default public)", f.setLimits)

	var given []netip.Prefix
	flags.Func("trusted-proxies", "`addresses` or CIDR ranges whose X-Forwarded-For counts, or none (default loopback)",
		func(text string) error {
			more, err := parseProxies(text)
			given = append(given, more...)
			f.TrustedProxies = given
			return err
		})
	f.Metrics = metrics.AddFlag(cmd)
	startMetrics := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if err := cmp.Or(cli.RefuseEmptyFlags(cmd), f.checkDB()); err != nil {
			return err
		}
		return startMetrics(cmd, args)
	}
	return f
}

func (f *Flags) setLimits(preset string) error {
	preset = strings.ToLower(strings.TrimSpace(preset))
	if preset != "public" && preset != "fleet" {
		return errors.New("choose public or fleet")
	}
	f.Fleet = preset == "fleet"
	return nil
}

func parseProxies(list string) ([]netip.Prefix, error) {
	if strings.EqualFold(strings.TrimSpace(list), "none") {
		return nil, nil
	}
	var proxies []netip.Prefix
	for text := range strings.SplitSeq(list, ",") {
		text = strings.TrimSpace(text)
		prefix, err := netip.ParsePrefix(text)
		if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
			prefix, err = addr.Unmap().Prefix(addr.Unmap().BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%q is neither an IP address nor a range such as 10.0.0.0/8", text)
		}
		proxies = append(proxies, prefix)
	}
	return proxies, nil
}

// Listen opens the server's socket.
func (f *Flags) Listen(ctx context.Context) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(f.host, strconv.Itoa(int(f.port))))
}

// Serve is [Flags.Listen] and then [On].
func (f *Flags) Serve(ctx context.Context, logger *slog.Logger, handler http.Handler) error {
	listener, err := f.Listen(ctx)
	if err != nil {
		return err
	}
	return On(ctx, listener, logger, handler)
}

// On logs the listener's URL and serves until ctx ends. It then gives the requests
// in progress a few seconds, and returns nil.
func On(ctx context.Context, listener net.Listener, logger *slog.Logger, handler http.Handler) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 20 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	logger.Info("listening", "url", "http://"+listener.Addr().String())

	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}
