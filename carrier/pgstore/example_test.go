package pgstore_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/pgstore"
)

// Each replica of a service runs this, on the pool that it has anyway.
func ExampleNew() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, "postgres://pillar@127.0.0.1/pillar")
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	store, err := pgstore.New(ctx, pool, pgstore.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	server, err := carrier.NewServer(carrier.ServerConfig{Store: store})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	log.Print(http.ListenAndServe("127.0.0.1:8799", server))
}

// An error names its cause, and never the password.
func ExampleOpen_badURL() {
	_, err := pgstore.Open(context.Background(), "postgress://pillar:secret@127.0.0.1/pillar", pgstore.Config{})
	fmt.Println(err)
	// Output: open carrier store: a database URL begins with postgres://, as in postgres://user@host:5432/database
}
