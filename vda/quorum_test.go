package vda_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pillar-go/pillar/vda"
)

func TestQuorum(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys := must(listing(t, "a", "b", "c", "robbed").Append(
			vda.Record{Action: vda.Add, Verifier: "a", Key: keyOf(t, "a-2")},
			vda.Record{Action: vda.Revoke, Verifier: "robbed", Key: keyOf(t, "robbed")},
		))
		says := func(name string, verdict vda.Verdict) *vda.Attestation {
			time.Sleep(time.Second)
			return saying(t, name, payment, verdict)
		}
		type votes = []*vda.Attestation
		a := says("a", vda.Verified)
		for name, c := range map[string]struct {
			votes votes
			want  vda.Verdict
		}{
			"two verifiers":               {votes{a, says("b", vda.Verified)}, vda.Verified},
			"and one that is blind":       {votes{a, says("b", vda.Verified), says("c", vda.InstrumentBlind)}, vda.Verified},
			"and one that disagrees":      {votes{a, says("b", vda.Verified), says("c", vda.Failed)}, vda.Failed},
			"the weaker of two":           {votes{a, says("b", vda.IssuerAttested)}, vda.IssuerAttested},
			"nobody":                      {nil, vda.Pending},
			"repeats":                     {votes{a, a, says("a", vda.Verified)}, vda.Pending},
			"two keys of one verifier":    {votes{a, says("a-2", vda.Verified)}, vda.Pending},
			"another claim":               {votes{a, saying(t, "b", tip, vda.Verified)}, vda.Pending},
			"unlisted and revoked keys":   {votes{a, says("stranger", vda.Verified), says("robbed", vda.Failed)}, vda.Pending},
			"an answer after an outage":   {votes{a, says("b", vda.Pending), says("b", vda.Verified)}, vda.Verified},
			"an outage after an answer":   {votes{a, says("b", vda.Failed), says("b", vda.Pending)}, vda.Failed},
			"a later answer":              {votes{a, says("b", vda.Failed), says("b", vda.Verified)}, vda.Verified},
			"two answers from one moment": {votes{a, says("b", vda.Verified), saying(t, "b", payment, vda.Failed)}, vda.Failed},
		} {
			assert.Equal(t, c.want, must(keys.Quorum(payment, 2, c.votes...)).Verdict, name)
		}

		assert.Equal(t, vda.Pending, must(keys.Quorum(payment, 1)).Verdict)
		_, err := keys.Quorum(payment, 0)
		require.ErrorContains(t, err, "at least 1")
	})
}

func TestQuorumIgnoresOrderAndRepeats(t *testing.T) {
	keys := listing(t, "a", "b", "c")
	var pool []*vda.Attestation
	for _, verdict := range worstToBest {
		for _, name := range []string{"a", "b", "c", "stranger"} {
			pool = append(pool, saying(t, name, payment, verdict))
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		votes, need := rapid.SliceOfN(rapid.SampledFrom(pool), 0, 8).Draw(t, "votes"), rapid.IntRange(1, 4).Draw(t, "need")
		tally := must(keys.Quorum(payment, need, votes...))
		require.Equal(t, tally, must(keys.Quorum(payment, need, rapid.Permutation(slices.Repeat(votes, 2)).Draw(t, "again")...)))

		counts := map[vda.Verdict]int{}
		for _, vote := range tally.Votes {
			counts[vote]++
		}
		require.Equal(t, counts[vda.Verified] >= need && counts[vda.Failed] == 0, tally.Verdict == vda.Verified)
		require.Equal(t, counts[vda.Failed] > 0, tally.Verdict == vda.Failed)
	})
}
