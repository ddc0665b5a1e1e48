package directory_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/directory"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

func ExampleParse() {
	listing, err := directory.Parse([]byte(`{"seeds": [
		{"url": "https://new.example.org"},
		{"url": "https://proven.example.org", "tier": "anchor"},
		"a stray line"
	]}`))
	if err != nil {
		log.Fatal(err)
	}
	alice, _ := keychain.Generate()
	carriers := listing.Carriers(directory.DefaultMaxSeeds)
	client, err := carrier.NewClient(carrier.ClientConfig{Identity: alice, Carriers: carriers, Rungs: listing.Rungs(carriers)})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	fmt.Println(client.Carriers())
	fmt.Println(refusal.Code(listing.Skipped[0]))
	// Output:
	// [https://proven.example.org https://new.example.org]
	// directory-bad-entry
}

func ExampleServer() {
	issuer, _ := keychain.Generate()
	server, err := directory.NewServer(directory.ServerConfig{Path: ":memory:", Identity: issuer, Carrier: "https://hub.example.org"})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	go func() { _ = server.Run(context.Background()) }() // Close ends it.
	host := httptest.NewServer(server)
	defer host.Close()

	listing, err := directory.Load(context.Background(), host.URL, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(listing.Carrier, listing.Issuer == issuer.PublicKey())
	// Output: https://hub.example.org true
}

// A private mesh of one seed. A public directory would leave AllowPrivate off.
func ExampleSeedServer() {
	issuer, _ := keychain.Generate()
	mesh, err := directory.NewServer(directory.ServerConfig{Path: ":memory:", Identity: issuer, AllowPrivate: true})
	if err != nil {
		log.Fatal(err)
	}
	defer mesh.Close()
	meshHost := httptest.NewServer(mesh)
	defer meshHost.Close()

	operator, _ := keychain.Generate()
	store, err := sqlitestore.Open(sqlitestore.Memory)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	seedHost := httptest.NewUnstartedServer(nil)
	seed, err := directory.NewSeedServer(directory.SeedServerConfig{
		Carrier: carrier.ServerConfig{
			Store: store,
			Seed:  &carrier.SeedConfig{Identity: operator, PublicURL: "http://" + seedHost.Listener.Addr().String()},
		},
		Directory: meshHost.URL,
		Region:    "eu",
	})
	if err != nil {
		log.Fatal(err)
	}
	defer seed.Close()
	seedHost.Config.Handler = seed
	seedHost.Start()
	defer seedHost.Close()
	go func() { _ = seed.Run(context.Background()) }() // It announces the seed.

	for mesh.Stats().Seeds == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	listing, err := directory.Load(context.Background(), meshHost.URL, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(listing.Seeds[0].Region, listing.Seeds[0].Rung)
	// Output: eu probation
}

func ExampleRemaining_Needs() {
	next := directory.Remaining{Rung: tier.Durable, Seconds: 6 * 24 * 3600, Probes: 1, Uptime: 0.99}
	fmt.Println(strings.Join(next.Needs(), ", "))
	// Output: 6 more days, 1 more probe, 99.0% uptime
}
