package main

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/vda"
)

func keyOf(t *testing.T, name string) string { return testkit.Identity(t, name).PublicKey().String() }

// settled returns a folder with a fiat settlement in "claim", and each verifier's
// attestation of it in "by-<name>".
func settled(t *testing.T, others ...string) folder {
	f := newFolder(t, append(others, "bank")...)
	// As Notepad saves it.
	f.write("claim", append([]byte("\xef\xbb\xbf"), bytes.ReplaceAll(folder{t, "testdata"}.read("fiat.json"), []byte("\n"), []byte("\r\n"))...))
	f.run("prove claim --home bank > proof")
	for _, name := range append(others, "vera") {
		f.run(fmt.Sprintf("attest claim --proof proof --issuer bank.example=%s --home %s > by-%[2]s", keyOf(t, "bank"), name))
	}
	return f
}

func TestVerify(t *testing.T) {
	f := settled(t, "stranger")
	report := f.fails("verify by-vera --keys keys.json", "vda-not-verified:issuer-attested: ")
	assert.True(t, strings.HasPrefix(report, "issuer-attested\n"), report)
	assert.Equal(t, report, f.run("verify by-vera --keys keys.json --accept-issuer --claim claim"))

	f.write("altered", bytes.Replace(f.read("by-vera"), []byte(`"1250"`), []byte(`"9250"`), 1))
	f.write("other", bytes.Replace(f.read("claim"), []byte("1250"), []byte("9250"), 1))
	f.write("odd", []byte(`{"kind": "teleport"}`))
	for line, complaint := range map[string]string{
		"verify by-vera altered --keys keys.json":       "vda-altered: ",
		"verify by-stranger --keys keys.json":           "vda-unknown-verifier: ",
		"verify claim --keys keys.json":                 "vda-bad-document: ",
		"verify by-vera --keys claim":                   "vda-bad-directory: ",
		"verify by-vera --keys keys.json --claim other": "vda-other-claim: ",
		"verify by-vera":                                `"keys" not set`,
		"attest odd --home vera":                        "vda-unknown-kind: ",
		"attest claim":                                  "no-identity",
	} {
		assert.Empty(t, f.fails(line, complaint))
	}
}

func TestQuorumFollowsTheDirectory(t *testing.T) {
	f := settled(t, "victor")
	const quorum = "quorum claim by-vera by-vera by-victor --keys keys.json --need 2 --accept-issuer --json"
	assert.JSONEq(t, `{"verdict":"pending","votes":{"vera":"issuer-attested"}}`, f.fails(quorum, "no vote: vda-unknown-verifier"))

	firstID := f.run("keys add victor " + keyOf(t, "victor") + " --keys keys.json")
	f.write("first.json", f.read("keys.json"))
	f.run("keys rotate victor " + keyOf(t, "victor-2") + " --keys keys.json")
	assert.JSONEq(t, `{"verdict":"issuer-attested","votes":{"vera":"issuer-attested","victor":"issuer-attested"}}`, f.run(quorum))
	f.run("compose both by-vera by-victor --home vera --keys keys.json > both")

	f.run("keys revoke victor " + keyOf(t, "victor") + " --keys keys.json")
	f.fails(quorum, "vda-not-verified:pending")
	assert.Empty(t, f.fails("quorum claim by-vera both --keys keys.json --need 1 --accept-issuer", "vda-key-revoked"))

	f.run("keys extends first.json --keys keys.json")
	f.run("keys extends " + firstID + " --keys keys.json")
	f.fails("keys extends keys.json --keys first.json", "vda-not-an-extension")
	assert.Len(t, strings.Split(strings.TrimSpace(f.run("keys list --keys keys.json")), "\n"), 5)
}

func TestConcurrentAppendsAllLand(t *testing.T) {
	f := newFolder(t)
	var writers sync.WaitGroup
	for i := range 6 {
		name := fmt.Sprint("v", i)
		writers.Go(func() {
			_, stderr, err := f.try("keys add " + name + " " + keyOf(t, name) + " --keys keys.json")
			assert.NoError(t, err, stderr)
		})
	}
	writers.Wait()
	before := f.read("keys.json")
	assert.Len(t, must(vda.ParseDirectory(before)).Records(), 7)

	f.fails("keys add twin --home vera --keys keys.json", "already listed for vera")
	assert.Equal(t, before, f.read("keys.json"))
}
