package envelope

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json/jsontext"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/e2e"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/internal/vectors"
	"github.com/pillar-go/pillar/jcs"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

type vector struct {
	vectors.Case
	Envelope  string            `json:"envelope"`
	Inventory map[string]string `json:"cryptoInventory"`
	Status    int               `json:"code"`
	SHA       string            `json:"envelopeSha"`
	Delegated bool              `json:"delegated"`
	ActingFor keychain.UUAID    `json:"actingFor"`

	RecipientSeed  vectors.Hex    `json:"recipientSeed"`
	RecipientUUAID keychain.UUAID `json:"recipientUuaid"`
	Decrypts       bool           `json:"decrypts"`
	Payload        string         `json:"payload"`
	NonCanonical   string         `json:"payloadNonCanonical"`
	PayloadSHA     string         `json:"payloadSha256"`
	Repeat         struct {
		Prefix string `json:"prefix"`
		Unit   string `json:"unit"`
		Count  int    `json:"count"`
		Suffix string `json:"suffix"`
	} `json:"payloadRepeat"`

	SenderSeed      vectors.Hex `json:"senderSeed"`
	DelegateSeed    vectors.Hex `json:"delegateSeed"`
	EphemeralSecret vectors.Hex `json:"ephemeralSecret"`
}

func blame() vectors.Blame {
	const block = signatureMember + "."
	blame := vectors.Blame{
		"bad-version":               vectors.Strings("version"),
		"missing-or-bad-alg":        vectors.Strings(block + "alg"),
		"alg-not-active":            vectors.Strings(block + "alg"),
		"keyId-sender-mismatch":     vectors.Strings(block+"keyId", "sender"),
		"bad-publicKey":             vectors.Strings(block + "publicKey"),
		"bad-signature-encoding":    vectors.Strings(block + "signature"),
		"missing-enc":               {{Path: "enc", Kind: jsontext.KindBeginObject}},
		"enc-alg-not-supported":     vectors.Strings("enc.alg"),
		"bad-epk":                   vectors.Strings("enc.epk"),
		"bad-iv":                    vectors.Strings("enc.iv"),
		"bad-ct":                    vectors.Strings("enc.ct"),
		"publicKey-sender-mismatch": vectors.Strings("sender"),

		"delegation-invalid:sender-not-principal":     vectors.Strings("sender"),
		"delegation-invalid:signer-not-delegate":      vectors.Strings(block + "keyId"),
		"delegation-invalid:kind-reserved-capability": vectors.Strings("kind"),
		"delegation-invalid:kind-not-covered":         vectors.Strings("kind"),
	}
	for code, members := range vectors.DelegationBlame {
		code = "delegation-invalid:" + code
		for _, member := range members {
			blame[code] = append(blame[code], vectors.Member{Path: "delegation." + member.Path, Kind: member.Kind})
		}
	}
	return blame
}

func TestVectors(t *testing.T) {
	for _, file := range []string{"envelopes", "delegations"} {
		cases, now := vectors.Load[vector](t, file+".json")
		for _, c := range cases {
			if c.Op != "document" {
				t.Run(file+"/"+c.Name, func(t *testing.T) { c.run(t, now) })
			}
		}
	}
}

func (c vector) run(t *testing.T, now time.Time) {
	var policy Policy
	// In upstream's inventory an unlisted signature is off, an unlisted cipher on.
	if c.Inventory != nil && c.Inventory[signed.Algorithm] != "active" {
		policy.Inactive = append(policy.Inactive, signed.Algorithm)
	}
	if status, listed := c.Inventory[e2e.Algorithm]; listed && status != "active" {
		policy.Inactive = append(policy.Inactive, e2e.Algorithm)
	}
	env, err := policy.Open([]byte(c.Envelope), now)
	require.Equal(t, err != nil, refusal.Code(err) != "", "every error is a refusal")
	if c.Oddity && c.Named("id-*", "kind-*") {
		require.Error(t, err)
	}
	if !c.JudgeDocument(t, refusal.Code(err), c.Envelope, blame()) {
		var refused *refusal.Error
		require.ErrorAs(t, err, &refused)
		if c.Status != 0 && refused.Code == c.Reason {
			require.Equal(t, c.Status, refused.Status)
		}
		return
	}
	if c.SHA != "" {
		require.Equal(t, c.SHA, env.SHA())
	}
	require.Equal(t, c.Delegated, env.Delegation() != nil)
	if c.Delegated {
		require.Equal(t, c.ActingFor, env.Sender())
	}
	if c.RecipientSeed != nil {
		c.checkDecrypt(t, env)
	}
	if c.EphemeralSecret != nil {
		c.checkSeal(t, env)
	}
}

func (c vector) payload() string {
	return c.Payload + c.Repeat.Prefix + strings.Repeat(c.Repeat.Unit, c.Repeat.Count) + c.Repeat.Suffix
}

func (c vector) checkDecrypt(t *testing.T, env *Envelope) {
	payload, err := env.Decrypt(identity(t, c.RecipientSeed, c.RecipientUUAID))
	switch {
	case !c.Decrypts:
		require.NotEmpty(t, refusal.Code(err))
		return
	case err != nil && !c.MustAccept():
		return
	}
	require.NoError(t, err)
	if c.NonCanonical != "" {
		require.JSONEq(t, c.NonCanonical, string(payload))
		return
	}
	canonical, err := jcs.Transform(payload)
	if err != nil && c.Oddity {
		// Upstream turns invalid UTF-8 into U+FFFD, where Decrypt hands on the bytes.
		require.JSONEq(t, strings.ReplaceAll(c.payload(), "\ufffd", ""), strings.ToValidUTF8(string(payload), ""))
		return
	}
	require.NoError(t, err)
	require.Equal(t, c.payload(), string(canonical))
	if sum := sha256.Sum256(canonical); c.PayloadSHA != "" {
		require.Equal(t, c.PayloadSHA, hex.EncodeToString(sum[:]))
	}
}

func (c vector) checkSeal(t *testing.T, env *Envelope) {
	seed := c.SenderSeed
	if c.Delegated {
		seed = c.DelegateSeed
	}
	from := identity(t, seed, keychain.UUAID(env.doc.Get(signatureMember).Get("keyId").Text()))
	testkit.FixRandom(t, c.EphemeralSecret, env.iv[:])
	sealed, err := seal(from, Draft{
		To:         identity(t, c.RecipientSeed, env.Recipient()).Peer(),
		Kind:       env.Kind(),
		Payload:    []byte(c.payload()),
		ID:         env.ID(),
		CreatedAt:  env.CreatedAt(),
		Delegation: env.Delegation(),
	}, env.doc.Get("createdAt").Text())
	require.NoError(t, err)

	want, err := jcs.Transform([]byte(c.Envelope))
	require.NoError(t, err)
	require.Equal(t, string(want), string(sealed.Bytes()))
	require.Equal(t, c.SHA, sealed.SHA())
}

func identity(t *testing.T, seed []byte, name keychain.UUAID) *keychain.Identity {
	id, err := keychain.FromSeed(seed)
	require.NoError(t, err)
	if name != "" {
		id, err = id.As(name.Namespace(), name.Type())
		require.NoError(t, err)
	}
	return id
}
