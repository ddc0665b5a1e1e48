package tier

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/internal/vectors"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

type grantVector struct {
	vectors.Case
	Grant       string      `json:"grant"`
	Trusted     []string    `json:"trustedIssuers"`
	Fingerprint string      `json:"fingerprint"`
	Header      string      `json:"header"`
	IssuerSeed  vectors.Hex `json:"issuerSeed"`
	Request     struct {
		Holder   keychain.UUAID `json:"uuaid"`
		Tier     Tier           `json:"tier"`
		Expires  time.Time      `json:"expires"`
		Rate     int            `json:"envelopesPerMin"`
		Size     int            `json:"maxBodyBytes"`
		Priority bool           `json:"priority"`
		SeedRung Rung           `json:"seedTier"`
		SeedURL  string         `json:"seedUrl"`
	} `json:"request"`
}

func TestGrantVectors(t *testing.T) {
	blame := vectors.Blame{
		"unknown-tier":     vectors.Strings("tier"),
		"untrusted-issuer": vectors.Strings("issuer"),
		"expired":          vectors.Strings("expires"),
		"over-ceiling":     {{Path: "envelopesPerMin", Kind: '0'}, {Path: "maxBodyBytes", Kind: '0'}},
		"bad-signature":    vectors.Strings("sig"),
	}
	cases, now := vectors.Load[grantVector](t, "grants.json")
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			var trusted []keychain.PublicKey
			for _, text := range c.Trusted {
				// Upstream compares text, so another spelling trusts no one.
				var key keychain.PublicKey
				if key.UnmarshalText([]byte(text)) == nil && key.String() == text {
					trusted = append(trusted, key)
				}
			}
			if doc, err := signed.Parse([]byte(c.Grant)); err == nil && doc.IsObject() {
				require.Equal(t, c.Fingerprint, fingerprint(doc))
			}
			grant, err := Open([]byte(c.Grant), trusted, now)
			if c.JudgeDocument(t, refusal.Code(err), c.Grant, blame) {
				require.Equal(t, c.Fingerprint, grant.Fingerprint())
			}
			if c.IssuerSeed != nil {
				c.checkIssue(t)
			}
		})
	}
}

func (c grantVector) checkIssue(t *testing.T) {
	issuer, err := keychain.FromSeed(c.IssuerSeed)
	require.NoError(t, err)
	r := c.Request
	grant, err := Issue(issuer, Draft{r.Holder, r.Tier, r.Expires, Budget{r.Rate, r.Size}, r.Priority, r.SeedRung, r.SeedURL})
	require.NoError(t, err)
	require.Equal(t, c.Grant, string(grant.Bytes()))
	require.Equal(t, c.Header, grant.Header())
	require.Equal(t,
		[]any{r.Holder, r.Tier, r.Expires, r.Priority, r.SeedRung, r.SeedURL, issuer.PublicKey()},
		[]any{grant.Holder(), grant.Tier(), grant.Expires(), grant.Priority(), grant.SeedRung(), grant.SeedURL(), grant.Issuer()})
}

func TestLadderVectors(t *testing.T) {
	type tally struct {
		Total  int `json:"total"`
		Passed int `json:"passed"`
	}
	cases, now := vectors.Load[struct {
		vectors.Case
		Record struct {
			EnrolledAt string `json:"enrolledAt"`
			Probes     tally  `json:"probes"`
			RoundTrips tally  `json:"roundTrips"`
			Failures   int    `json:"consecutiveFailures"`
		} `json:"record"`
		Rung    Rung    `json:"tier"`
		Next    Rung    `json:"next"`
		Demoted bool    `json:"demoted"`
		AgeMs   int64   `json:"ageMs"`
		Uptime  float64 `json:"uptime"`
	}](t, "seed-ladder.json")
	for _, c := range cases {
		enrolledAt, _ := wiretime.Parse(c.Record.EnrolledAt)
		record := SeedRecord{enrolledAt, c.Record.Probes.Total, c.Record.Probes.Passed, c.Record.RoundTrips.Passed, c.Record.Failures}
		want := Standing{c.Rung, c.Next, c.Demoted, time.Duration(c.AgeMs) * time.Millisecond, c.Uptime}
		require.Equal(t, want, record.Standing(now), c.Name)
	}
}

func TestUnknownNames(t *testing.T) {
	require.Equal(t, Probation.Step(), Rung("legendary").Step())
	require.Equal(t, Community.Budget(), Tier("doric").Budget())
	typed, err := ParseTier(" doric\n")
	require.NoError(t, err)
	require.Equal(t, Doric, typed)
	_, err = ParseTier("gold")
	require.Equal(t, "unknown-tier", refusal.Code(err))
}

func TestIssueRefusals(t *testing.T) {
	alice, now := testkit.Identity(t, "alice"), time.Now()
	for message, draft := range map[string]Draft{
		"needs an expiry": {Holder: alice.UUAID(), Tier: Org},
		"unknown-tier":    {Holder: alice.UUAID(), Expires: now},
		"bad-uuaid":       {Tier: Org, Expires: now},
		"over-ceiling":    {Holder: alice.UUAID(), Tier: Org, Expires: now, Budget: Budget{EnvelopesPerMin: -1}},
	} {
		_, err := Issue(alice, draft)
		require.ErrorContains(t, err, message)
	}
}

func TestEditedGrants(t *testing.T) {
	alice, path := testkit.Identity(t, "alice"), filepath.Join(t.TempDir(), "grant.json")
	grant, err := Issue(alice, Draft{Holder: alice.UUAID(), Tier: Org, Expires: time.Unix(1, 0)})
	require.NoError(t, err)
	for _, c := range []struct{ old, replacement, code string }{
		{`{`, "\ufeff{\r\n", ""},
		{`:600,`, `:6e2,`, ""},
		{`:600,`, `:601,`, "bad-signature"},
		{`:600,`, `:-1,`, "bad-signature"},
		{`:600,`, `:6000.5,`, "over-ceiling"},
		{`:600,`, `:1e999,`, "over-ceiling"},
		{`:600,`, `:0.5,"priority":false,`, "bad-priority"},
	} {
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(grant.Bytes()), c.old, c.replacement, 1)), 0o600))
		_, err := Load(path)
		require.Equal(t, c.code, refusal.Code(err), c.replacement)
	}
}

func FuzzParse(f *testing.F) {
	cases, _ := vectors.Load[grantVector](f, "grants.json")
	for _, c := range cases {
		f.Add([]byte(c.Grant))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		grant, err := Parse(data)
		if err != nil {
			require.NotEmpty(t, refusal.Code(err))
			return
		}
		budget := grant.Budget()
		require.True(t, 0 <= budget.EnvelopesPerMin && budget.EnvelopesPerMin <= MaxEnvelopesPerMin)
		require.True(t, 0 <= budget.MaxBodyBytes && budget.MaxBodyBytes <= MaxBodyBytes)
		require.True(t, grant.Holder().Valid() && grant.Issuer().Strict())
	})
}
