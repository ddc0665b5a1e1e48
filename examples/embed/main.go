// Command embed shows a carrier mounted in a server that has routes, middleware and
// timeouts of its own. It sends one envelope through it, and exits.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/keychain"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "pillar-embed-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	// Whoever opens the store closes it, after the carrier.
	store, err := sqlitestore.Open(filepath.Join(dir, "carrier.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	relay, err := carrier.NewServer(carrier.ServerConfig{Store: store})
	if err != nil {
		return err
	}
	defer relay.Close()

	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "the host's own page") })
	mux.Handle("/pillar/", http.StripPrefix("/pillar", relay))

	// Long-polls adapt to these timeouts, and end when Shutdown begins.
	host := &http.Server{Handler: logRequests(mux), ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() { _ = host.Serve(listener) }()

	if err := sendOne(ctx, "http://"+listener.Addr().String()+"/pillar"); err != nil {
		return err
	}
	fmt.Println("the carrier has accepted", relay.Stats().Accepted)
	return host.Shutdown(ctx)
}

func logRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println("the host sees", r.Method, r.URL.EscapedPath())
		next.ServeHTTP(w, r)
	})
}

func sendOne(ctx context.Context, url string) error {
	me, err := keychain.Generate()
	if err != nil {
		return err
	}
	client, err := carrier.NewClient(carrier.ClientConfig{Identity: me, Carriers: []string{url}})
	if err != nil {
		return err
	}
	defer client.Close()
	env, err := envelope.Seal(me, envelope.Draft{To: me.Peer(), Payload: []byte(`{"text":"hello"}`)})
	if err != nil {
		return err
	}
	_, err = client.Deliver(ctx, env)
	return err
}
