package vda_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/vda"
)

func TestRotationKeepsThePastAndRevocationDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := listing(t, "vera")
		before := saying(t, "vera", payment, vda.Verified)
		rotated := must(first.Append(vda.Record{Action: vda.Rotate, Verifier: " Vera", Key: keyOf(t, "vera-2")}))
		time.Sleep(time.Millisecond)
		after, withNewKey := saying(t, "vera", payment, vda.Verified), saying(t, "vera-2", payment, vda.Verified)
		revoked := must(rotated.Append(vda.Record{Action: vda.Revoke, Verifier: "vera", Key: keyOf(t, "vera")}))

		for i, c := range []struct {
			keys *vda.Directory
			a    *vda.Attestation
			want error
		}{
			{new(vda.Directory), before, vda.ErrUnknownVerifier},
			{first, after, nil},
			{first, withNewKey, vda.ErrUnknownVerifier},
			{rotated, before, nil},
			{rotated, after, vda.ErrKeyRetired},
			{rotated, withNewKey, nil},
			{revoked, before, vda.ErrKeyRevoked},
			{revoked, withNewKey, nil},
		} {
			_, err := must(vda.ParseDirectory(c.keys.Bytes())).Open(c.a.Bytes())
			assert.ErrorIs(t, err, c.want, "case %d", i)
		}
	})
}

func TestAppendRefusesBadRecords(t *testing.T) {
	keys, unused := listing(t, "vera", "victor"), keyOf(t, "unused")
	for cause, record := range map[string]vda.Record{
		"already listed for vera": {Action: vda.Add, Verifier: "twin", Key: keyOf(t, "vera")},
		"no key to rotate":        {Action: vda.Rotate, Verifier: "nobody", Key: unused},
		"victor has no key":       {Action: vda.Revoke, Verifier: "victor", Key: keyOf(t, "vera")},
		"a verifier's name":       {Action: vda.Add, Verifier: "vеra", Key: unused}, // With a Cyrillic letter.
		"need add":                {Action: "delete", Verifier: "vera", Key: unused},
		"weak":                    {Action: vda.Add, Verifier: "new", Key: keychain.PublicKey{1}},
	} {
		_, err := keys.Append(record)
		require.ErrorIs(t, err, vda.ErrBadDirectory)
		assert.ErrorContains(t, err, cause)
	}
}

func TestParseDirectoryRefusesEdits(t *testing.T) {
	for cause, edit := range map[string][2]string{
		"directoryId is not":     {`"vera"`, `"mallory"`},
		"pillar-vda-directory/2": {`directory/1"`, `directory/2","new":1`},
		`"expires"`:              {`"action"`, `"expires":"never","action"`},
		"at is not a time":       {`"at": "`, `"at": "on `},
	} {
		_, err := vda.ParseDirectory(bytes.Replace(fixture(t, "directory"), []byte(edit[0]), []byte(edit[1]), 1))
		require.ErrorIs(t, err, vda.ErrBadDirectory)
		assert.ErrorContains(t, err, cause)
	}
}

func TestDirectoryExtendsJustItsPrefixes(t *testing.T) {
	var pool []vda.Record
	for i := range 4 {
		pool = append(pool, listing(t, fmt.Sprint("v", i)).Records()...)
	}
	histories := rapid.SliceOfNDistinct(rapid.SampledFrom(pool), 0, 3, rapid.ID)
	rapid.Check(t, func(t *rapid.T) {
		mine, theirs := histories.Draw(t, "mine"), histories.Draw(t, "theirs")
		a, b := must(new(vda.Directory).Append(mine...)), must(new(vda.Directory).Append(theirs...))
		require.Equal(t, slices.Equal(mine, theirs), a.ID() == b.ID())
		require.Equal(t, len(theirs) <= len(mine) && slices.Equal(mine[:len(theirs)], theirs), a.Extends(b.ID()))
		require.True(t, a.Extends(new(vda.Directory).ID()))
	})
}

func FuzzParseDirectory(f *testing.F) {
	f.Add(fixture(f, "directory"))
	f.Add(new(vda.Directory).Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		keys, err := vda.ParseDirectory(data)
		if err != nil {
			require.ErrorIs(t, err, vda.ErrBadDirectory)
			return
		}
		require.Equal(t, keys.ID(), must(vda.ParseDirectory(keys.Bytes())).ID())
		require.True(t, keys.Extends(keys.ID()))
	})
}
