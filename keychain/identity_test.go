package keychain_test

import (
	"bytes"
	"crypto/ecdh"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/edkey"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/internal/vectors"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

type identityVector struct {
	vectors.Case
	Seed          vectors.Hex    `json:"seed"`
	Namespace     string         `json:"namespace"`
	Type          string         `json:"objectType"`
	PublicKey     string         `json:"publicKey"`
	UUAID         keychain.UUAID `json:"uuaid"`
	X25519Public  vectors.Hex    `json:"x25519PublicKey"`
	X25519Secret  vectors.Hex    `json:"x25519Secret"`
	Message       string         `json:"message"`
	Signature     vectors.Hex    `json:"signature"`
	Strict        bool           `json:"strict"`
	Verifies      bool           `json:"verifies"`
	Derives       bool           `json:"keyDerivesUuaid"`
	SelfCertified bool           `json:"selfCertifiedAgent"`
	Owns          bool           `json:"delegationBinding"`
}

func TestIdentityVectors(t *testing.T) {
	cases, _ := vectors.Load[identityVector](t, "identities.json")
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			var key keychain.PublicKey
			readable := key.UnmarshalText([]byte(c.PublicKey)) == nil
			switch c.Op {
			case "derive":
				c.checkDerive(t)
			case "strictKey":
				require.Equal(t, c.Strict, readable && key.Strict())
			case "verify":
				require.Equal(t, c.Verifies, readable && key.Verify([]byte(c.Message), c.Signature))
			case "binding":
				require.Equal(t, c.Owns, readable && key.Owns(c.UUAID))
				require.Equal(t, c.SelfCertified, readable && key.SelfCertifies(c.UUAID))
			default:
				t.Fatalf("unknown op %q", c.Op)
			}
		})
	}
}

func (c identityVector) checkDerive(t *testing.T) {
	id, err := keychain.FromSeed(c.Seed)
	require.NoError(t, err)
	id, err = id.As(c.Namespace, c.Type)
	require.NoError(t, err)
	require.Equal(t, c.UUAID, id.UUAID())
	require.Equal(t, c.PublicKey, id.PublicKey().String())
	require.EqualValues(t, c.Signature, id.Sign([]byte(c.Message)))
	require.Equal(t, c.Derives && c.Type == "agent", id.PublicKey().SelfCertifies(c.UUAID))
	require.Equal(t, [32]byte(c.X25519Public), edkey.Strict(id.PublicKey()).Montgomery())

	secret, err := ecdh.X25519().NewPrivateKey(c.X25519Secret)
	require.NoError(t, err)
	basePoint := [32]byte{9}
	product, err := id.SharedSecret(basePoint)
	require.NoError(t, err)
	require.Equal(t, secret.PublicKey().Bytes(), product)
}

func TestIdentityNeverShowsItsSecret(t *testing.T) {
	id := testkit.Identity(t, "alice")
	_, err := id.SharedSecret([32]byte{9}) // So that both secrets exist.
	require.NoError(t, err)
	type exported struct{ ID keychain.Identity }
	type hidden struct { // fmt cannot call methods here, and prints the fields.
		value   keychain.Identity
		pointer *keychain.Identity
	}
	var out bytes.Buffer
	var secrets []string
	for _, value := range []any{id, *id, exported{*id}, hidden{*id, id}, []*keychain.Identity{id}} {
		for verb := range strings.FieldsSeq("%v %+v %#v %s %q %x %X %d %o %b %c %U %p %e %t") {
			fmt.Fprintf(&out, verb, value)
			list := fmt.Sprintf(verb, id.Seed()[:8])
			secrets = append(secrets, strings.Trim(strings.TrimPrefix(list, "[]byte"), `[]{}"`))
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "id", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "id", value)
		require.NoError(t, json.NewEncoder(&out).Encode(value))
	}
	for _, secret := range append(secrets, base64.StdEncoding.EncodeToString(id.Seed()[:9])) {
		require.NotContains(t, out.String(), secret)
	}

	require.Equal(t, id.UUAID().String(), fmt.Sprint(*id))
	data, err := json.Marshal(*id)
	require.NoError(t, err)
	require.JSONEq(t, fmt.Sprintf(`{"uuaid":%q,"publicKey":%q}`, id.UUAID(), id.PublicKey()), string(data))
}

func TestParsePeer(t *testing.T) {
	alice, weak := testkit.Identity(t, "alice").Peer(), keychain.PublicKey{1}
	name, key := alice.UUAID.String(), alice.PublicKey.String()
	typed := " uuaid:foundation:agent:" + strings.ToUpper(alice.UUAID.LocalID()) + "\r\n"
	peer, err := keychain.ParsePeer(typed, "\t"+strings.ToUpper(key)+"\n")
	require.NoError(t, err)
	require.Equal(t, alice, peer)

	for _, c := range []struct{ name, key, code string }{
		{alice.UUAID.LocalID(), key, "bad-uuaid"},
		{name + ":x", key, "bad-uuaid"},
		{strings.Replace(name, "agent", "a\x1bgent", 1), key, "bad-uuaid"},
		{name, key[1:], "bad-publicKey"},
		{name, "g" + key[1:], "bad-publicKey"},
		{weak.UUAID().String(), weak.String(), "weak-publicKey"},
		{weak.UUAID().String(), key, "key-uuaid-mismatch"},
	} {
		_, err := keychain.ParsePeer(c.name, c.key)
		require.Equal(t, c.code, refusal.Code(err), c)
	}
}

func TestBadSeedAndName(t *testing.T) {
	_, err := keychain.FromSeed(make([]byte, 64))
	require.ErrorContains(t, err, "32 raw bytes, got 64")
	_, err = testkit.Identity(t, "alice").As("a:b", "agent")
	require.ErrorIs(t, err, refusal.ErrBadUUAID)
}

func FuzzParsePeer(f *testing.F) {
	alice := testkit.Identity(f, "alice")
	f.Add(alice.UUAID().String(), alice.PublicKey().String())
	shape := regexp.MustCompile(`^uuaid(:[^:\s\x00-\x1f]+){2}:[0-9a-f-]{36}$`)
	f.Fuzz(func(t *testing.T, name, key string) {
		peer, err := keychain.ParsePeer(name, key)
		if err != nil {
			require.NotEmpty(t, refusal.Code(err))
			return
		}
		require.Regexp(t, shape, peer.String())
		require.Equal(t, peer.PublicKey.LocalID(), peer.UUAID.LocalID())
	})
}
