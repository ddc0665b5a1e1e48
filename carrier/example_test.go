package carrier_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/keychain"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Mount a carrier, deliver an envelope to it, and poll for that envelope.
func Example() {
	store, err := sqlitestore.Open(sqlitestore.Memory)
	check(err)
	defer store.Close()
	server, err := carrier.NewServer(carrier.ServerConfig{Store: store})
	check(err)
	defer server.Close()
	mux := http.NewServeMux()
	mux.Handle("/pillar/", http.StripPrefix("/pillar", server))
	host := httptest.NewServer(mux)
	defer host.Close()

	me, err := keychain.Generate()
	check(err)
	client, err := carrier.NewClient(carrier.ClientConfig{Identity: me, Carriers: []string{host.URL + "/pillar"}})
	check(err)
	defer client.Close()

	ctx, stop := context.WithCancel(context.Background())
	env, err := envelope.Seal(me, envelope.Draft{To: me.Peer(), Payload: []byte(`{"text":"a note to myself"}`)})
	check(err)
	_, err = client.Deliver(ctx, env)
	check(err)

	err = client.Poll(ctx, carrier.PollConfig{Handle: func(_ context.Context, page *carrier.Page) error {
		for _, mail := range page.Mail {
			if mail.Err != nil {
				continue // Carriers are not trusted: this row did not verify.
			}
			payload, err := mail.Envelope.Decrypt(me)
			fmt.Println(string(payload), err)
		}
		stop()
		return nil
	}})
	fmt.Println(err)
	// Output:
	// {"text":"a note to myself"} <nil>
	// context canceled
}

// Start from a preset and change what you need.
func ExampleFleetLimits() {
	limits := carrier.FleetLimits()
	limits.StoreBytes = 10 << 30
	fmt.Println(limits.SendsPerSender == carrier.Unlimited, limits.TTL)
	// Output: true 336h0m0s
}
