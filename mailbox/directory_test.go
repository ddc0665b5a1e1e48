package mailbox_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier/carriertest"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

func TestRefreshGoesByWhatAnEarlierReleaseListed(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	home, offline := mailbox.Home(dir), mailbox.HomeConfig{HTTPClient: carriertest.NewNetwork(t).HTTPClient()}
	_, err := home.SetUp(t.Context(), mailbox.SetupConfig{Directory: write("listing.json", `{"carrier": "https://old.test"}`)})
	require.NoError(t, err)
	fixture, err := os.ReadFile("testdata/listed.json")
	require.NoError(t, err)
	write("listed.json", string(fixture))

	// A listing that has lost all its carriers must not cut the home off.
	write("listing.json", `{"seeds": []}`)
	changes, err := home.Refresh(t.Context(), offline)
	require.NoError(t, err)
	require.Empty(t, changes.RemovedCarriers)
	require.Equal(t, []keychain.UUAID{"uuaid:foundation:agent:93a2d370-d172-f197-162a-5a2d39e6426b"}, changes.RemovedAgents)

	// The old carrier does not answer, and goes all the same.
	write("listing.json", `{"seeds": [{"url": "https://best.test"}, {"url": "https://next.test"}]}`)
	_, err = home.Refresh(t.Context(), offline)
	require.NoError(t, err)
	settings, err := home.Settings()
	require.NoError(t, err)
	require.Len(t, settings.Carriers, 1)
	require.Equal(t, "https://best.test", settings.Carriers[0].URL)

	write("listed.json", `{"version": 2, "more": true}`)
	_, err = home.Refresh(t.Context(), offline)
	require.ErrorContains(t, err, "version 2 is newer")
}

func TestSetUpOfAHomeWithAMistakeWritesNothing(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "fleet.json"), []byte("{"), 0o600))
	_, err := mailbox.Home(dir).SetUp(t.Context(), mailbox.SetupConfig{Carriers: []string{"https://a.test"}})
	require.ErrorIs(t, err, mailbox.ErrBadFile)
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, files, 1)
}
