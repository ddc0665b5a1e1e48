package directory_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/directory"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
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
