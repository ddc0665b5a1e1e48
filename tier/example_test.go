package tier_test

import (
	"fmt"
	"log"
	"time"

	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/tier"
)

func Example() {
	operator, _ := keychain.Generate()
	alice, _ := keychain.Generate()

	issued, err := tier.Issue(operator, tier.Draft{Holder: alice.UUAID(), Tier: tier.Org, Expires: time.Now().AddDate(0, 1, 0)})
	if err != nil {
		log.Fatal(err)
	}
	grant, err := tier.Open(issued.Bytes(), []keychain.PublicKey{operator.PublicKey()}, time.Now())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", grant.Budget())
	// Output: {EnvelopesPerMin:600 MaxBodyBytes:2097152}
}

func ExampleSeedRecord_Standing() {
	now := time.Now()
	record := tier.SeedRecord{EnrolledAt: now.AddDate(0, 0, -2), Probes: 48, ProbesPassed: 47, RoundTrips: 40}
	standing := record.Standing(now)
	fmt.Println(standing.Rung, "earns", standing.Rung.Step().Tier, "and is below", standing.Next)
	// Output: steady earns supporter and is below durable
}
