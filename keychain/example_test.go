package keychain_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/pillar-go/pillar/keychain"
)

func Example() {
	dir, err := os.MkdirTemp("", "agent")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	path, passphrase := filepath.Join(dir, "keychain.json"), os.Getenv("PILLAR_PASSPHRASE")

	alice, _ := keychain.Generate()
	if err := alice.Save(path, passphrase); err != nil {
		log.Fatal(err)
	}
	again, err := keychain.Load(path, passphrase)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(again.Peer() == alice.Peer())
	// Output: true
}

func ExampleParsePeer() {
	peer, err := keychain.ParsePeer(
		"uuaid:foundation:agent:29e2366a-1aae-7690-2b56-8c1d888649e0",
		"f5e1e0584bea59668f1233aa076debc92ae9d54b38ea4b0fa64cb88e341a1c9c",
	)
	fmt.Println(peer.UUAID.LocalID(), err)
	// Output: 29e2366a-1aae-7690-2b56-8c1d888649e0 <nil>
}
