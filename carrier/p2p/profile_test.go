package p2p

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ipfs/go-datastore"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

var fixtureTime = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func fixture(tb testing.TB) []byte {
	raw, err := os.ReadFile("testdata/profile-1.json")
	require.NoError(tb, err)
	return raw
}

func TestProfileFixture(t *testing.T) {
	alice := testkit.Identity(t, "alice")
	p, err := openProfile(fixture(t), alice.UUAID(), fixtureTime)
	require.NoError(t, err)
	require.Equal(t, Profile{
		Peer: alice.Peer(), Addresses: []string{"/ip4/127.0.0.1/tcp/4001"}, Carriers: []string{"https://hub.example.org"},
		IssuedAt: fixtureTime, ExpiresAt: fixtureTime.Add(24 * time.Hour),
	}, p)
}

func TestProfileRefusals(t *testing.T) {
	alice, other := testkit.Identity(t, "alice"), testkit.Identity(t, "other")
	open := func(signer *keychain.Identity, change func(*profileDocument)) (Profile, error) {
		value, err := signed.Parse(fixture(t))
		require.NoError(t, err)
		var doc profileDocument
		require.NoError(t, value.Decode(&doc))
		change(&doc)
		raw, err := signed.Sign(signer, doc, "sig")
		require.NoError(t, err)
		return openProfile(raw, alice.UUAID(), fixtureTime)
	}
	at := func(d time.Duration) string { return wiretime.Format(fixtureTime.Add(d)) }
	for fault, change := range map[string]func(*profileDocument){
		"version":       func(d *profileDocument) { d.Version = "pillar-p2p-profile/2" },
		"other-uuaid":   func(d *profileDocument) { d.UUAID = other.UUAID() },
		"expired":       func(d *profileDocument) { d.IssuedAt, d.ExpiresAt = at(-time.Hour), at(-time.Millisecond) },
		"not-yet-valid": func(d *profileDocument) { d.IssuedAt = at(6 * time.Minute) },
		"lifetime":      func(d *profileDocument) { d.ExpiresAt = at(25 * time.Hour) },
		"malformed":     func(d *profileDocument) { d.Addresses = slices.Repeat(d.Addresses, maxListed+1) },
		"too-large":     func(d *profileDocument) { d.Carriers[0] += strings.Repeat("/x", maxProfileBytes) },
	} {
		_, err := open(alice, change)
		require.Equal(t, "bad-profile:"+fault, refusal.Code(err))
	}
	_, err := open(other, func(d *profileDocument) { d.PublicKey = other.PublicKey() })
	require.Equal(t, "bad-profile:key-not-owner", refusal.Code(err))
	_, err = open(other, func(*profileDocument) {})
	require.Equal(t, "bad-profile:signature", refusal.Code(err))

	p, err := open(alice, func(d *profileDocument) {
		d.Addresses = append(d.Addresses, "/unix/run/socket", "/ip4/127.0.0.1/udp/1/quic-v1", "/dns/a\x1b[2J/tcp/1")
		d.Carriers = append(d.Carriers, "file:///mail", "https://a\u202e.example.org/\n")
	})
	require.NoError(t, err)
	require.Equal(t, []string{"/ip4/127.0.0.1/tcp/4001"}, p.Addresses)
	for _, url := range p.Carriers {
		require.Regexp(t, `^https://[[:graph:]]+$`, url)
	}
}

func TestAnOlderProfileNeverReplacesANewer(t *testing.T) {
	seed, alice := join(t, nil, listening()), testkit.Identity(t, "alice")
	key := recordKey(alice.UUAID())
	publish := func(through *member, carrier string, age time.Duration) error {
		record, err := signProfile(alice, nil, []string{carrier}, time.Now().Add(-age))
		require.NoError(t, err)
		return through.node.dht.PutValue(soon(t), key, record)
	}
	client := Config{Bootstrap: seed.node.Addresses()}
	require.NoError(t, publish(join(t, nil, client), "https://old.example.org", time.Hour))
	require.NoError(t, publish(join(t, nil, client), "https://new.example.org", time.Minute))
	require.NoError(t, publish(join(t, nil, client), "https://old.example.org", time.Hour)) // The DHT does not pass a refusal on.

	reader := join(t, nil, client)
	p, err := reader.node.Resolve(soon(t), alice.UUAID())
	require.NoError(t, err)
	require.Equal(t, []string{"https://new.example.org"}, p.Carriers)

	// Now the network has only the older one.
	seed.leave(t)
	_ = publish(reader, "https://old.example.org", time.Hour) // It is stored locally, with no one to tell.
	again, err := reader.node.Resolve(soon(t), alice.UUAID())
	require.NoError(t, err)
	require.Equal(t, p, again)

	require.ErrorIs(t, reader.node.dht.PutValue(soon(t), recordKey(seed.Peer().UUAID), fixture(t)), errBadProfile)
}

func TestRecordStoreIsBounded(t *testing.T) {
	store := newRecordStore(2)
	key := func(i int) datastore.Key { return datastore.NewKey(strconv.Itoa(i)) }
	for _, i := range []int{0, 1, 0, 2} {
		require.NoError(t, store.Put(t.Context(), key(i), []byte{1}))
	}
	require.Error(t, store.Put(t.Context(), key(3), make([]byte, maxRecordBytes+1)))
	require.NoError(t, store.Delete(t.Context(), key(2)))
	for i, want := range []bool{true, false, false, false} {
		held, err := store.Has(t.Context(), key(i))
		require.NoError(t, err)
		require.Equal(t, want, held, i)
	}
}

func FuzzOpenProfile(f *testing.F) {
	id := testkit.Identity(f, "alice").UUAID()
	genuine, err := openProfile(fixture(f), id, fixtureTime)
	require.NoError(f, err)
	f.Add(fixture(f))
	f.Add(bytes.Replace(fixture(f), []byte("4001"), []byte("4002"), 1))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if p, err := openProfile(raw, id, fixtureTime); err == nil {
			require.Equal(t, genuine, p)
		} else {
			require.ErrorIs(t, err, errBadProfile)
		}
	})
}
