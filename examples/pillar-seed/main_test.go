package main

import (
	"encoding/json/v2"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/directory"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/httpx"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/tier"
)

func TestMain(m *testing.M) { testkit.Main(m, main) }

// command runs pillar-seed with dir as its home and the place of its database.
func command(dir string, args ...string) *exec.Cmd {
	return testkit.Self(dir, append([]string{"--port", "0", "--home", dir}, args...)...)
}

func eventually(t *testing.T, condition func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, condition, time.Minute, 20*time.Millisecond)
}

func issue(t *testing.T, issuer string, holder keychain.UUAID, rung tier.Rung, lifetime time.Duration) *tier.Grant {
	grant, err := tier.Issue(testkit.Identity(t, issuer), tier.Draft{Holder: holder, Tier: tier.Org, SeedRung: rung, Expires: time.Now().Add(lifetime)})
	require.NoError(t, err)
	return grant
}

func TestASeedAnnouncesItselfAndShowsItsStatus(t *testing.T) {
	server, err := directory.NewServer(directory.ServerConfig{Path: ":memory:", Identity: testkit.Identity(t, "issuer"), AllowPrivate: true})
	require.NoError(t, err)
	defer server.Close()
	go func() { _ = server.Run(t.Context()) }()
	host, home := httptest.NewServer(server), t.TempDir()
	defer host.Close()

	seed := testkit.StartServer(t, command(home, "--announce", host.URL, "--operator", "alice", "--region", "eu"))
	eventually(t, func(t *assert.CollectT) { assert.EqualValues(t, 1, server.Stats().ProbesPassed) })

	output, err := command(home, "--status", "--announce", host.URL).CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Contains(t, string(output), "rung    probation\nprobes  1 of 1 passed: 100.0% uptime\n"+
		"next    steady needs 24 more hours, 19 more probes, 9 more round trips\n")
	output, err = command(home, "--status", "--json", "--announce", host.URL).Output()
	require.NoError(t, err)
	var status directory.Status
	require.NoError(t, json.Unmarshal(output, &status))
	assert.Equal(t, []string{seed.URL, "alice", "eu"}, []string{status.URL, status.Operator, status.Region})

	allowed := filepath.Join(t.TempDir(), "allowed")
	require.NoError(t, os.WriteFile(allowed, []byte(status.UUAID), 0o600))
	for want, cmd := range map[string]*exec.Cmd{
		"fail every probe":       command(t.TempDir(), "--announce", host.URL, "--allow", allowed),
		"its own --home":         command(home, "--announce", host.URL, "--db", "second.db"),
		"needs --announce":       command(home, "--status"),
		"no-identity: ":          command(t.TempDir(), "--status", "--announce", host.URL),
		"bad-enrolment:url: ":    command(t.TempDir(), "--public-url", "seed.test"),
		"bad-enrolment:region: ": command(t.TempDir(), "--region", strings.Repeat("x", 65)),
	} {
		output, err := cmd.CombinedOutput()
		assert.Error(t, err)
		assert.Contains(t, string(output), want)
	}
	assert.NoError(t, seed.Stop())
}

func TestASeedInstallsItsGrantAndHonoursItsIssuer(t *testing.T) {
	home := mailbox.Home(t.TempDir())
	setup, err := home.SetUp(t.Context(), mailbox.SetupConfig{})
	require.NoError(t, err)
	id := setup.Identity
	earned := issue(t, "issuer", id.UUAID(), tier.Durable, time.Hour)
	// A real directory would take a week to say this.
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/grant") {
			_, _ = w.Write(earned.Bytes())
			return
		}
		httpx.Reply(w, http.StatusOK, directory.Status{Rung: tier.Durable})
	}))
	defer host.Close()

	seed := testkit.StartServer(t, command(string(home), "--announce", host.URL, "--tier-issuers", earned.Issuer().String()))
	var installed *tier.Grant
	eventually(t, func(t *assert.CollectT) {
		installed, _ = home.Grant()
		assert.NotNil(t, installed)
	})

	client, err := carrier.NewClient(carrier.ClientConfig{Identity: id, Carriers: []string{seed.URL}, Grant: installed, SendTimeout: time.Minute})
	require.NoError(t, err)
	defer client.Close()
	overCommunityLimit, err := envelope.Seal(id, envelope.Draft{To: id.Peer(), Payload: []byte(`"` + strings.Repeat("x", 512<<10) + `"`)})
	require.NoError(t, err)
	_, err = client.Deliver(t.Context(), overCommunityLimit)
	assert.NoError(t, err)
}

func TestAnEarnedGrantReplacesNoCurrentOneFromElsewhere(t *testing.T) {
	home := mailbox.Home(t.TempDir())
	setup, err := home.SetUp(t.Context(), mailbox.SetupConfig{})
	require.NoError(t, err)
	id := setup.Identity
	earned := issue(t, "directory", id.UUAID(), tier.Durable, 2*time.Hour)

	for name, test := range map[string]struct {
		installed *tier.Grant
		replaced  bool
	}{
		"its forerunner":      {issue(t, "directory", id.UUAID(), tier.Steady, time.Hour), true},
		"an expired one":      {issue(t, "foundation", id.UUAID(), "", -time.Hour), true},
		"one issued by hand":  {issue(t, "directory", id.UUAID(), "", time.Hour), false},
		"another directory's": {issue(t, "foundation", id.UUAID(), tier.Anchor, time.Hour), false},
	} {
		require.NoError(t, os.WriteFile(filepath.Join(string(home), "tier-grant.json"), test.installed.Bytes(), 0o600))
		require.NoError(t, keepGrant(home, earned, slog.New(slog.DiscardHandler)))
		installed, err := home.Grant()
		require.NoError(t, err)
		assert.Equal(t, test.replaced, installed.Fingerprint() == earned.Fingerprint(), name)
	}
	aside, err := tier.Load(filepath.Join(string(home), "seed-grant.json"))
	require.NoError(t, err)
	assert.Equal(t, earned.Fingerprint(), aside.Fingerprint())
}

func TestStatusSaysWhyASeedIsUnlistedInPlainText(t *testing.T) {
	var output strings.Builder
	writeStatus(&output, &directory.Status{ConsecutiveFailures: 3, LastFailure: "seed-unreachable\x1b[2J"})
	assert.Contains(t, output.String(), "failing 3 in a row, the last with seed-unreachable [2J\nlisted  no")
}
