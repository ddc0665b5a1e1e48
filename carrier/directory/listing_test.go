package directory_test

import (
	"encoding/json/v2"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/pillar-go/pillar/carrier/directory"
	"github.com/pillar-go/pillar/internal/printable"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
	"github.com/pillar-go/pillar/tier"
)

func entry(uuaid keychain.UUAID, key keychain.PublicKey) string {
	return fmt.Sprintf(`"uuaid": %q, "publicKey": %q`, uuaid, key)
}

func TestParseSkipsAndReportsWhatItCannotUse(t *testing.T) {
	alice, bob := testkit.Identity(t, "alice"), testkit.Identity(t, "bob")
	own, stolen := entry(alice.UUAID(), alice.PublicKey()), entry(bob.UUAID(), alice.PublicKey())

	listing, err := directory.Parse([]byte(`{"protocol": 1, "carrier": {}, "issuer": "zz", "later": true,
		"agents": [{` + stolen + `}, {` + own + `, "name": "alice"}, null, {` + own + `}],
		"seeds": [{"url": "https://a.test", "tier": "mythic", "operator": "x\u001b[2Jy"}, "https://b.test",
			{"url": "https://c.test", ` + stolen + `}, {"url": "ftp://d.test"}, {"url": "https://e.test", "uptime": 99},
			{"url": "https://A.test/"}, {"url": 7}, {"url": "https://f.test", "tier": "anchor", ` + own + `}]}`))
	require.NoError(t, err)

	assert.Equal(t, []keychain.Peer{alice.Peer()}, listing.Agents)
	assert.Equal(t, []directory.Seed{
		{URL: "https://f.test", Rung: tier.Anchor, UUAID: alice.UUAID(), PublicKey: alice.PublicKey()},
		{URL: "https://a.test", Rung: tier.Probation, Operator: "x [2Jy"},
	}, listing.Seeds)
	var reports []string
	for _, skipped := range listing.Skipped {
		where, _, _ := strings.Cut(skipped.Error(), ":")
		reports = append(reports, where+" "+refusal.Code(skipped))
	}
	assert.Equal(t, []string{
		"protocol directory-bad-entry", "carrier directory-bad-entry", "issuer bad-publicKey",
		"agents[0] key-uuaid-mismatch", "agents[2] directory-bad-entry",
		"seeds[1] directory-bad-entry", "seeds[2] key-uuaid-mismatch", "seeds[3] directory-bad-entry",
		"seeds[4] directory-bad-entry", "seeds[5] directory-bad-entry", "seeds[6] directory-bad-entry",
	}, reports)
}

func TestParseRefusesWhatIsNoDirectory(t *testing.T) {
	for _, text := range []string{
		"", "null", "[]", "{}", "<html>", `{"seeds": [`, `{"ok": true}`, `{"seeds": [], "seeds": []}`,
		`{"seeds": ` + strings.Repeat("[", 20000), `{"seeds": []}` + strings.Repeat(" ", 8<<20),
	} {
		_, err := directory.Parse([]byte(text))
		assert.ErrorIs(t, err, directory.ErrMalformed, "%.30s", text)
	}
}

func TestParseBoundsItsReports(t *testing.T) {
	listing, err := directory.Parse([]byte(`{"seeds": [0` + strings.Repeat(",0", 999) + `]}`))
	require.NoError(t, err)
	require.Len(t, listing.Skipped, 101)
	assert.ErrorContains(t, listing.Skipped[100], "900 more")
}

