package main

import (
	"bytes"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
)

func TestMain(m *testing.M) { testkit.Main(m, mainOrPeak) }

// world is a folder with the homes of alice and bob, who know each other, and a
// carrier and a pillar-blob serve that both use.
type world struct {
	testing.TB
	dir, carrier string
	broker       *testkit.Server
	// alice and bob are open on the same homes as the commands, and do not run.
	alice, bob *mailbox.Agent
}

func newWorld(tb testing.TB, serveFlags ...string) *world {
	store, err := sqlitestore.Open(sqlitestore.Memory)
	require.NoError(tb, err)
	server, err := carrier.NewServer(carrier.ServerConfig{Store: store, Limits: carrier.FleetLimits()})
	require.NoError(tb, err)
	host := httptest.NewServer(server)
	tb.Cleanup(func() {
		assert.NoError(tb, server.Close())
		host.Close()
		assert.NoError(tb, store.Close())
	})

	w := &world{TB: tb, dir: tb.TempDir(), carrier: host.URL}
	w.broker = testkit.StartServer(tb, testkit.Self(w.dir, append([]string{"serve", "--port", "0"}, serveFlags...)...))
	w.alice, w.bob = w.home("alice", w.broker.URL), w.home("bob", w.broker.URL)
	require.NoError(tb, w.alice.AddressBook().Add(mailbox.Contact{Peer: w.bob.Peer(), Name: "bob"}))
	require.NoError(tb, w.bob.AddressBook().Add(mailbox.Contact{Peer: w.alice.Peer(), Name: "alice"}))
	return w
}

func (w *world) home(name string, brokers ...string) *mailbox.Agent {
	agent, err := mailbox.OpenHome(w.path(name), mailbox.HomeConfig{Carriers: []string{w.carrier}, Brokers: brokers})
	require.NoError(w, err)
	w.Cleanup(func() { assert.NoError(w, agent.Close()) })
	return agent
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) write(name string, content []byte) {
	require.NoError(w, os.WriteFile(w.path(name), content, 0o600))
}

func (w *world) read(name string) []byte {
	content, err := os.ReadFile(w.path(name))
	require.NoError(w, err)
	return content
}

func (w *world) command(home string, args ...string) *exec.Cmd {
	cmd := testkit.Self(w.dir, args...)
	cmd.Env = append(cmd.Env, "PILLAR_HOME="+home, "PILLAR_PASSPHRASE=")
	return cmd
}

func output(cmd *exec.Cmd) (stdout, stderr string, err error) {
	var out, diagnostics bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &diagnostics
	err = cmd.Run()
	return out.String(), diagnostics.String(), err
}

// run returns the output of a command that has to succeed.
func (w *world) run(home string, args ...string) string {
	w.Helper()
	stdout, stderr, err := output(w.command(home, args...))
	require.NoError(w, err, stderr)
	return stdout
}

// fails requires a command to fail with a line that begins so.
func (w *world) fails(beginning, home string, args ...string) {
	w.Helper()
	_, stderr, err := output(w.command(home, args...))
	require.Error(w, err)
	assert.True(w, strings.HasPrefix(stderr, beginning), "%s", stderr)
}

// send has alice send content to bob, and returns its id.
func (w *world) send(content string) string {
	w.Helper()
	w.write("sent", []byte(content))
	return strings.TrimSpace(w.run("alice", "send", "bob", "sent"))
}

func (w *world) client() *blob.Client {
	client, err := blob.NewClient(blob.ClientConfig{Identity: w.alice.Identity(), Brokers: []string{w.broker.URL}})
	require.NoError(w, err)
	w.Cleanup(func() { assert.NoError(w, client.Close()) })
	return client
}

func (w *world) objects() []string {
	paths, err := filepath.Glob(w.path("broker.db.objects/*"))
	require.NoError(w, err)
	return paths
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}
