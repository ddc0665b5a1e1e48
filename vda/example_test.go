package vda_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log"

	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/vda"
)

// Bob confirms what Alice sent him, Vera attests it, and anyone can check that.
func Example() {
	alice, _ := keychain.Generate()
	bob, _ := keychain.Generate()
	vera, _ := keychain.Generate()

	claim := vda.DataDelivery{Sender: alice.UUAID(), Recipient: bob.UUAID(), ContentHash: sha256.Sum256([]byte("the report"))}
	proof, err := vda.Confirm(bob, claim)
	if err != nil {
		log.Fatal(err)
	}

	verifier, err := vda.NewVerifier(vda.VerifierConfig{Identity: vera})
	if err != nil {
		log.Fatal(err)
	}
	attestation, err := verifier.Attest(context.Background(), claim, proof)
	if err != nil {
		log.Fatal(err)
	}

	keys, err := new(vda.Directory).Append(vda.Record{Action: vda.Add, Verifier: "vera", Key: vera.PublicKey()})
	if err != nil {
		log.Fatal(err)
	}
	opened, err := keys.OpenAttestation(attestation.Bytes())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(opened.Verdict(), opened.Claim() == claim)
	// Output: verified true
}

func ExampleDirectory_Quorum() {
	alice, _ := keychain.Generate()
	bob, _ := keychain.Generate()
	claim := vda.DataDelivery{Sender: alice.UUAID(), Recipient: bob.UUAID(), ContentHash: sha256.Sum256([]byte("the report"))}
	proof, _ := vda.Confirm(bob, claim)

	keys := new(vda.Directory)
	var attestations []*vda.Attestation
	for _, name := range []string{"vera", "vera", "victor"} { // Vera's second key adds no vote.
		id, _ := keychain.Generate()
		keys, _ = keys.Append(vda.Record{Action: vda.Add, Verifier: name, Key: id.PublicKey()})
		verifier, _ := vda.NewVerifier(vda.VerifierConfig{Identity: id})
		attestation, _ := verifier.Attest(context.Background(), claim, proof)
		attestations = append(attestations, attestation)

		tally, _ := keys.Quorum(claim, 2, attestations...)
		fmt.Println(tally.Verdict, tally.Votes)
	}
	// Output:
	// pending map[vera:verified]
	// pending map[vera:verified]
	// verified map[vera:verified victor:verified]
}

func ExampleDirectory_Extends() {
	oldKey, _ := keychain.Generate()
	newKey, _ := keychain.Generate()
	before, _ := new(vda.Directory).Append(vda.Record{Action: vda.Add, Verifier: "vera", Key: oldKey.PublicKey()})
	after, _ := before.Append(vda.Record{Action: vda.Rotate, Verifier: "vera", Key: newKey.PublicKey()})
	fmt.Println(after.Extends(before.ID()), before.Extends(after.ID()))
	// Output: true false
}

func ExampleParseClaim() {
	claim, err := vda.ParseClaim([]byte(`{
		"kind": "fiat-settlement", "issuer": "Bank.Example", "reference": "SEPA-17",
		"payer": "alice", "payee": "bob", "currency": "eur", "amount": 1250, "note": "dropped"
	}`))
	if err != nil {
		log.Fatal(err)
	}
	normal, _ := vda.MarshalClaim(claim)
	fmt.Printf("%s\n", normal)
	// Output: {"amount":"1250","currency":"EUR","issuer":"bank.example","kind":"fiat-settlement","payee":"bob","payer":"alice","reference":"SEPA-17"}
}

func ExampleFromX402() {
	settlement := `{"success": true, "network": "base", "payer": "0x1111111111111111111111111111111111111111",
		"transaction": "0x4444444444444444444444444444444444444444444444444444444444444444"}`
	requirement := `{"maxAmountRequired": "10000", "payTo": "0x2222222222222222222222222222222222222222",
		"asset": "0x3333333333333333333333333333333333333333"}`
	claim, err := vda.FromX402([]byte(settlement), []byte(requirement))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(claim.Network, claim.Amount) // Now give it to a verifier with a rail for that network.
	// Output: eip155:8453 10000
}
