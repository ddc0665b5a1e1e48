package vda_test

import (
	"fmt"
	"testing"

	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/vda"
)

func BenchmarkOpen(b *testing.B) {
	keys := listing(b, "vera")
	for _, name := range documentFiles {
		data := fixture(b, name)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(keys.Open(data))
			}
			testkit.ReportUnits(b)
		})
	}
}

func BenchmarkAttest(b *testing.B) {
	v, claim, proof := vera(b, vda.VerifierConfig{}), delivery(b), fixture(b, "confirmation")
	for b.Loop() {
		must(v.Attest(b.Context(), claim, proof))
	}
	testkit.ReportUnits(b)
}

// crowd returns n verifiers and an attestation by each.
func crowd(b *testing.B, n int) (*vda.Directory, []*vda.Attestation) {
	names, votes := make([]string, n), make([]*vda.Attestation, n)
	for i := range n {
		names[i] = fmt.Sprint("v", i)
		votes[i] = saying(b, names[i], payment, vda.Verified)
	}
	return listing(b, append(names, "vera")...), votes
}

// reportEach adds the time for one of n items, which stays level if growth is linear.
func reportEach(b *testing.B, n int) {
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*n)/float64(testkit.Unit()), "units/item")
}

func BenchmarkQuorum(b *testing.B) {
	for _, n := range []int{10, 100, 1000, 10_000} {
		b.Run(fmt.Sprint("count/", n), func(b *testing.B) {
			keys, votes := crowd(b, n)
			for b.Loop() {
				must(keys.Quorum(payment, n, votes...))
			}
			reportEach(b, n)
		})
		b.Run(fmt.Sprint("open-and-count/", n), func(b *testing.B) {
			keys, votes := crowd(b, n)
			for b.Loop() {
				for i, vote := range votes {
					votes[i] = must(keys.OpenAttestation(vote.Bytes()))
				}
				must(keys.Quorum(payment, n, votes...))
			}
			reportEach(b, n)
		})
	}
}

func BenchmarkOpenComposite(b *testing.B) {
	for _, n := range []int{10, 1000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			keys, parts := crowd(b, n)
			data := must(vera(b, vda.VerifierConfig{}).Compose("order-7", parts...)).Bytes()
			for b.Loop() {
				must(keys.Open(data))
			}
			reportEach(b, n)
		})
	}
}

func BenchmarkParseDirectory(b *testing.B) {
	for _, n := range []int{100, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			keys, _ := crowd(b, n)
			data := keys.Bytes()
			for b.Loop() {
				must(vda.ParseDirectory(data))
			}
			reportEach(b, n)
		})
	}
}
