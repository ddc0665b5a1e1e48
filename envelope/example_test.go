package envelope_test

import (
	"fmt"
	"log"
	"time"

	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/keychain"
)

func Example() {
	alice, _ := keychain.Generate()
	bob, _ := keychain.Generate()

	sealed, err := envelope.Seal(alice, envelope.Draft{To: bob.Peer(), Payload: []byte(`{"text":"hello"}`)})
	if err != nil {
		log.Fatal(err)
	}

	// Anyone on the way can verify the bytes. Only bob can read them.
	env, err := envelope.Open(sealed.Bytes(), time.Now())
	if err != nil {
		log.Fatal(err)
	}
	payload, err := env.Decrypt(bob)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(env.Sender() == alice.UUAID(), env.Kind(), string(payload))
	// Output: true message {"text":"hello"}
}
