package pillar_test

import (
	"fmt"
	"log"
	"time"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/keychain"
)

// All mail is this underneath: anyone can verify an envelope, and only its recipient
// can read it. Package mailbox adds delivery, retries and storage.
func Example() {
	alice, err := keychain.Generate()
	if err != nil {
		log.Fatal(err)
	}
	bob, err := keychain.Generate()
	if err != nil {
		log.Fatal(err)
	}
	sealed, err := envelope.Seal(alice, envelope.Draft{To: bob.Peer(), Payload: []byte(`{"text":"hello"}`)})
	if err != nil {
		log.Fatal(err)
	}

	opened, err := envelope.Open(sealed.Bytes(), time.Now())
	if err != nil {
		log.Fatal(err)
	}
	payload, err := opened.Decrypt(bob)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(opened.Sender() == alice.UUAID(), string(payload))
	// Output: true {"text":"hello"}
}