func TestLoadReadsAFileAsPeopleSaveIt(t *testing.T) {
	alice := testkit.Identity(t, "alice")
	text := fmt.Sprintf("{\r\n\"carrier\": \" HTTPS://Hub.test/ \",\r\n\"agents\": [{\"uuaid\": \" %s\", \"publicKey\": %q}],\r\n"+
		"\"seeds\": [{\"url\": \"https://a.test\", \"tier\": \"Steady \", \"region\": null}]}\r\n",
		alice.UUAID(), strings.ToUpper(alice.PublicKey().String()))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)

	path := filepath.Join(t.TempDir(), "directory.json")
	_, err = directory.Load(t.Context(), path, nil)
	require.ErrorIs(t, err, fs.ErrNotExist)
	for _, saved := range []string{text, "\ufeff" + text, utf16} {
		require.NoError(t, os.WriteFile(path, []byte(saved), 0o600))
		listing, err := directory.Load(t.Context(), path, nil)
		require.NoError(t, err)
		assert.Equal(t, &directory.Listing{
			Carrier: "https://hub.test",
			Agents:  []keychain.Peer{alice.Peer()},
			Seeds:   []directory.Seed{{URL: "https://a.test", Rung: tier.Steady}},
		}, listing)
	}
}

func TestLoadFetchesAURL(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/directory.json", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"carrier": "https://hub.test"}`) })
	mux.Handle("/moved.json", http.RedirectHandler("/directory.json", http.StatusFound))
	mux.HandleFunc("/huge.json", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 9<<20)) })
	mux.Handle("/mesh/", http.StripPrefix("/mesh", mux))
	server := httptest.NewServer(mux)
	defer server.Close()

	for _, path := range []string{"", "/", "/mesh", "/mesh/", "/directory.json?fresh=1"} {
		listing, err := directory.Load(t.Context(), server.URL+path, nil)
		require.NoError(t, err)
		assert.Equal(t, "https://hub.test", listing.Carrier)
	}
	for path, cause := range map[string]string{"/moved.json": `redirects to "/directory.json"`, "/none": "HTTP 404", "/huge.json": "over 8388608 bytes"} {
		_, err := directory.Load(t.Context(), server.URL+path, nil)
		assert.ErrorIs(t, err, directory.ErrUnreachable)
		assert.ErrorContains(t, err, cause)
	}
}

func TestCarriersAreTheBestFewSeeds(t *testing.T) {
	rungs := []tier.Rung{tier.Probation, tier.Steady, tier.Durable, tier.Anchor}
	rapid.Check(t, func(t *rapid.T) {
		written := directory.Listing{Carrier: "https://hub.test"}
		for i, rung := range rapid.SliceOfN(rapid.SampledFrom(rungs), 0, 30).Draw(t, "rungs") {
			written.Seeds = append(written.Seeds, directory.Seed{URL: fmt.Sprintf("https://%d.test", i), Rung: rung})
		}
		data, err := json.Marshal(written)
		require.NoError(t, err)
		listing, err := directory.Parse(data)
		require.NoError(t, err)

		carriers := listing.Carriers(0)
		require.Len(t, carriers, 1+min(len(written.Seeds), directory.DefaultMaxSeeds))
		require.Equal(t, []string{written.Carrier}, listing.Carriers(-1))
		taken := listing.Rungs(carriers)
		require.Len(t, taken, len(carriers)-1)
		for _, seed := range written.Seeds {
			if _, ok := taken[seed.URL]; !ok {
				require.LessOrEqual(t, seed.Rung.Rank(), taken[carriers[len(carriers)-1]].Rank())
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	alice := testkit.Identity(f, "alice")
	own := entry(alice.UUAID(), alice.PublicKey())
	f.Add([]byte(`{"carrier": "https://hub.test", "agents": [{` + own + `}], "seeds": [{"url": "https://a.test", "uptime": 1, ` + own + `}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		listing, err := directory.Parse(data)
		if err != nil {
			require.ErrorIs(t, err, directory.ErrMalformed)
			return
		}
		for _, agent := range listing.Agents {
			require.NoError(t, agent.Validate())
		}
		for _, skipped := range listing.Skipped {
			require.Equal(t, printable.Line(skipped.Error()), skipped.Error())
		}
	})
}

func TestADirectoryPublishesNoMoreThanItsReadersTake(t *testing.T) {
	agent := testkit.Identity(t, "agent").Peer()
	_, err := directory.NewServer(directory.ServerConfig{
		Path: ":memory:", Identity: testkit.Identity(t, "issuer"), Agents: slices.Repeat([]keychain.Peer{agent}, 60_000),
	})
	assert.ErrorContains(t, err, "60000 agents take over")
}
