package delegation

import (
	"bytes"
	"encoding/json/jsontext"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/internal/vectors"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

type vector struct {
	vectors.Case
	Document      string          `json:"document"`
	PrincipalSeed vectors.Hex     `json:"principalSeed"`
	Covers        map[string]bool `json:"covers"`
}

// The cases about envelopes run in package envelope.
func TestVectors(t *testing.T) {
	cases, now := vectors.Load[vector](t, "delegations.json")
	for _, c := range cases {
		if c.Op != "document" {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			d, err := Open([]byte(c.Document), now)
			if !c.JudgeDocument(t, refusal.Code(err), c.Document, vectors.DelegationBlame) {
				return
			}
			for kind, want := range c.Covers {
				require.Equal(t, want, d.Covers(kind), kind)
			}
			if c.PrincipalSeed == nil {
				return
			}
			principal, err := keychain.FromSeed(c.PrincipalSeed)
			require.NoError(t, err)
			principal, err = principal.As(d.Principal().UUAID.Namespace(), d.Principal().UUAID.Type())
			require.NoError(t, err)
			again, err := issue(principal, Draft{d.Delegate(), d.Kinds(), d.NotBefore(), d.NotAfter()}, d.ID())
			require.NoError(t, err)
			require.Equal(t, c.Document, string(again.Bytes()))
		})
	}
}

func issued(tb testing.TB) *Delegation {
	d, err := Issue(testkit.Identity(tb, "alice"), Draft{Delegate: testkit.Identity(tb, "device").Peer()})
	require.NoError(tb, err)
	return d
}

func TestDefaultsAndInclusiveWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, now := issued(t), time.Now()
		require.Regexp(t, `^del-[0-9a-z]+-[0-9a-f]{12}$`, d.ID())
		require.Equal(t, []string{KindAny}, d.Kinds())
		for offset, want := range map[time.Duration]error{
			-backdating - 1:                        ErrNotYetValid,
			-backdating:                            nil,
			DefaultLifetime + time.Millisecond - 1: nil,
			DefaultLifetime + time.Millisecond:     ErrExpired,
		} {
			_, err := Open(d.Bytes(), now.Add(offset))
			require.ErrorIs(t, err, want, offset)
		}
	})
}

func TestIssueRefusals(t *testing.T) {
	alice, device, now := testkit.Identity(t, "alice"), testkit.Identity(t, "device").Peer(), time.Now()
	for code, draft := range map[string]Draft{
		"bad-uuaid":    {},
		"bad-kinds":    {Delegate: device, Kinds: []string{""}},
		"bad-json":     {Delegate: device, Kinds: []string{"\xff"}},
		"empty-window": {Delegate: device, NotBefore: now, NotAfter: now},
		"bad-time":     {Delegate: device, NotAfter: now.AddDate(9000, 0, 0)},
	} {
		_, err := Issue(alice, draft)
		require.Equal(t, code, refusal.Code(err))
	}
}

func TestLoadTakesAReformattedFile(t *testing.T) {
	d, path := issued(t), filepath.Join(t.TempDir(), "delegation.json")
	text := jsontext.Value(d.Bytes())
	require.NoError(t, text.Indent())
	require.NoError(t, os.WriteFile(path, append([]byte("\ufeff"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...), 0o600))
	loaded, err := Load(path)
	require.NoError(t, err)
	require.Equal(t, d.ID(), loaded.ID())

	require.NoError(t, os.WriteFile(path, bytes.Replace(text, []byte("*"), []byte("inbox"), 1), 0o600))
	_, err = Load(path)
	require.ErrorIs(t, err, refusal.ErrBadSignature)
	require.ErrorContains(t, err, path)
}

func FuzzParse(f *testing.F) {
	cases, _ := vectors.Load[vector](f, "delegations.json")
	for _, c := range cases {
		f.Add([]byte(c.Document))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := Parse(data)
		if err != nil {
			require.NotEmpty(t, refusal.Code(err))
			return
		}
		doc, err := signed.Parse(d.Bytes())
		require.NoError(t, err)
		signer, err := doc.VerifyBlock(signatureMember)
		require.NoError(t, err)
		require.True(t, signer.Owns(d.Principal().UUAID))
	})
}
