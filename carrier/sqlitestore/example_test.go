package sqlitestore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
)

func Example() {
	store, err := sqlitestore.Open(sqlitestore.Memory) // Or a path, such as "carrier.db".
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	server, err := carrier.NewServer(carrier.ServerConfig{Store: store})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	fmt.Println(store.Status(context.Background()))
	// Output: {0 0} <nil>
}
