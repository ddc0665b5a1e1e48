package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/envelope"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

// TestMain lets the test binary stand in for the command.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_MAIN") != "" {
		main()
	}
	os.Exit(m.Run())
}

func command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], append([]string{"--port", "0"}, args...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "RUN_MAIN=1")
	return cmd
}

func connect(t *testing.T, server *testkit.Server, id *keychain.Identity) *carrier.Client {
	t.Helper()
	client, err := carrier.NewClient(carrier.ClientConfig{Identity: id, Carriers: []string{server.URL}})
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func sendToSelf(ctx context.Context, client *carrier.Client, id *keychain.Identity) (string, error) {
	env, err := envelope.Seal(id, envelope.Draft{To: id.Peer()})
	if err == nil {
		_, err = client.Deliver(ctx, env)
	}
	return env.ID(), err
}

func TestKillsUnderLoadLoseNothingAccepted(t *testing.T) {
	kills := 20
	if testing.Short() {
		kills = 3
	}
	dir, alice := t.TempDir(), testkit.Identity(t, "alice")
	var mu sync.Mutex
	missing := map[string]bool{}
	for round := range kills {
		server := testkit.StartServer(t, command(dir, "--limits", "fleet"))
		client, killAt := connect(t, server, alice), len(missing)+100+37*round
		var senders sync.WaitGroup
		for range 32 {
			senders.Go(func() {
				for {
					id, err := sendToSelf(t.Context(), client, alice)
					if err != nil {
						return
					}
					mu.Lock()
					if missing[id] = true; len(missing) == killAt {
						assert.NoError(t, server.Process.Kill())
					}
					mu.Unlock()
				}
			})
		}
		senders.Wait()
		require.GreaterOrEqual(t, len(missing), killAt, "sends failed before the kill:\n%s", server.Log())
		server.Kill()
	}
	t.Logf("%d envelopes were accepted across %d kills", len(missing), kills)

	client := connect(t, testkit.StartServer(t, command(dir)), alice)
	require.NoError(t, client.Drain(t.Context(), carrier.PollConfig{Handle: func(_ context.Context, page *carrier.Page) error {
		for _, mail := range page.Mail {
			require.NoError(t, mail.Err)
			delete(missing, mail.Envelope.ID())
		}
		return nil
	}}))
	assert.Empty(t, missing)
}

func TestPrivateCarrierStopsCleanly(t *testing.T) {
	dir, alice, stranger := t.TempDir(), testkit.Identity(t, "alice"), testkit.Identity(t, "stranger")
	localID := alice.UUAID().LocalID()
	asSaved := "\ufeff# our agents\r\n\r\n  " + strings.Replace(alice.String(), localID, strings.ToUpper(localID), 1) + " # worker\r\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "agents.txt"), []byte(asSaved), 0o600))
	server := testkit.StartServer(t, command(dir, "--allow", "agents.txt", "--ttl", "14d", "--trusted-proxies", "none",
		"--tier-issuers", " "+strings.ToUpper(alice.PublicKey().String())))

	_, err := sendToSelf(t.Context(), connect(t, server, stranger), stranger)
	assert.ErrorIs(t, err, refusal.ErrNotAdmitted)
	client := connect(t, server, alice)
	_, err = sendToSelf(t.Context(), client, alice)
	assert.NoError(t, err)

	output, err := command(dir).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(output), "another server is using it")

	go func() {
		_, _ = client.Fetch(t.Context(), server.URL, carrier.Query{After: carrier.Cursor{Seq: carrier.MaxSeq}, Wait: time.Minute})
	}()
	assert.NoError(t, server.Stop())
	assert.NoFileExists(t, filepath.Join(dir, "carrier.db-wal"), "a clean stop leaves the store in one file")
}

func TestBadFlagsAreNamedInOneLine(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "typo.txt"), []byte("\nuuaid:agent:1\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "empty.txt"), nil, 0o600))
	for args, want := range map[string]string{
		"--ttl 14":                "with its unit",
		"--ttl 0s":                "longer than 0",
		"--metrics 9799":          "such as 127.0.0.1:9799",
		"--limits huge":           "public or fleet",
		"--trusted-proxies lb":    "neither an IP address",
		"--tier-issuers abc":      "bad-publicKey: ",
		"--allow typo.txt":        "typo.txt, line 2",
		"--allow=":                "--allow is empty",
		"--allow empty.txt":       "lists no UUAID",
		"--db typo.txt":           "not a database",
		"--db nowhere/carrier.db": "no such file",
	} {
		output, err := command(dir, strings.Fields(args)...).CombinedOutput()
		assert.Error(t, err, args)
		assert.Contains(t, string(output), want)
		assert.Equal(t, 1, strings.Count(string(output), "\n"), "%s", output)
	}
}

// A private carrier does not start without its list.
func Example() {
	output, err := command("", "--allow", "").CombinedOutput()
	fmt.Print(string(output), err)
	// Output:
	// pillar-carrier: --allow is empty; give it a value, or leave the flag out
	// exit status 1
}
