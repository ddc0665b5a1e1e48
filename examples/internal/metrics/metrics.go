// Package metrics gives a long-running command the --metrics flag, which serves
// Prometheus metrics on an address of their own.
package metrics

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/cli"
)

// Registry holds the metrics of one command.
type Registry struct {
	registry *prometheus.Registry
	address  string
}

// AddFlag gives cmd --metrics. It takes over cmd.PreRunE, from which the metrics are
// served until the command's context ends.
func AddFlag(cmd *cobra.Command) *Registry {
	r := &Registry{registry: prometheus.NewRegistry()}
	cmd.Flags().StringVar(&r.address, "metrics", "", "serve Prometheus metrics at /metrics on this `host:port`")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return r.start(cmd.Context(), cli.Logger(cmd)) }
	return r
}

func (r *Registry) start(ctx context.Context, logger *slog.Logger) error {
	if r.address == "" {
		return nil
	}
	// "$HOST:9799" with no HOST must not publish them.
	if strings.HasPrefix(r.address, ":") {
		return fmt.Errorf("--metrics needs a host: 127.0.0.1%s, or 0.0.0.0%[1]s for every interface", r.address)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", r.address)
	if err != nil {
		return fmt.Errorf("--metrics takes a free address such as 127.0.0.1:9799: %w", err)
	}
	r.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	server := &http.Server{Handler: mux, ReadTimeout: time.Minute, WriteTimeout: time.Minute}
	context.AfterFunc(ctx, func() { server.Close() })
	go func() {
		if err := server.Serve(listener); ctx.Err() == nil {
			logger.Error("stopped serving metrics", "error", err)
		}
	}()
	logger.Info("serving metrics", "url", "http://"+listener.Addr().String()+"/metrics")
	return nil
}
