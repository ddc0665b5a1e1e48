package delegation_test

import (
	"fmt"
	"log"
	"time"

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

func Example() {
	alice, _ := keychain.Generate()
	sensor, _ := keychain.Generate()

	d, err := delegation.Issue(alice, delegation.Draft{
		Delegate: sensor.Peer(),
		Kinds:    []string{"reading"},
		NotAfter: time.Now().Add(time.Hour),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(d.Covers("reading"), d.Covers(delegation.KindInbox))

	_, err = delegation.Open(d.Bytes(), time.Now().Add(2*time.Hour))
	fmt.Println(refusal.Code(err))
	// Output:
	// true false
	// expired
}
