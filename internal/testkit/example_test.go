package testkit_test

import (
	"fmt"
	"testing"

	"github.com/pillar-go/pillar/internal/testkit"
)

func ExampleIdentity() {
	t := new(testing.T) // A test passes its own.
	alice := testkit.Identity(t, "alice").Peer()
	fmt.Println(alice == testkit.Identity(t, "alice").Peer(), alice == testkit.Identity(t, "bob").Peer())
	// Output: true false
}
