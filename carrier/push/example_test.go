package push_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"time"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/push"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/keychain"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	ctx := context.Background()
	store := must(sqlitestore.Open(sqlitestore.Memory))
	defer store.Close()
	mail := must(carrier.NewServer(carrier.ServerConfig{Store: store}))
	defer mail.Close()
	carrierHost := httptest.NewServer(mail)
	defer carrierHost.Close()

	// The relay, with a provider of its own.
	wakes := make(chan push.Wake, 1)
	pager := push.ProviderFunc(func(_ context.Context, wake push.Wake) error {
		wakes <- wake
		return nil
	})
	relay := must(push.NewServer(push.ServerConfig{
		Path:      ":memory:",
		Identity:  must(keychain.Generate()),
		Carriers:  []string{carrierHost.URL},
		Platforms: map[push.Platform]push.Route{"pager": {Provider: pager}},
	}))
	defer relay.Close()
	go func() { _ = relay.Run(ctx) }() // Close ends it.
	relayHost := httptest.NewServer(relay)
	defer relayHost.Close()

	// Bob's device registers, and a moment later alice writes to him.
	alice, bob := must(keychain.Generate()), must(keychain.Generate())
	device := must(push.NewClient(push.ClientConfig{URL: relayHost.URL}))
	defer device.Close()
	must(device.Register(ctx, push.Registration{Identity: bob, Platform: "pager", DeviceToken: "pager-7"}))
	time.Sleep(time.Millisecond)

	sender := must(carrier.NewClient(carrier.ClientConfig{Identity: alice, Carriers: []string{carrierHost.URL}}))
	defer sender.Close()
	must(sender.Deliver(ctx, must(envelope.Seal(alice, envelope.Draft{To: bob.Peer()}))))

	wake := <-wakes
	fmt.Println(wake.DeviceToken, wake.UUAID == bob.UUAID(), wake.Envelopes)
	// Output: pager-7 true 1
}
