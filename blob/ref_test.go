package blob_test

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/internal/vectors"
	"github.com/pillar-go/pillar/refusal"
)

var somewhere = blob.Location{Broker: "https://broker.test", Object: strings.Repeat("0b", 32)}

func encrypt(tb testing.TB, data []byte) (*blob.Ref, []byte) {
	tb.Helper()
	ref, stored, err := blob.Encrypt(nil, testkit.Identity(tb, "alice"), blob.Draft{To: testkit.Identity(tb, "bob").UUAID()}, somewhere, data)
	require.NoError(tb, err)
	return ref, stored
}

func TestOnlyTheStoredBytesDecrypt(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		data := rapid.SliceOfN(rapid.Byte(), 1, 200).Draw(rt, "data")
		ref, stored := encrypt(t, data)
		got, err := ref.Decrypt(nil, stored)
		require.NoError(rt, err)
		require.Equal(rt, data, got)

		at := rapid.IntRange(0, len(stored)-1).Draw(rt, "at")
		_, err = ref.Decrypt(nil, stored[:at])
		require.ErrorIs(rt, err, blob.ErrIntegrity)
		stored[at] ^= rapid.ByteMin(1).Draw(rt, "flip")
		_, err = ref.Decrypt(nil, stored)
		require.ErrorIs(rt, err, blob.ErrIntegrity)
	})
}

func TestEncryptAndDecryptLeaveTheirInputAlone(t *testing.T) {
	buffer := noise(100)
	ref, stored := encrypt(t, buffer[:10])
	assert.Equal(t, noise(100), buffer)

	before := bytes.Clone(stored)
	_, err := ref.Decrypt(nil, stored)
	require.NoError(t, err)
	assert.Equal(t, before, stored)
}

func TestAReferenceCountsOnlyInItsOwnEnvelope(t *testing.T) {
	alice, bob, carol := testkit.Identity(t, "alice"), testkit.Identity(t, "bob"), testkit.Identity(t, "carol")
	ref, _ := encrypt(t, []byte("data"))
	env, err := ref.Seal(alice, bob.Peer())
	require.NoError(t, err)
	opened, err := blob.Open(bob, env, time.Now())
	require.NoError(t, err)
	assert.Equal(t, ref.Bytes(), opened.Bytes())

	_, err = blob.Open(bob, env, ref.Expiry().Add(time.Millisecond))
	require.ErrorIs(t, err, blob.ErrExpired)
	_, err = ref.Seal(alice, carol.Peer())
	require.ErrorIs(t, err, blob.ErrRefInvalid)

	forwarded, err := envelope.Seal(carol, envelope.Draft{To: bob.Peer(), ID: env.ID(), Kind: blob.Kind, Payload: ref.Bytes()})
	require.NoError(t, err)
	_, err = blob.Open(bob, forwarded, time.Now())
	require.ErrorContains(t, err, "did not send the envelope")

	message, err := envelope.Seal(alice, envelope.Draft{To: bob.Peer(), ID: env.ID(), Payload: ref.Bytes()})
	require.NoError(t, err)
	_, err = blob.Open(bob, message, time.Now())
	require.ErrorIs(t, err, blob.ErrRefInvalid)

	_, err = blob.OpenRef(append(ref.Bytes(), bytes.Repeat([]byte(" "), 4096)...), ref.Address(), time.Now())
	require.ErrorContains(t, err, "more than 4096 bytes")
}

func TestAReferenceDoesNotShowItsKey(t *testing.T) {
	ref, _ := encrypt(t, []byte("data"))
	var said claims
	require.NoError(t, json.Unmarshal(ref.Bytes(), &said))

	var shown strings.Builder
	for _, verb := range []string{"%v", "%+v", "%#v", "%x", "%d"} {
		fmt.Fprintf(&shown, verb+verb, ref, *ref)
	}
	slog.New(slog.NewJSONHandler(&shown, nil)).Info("got", "ref", ref)
	assert.Contains(t, shown.String(), somewhere.Object)
	assert.NotContains(t, shown.String(), fmt.Sprintf("%x", []byte(said.DEK)))
	assert.NotContains(t, shown.String(), strings.Trim(fmt.Sprintf("%d", said.DEK), "[]"))
}

func FuzzOpenRef(f *testing.F) {
	cases, now := vectors.Load[vector](f, "blobs.json")
	for _, v := range cases {
		f.Add([]byte(v.Ref))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var in blob.Address
		_ = json.Unmarshal(data, &in)
		ref, err := blob.OpenRef(data, in, now)
		if err != nil {
			require.Contains(t, []string{"blob-ref-invalid", "blob-expired"}, refusal.Code(err))
			return
		}
		require.Equal(t, in, ref.Address())
		require.True(t, ref.Size() > 0 && ref.Size() <= blob.MaxSize)
		_, err = ref.Decrypt(nil, data)
		require.ErrorIs(t, err, blob.ErrIntegrity)
	})
}
