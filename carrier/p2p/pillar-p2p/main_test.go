package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/p2p"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/mailbox"
)

func TestMain(m *testing.M) { testkit.Main(m, main) }

func command(dir string, args ...string) (stdout, stderr string, err error) {
	cmd := testkit.Self(dir, args...)
	var complaints bytes.Buffer
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	return string(out), complaints.String(), err
}

func startPeer(t *testing.T, dir string, args ...string) (peer p2p.Neighbour, cmd *exec.Cmd) {
	cmd = testkit.Self(dir, append([]string{"run", "--json", "--listen", "/ip4/127.0.0.1/tcp/0"}, args...)...)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	line, err := bufio.NewReader(out).ReadBytes('\n')
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(line, &peer))
	return peer, cmd
}

func newCarrier(t *testing.T) *carrier.Server {
	store, err := sqlitestore.Open(sqlitestore.Memory)
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	server, err := carrier.NewServer(carrier.ServerConfig{Store: store})
	require.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	return server
}

func TestRunPeersResolveAndSend(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PILLAR_HOME", filepath.Join(dir, "alice"))
	t.Setenv("PILLAR_PASSPHRASE", "")
	alice, _ := startPeer(t, dir)
	via := "--bootstrap=" + alice.Addresses[0]
	bob, bobsProcess := startPeer(t, dir, "--home", "bob", via)
	succeed := func(args ...string) string {
		stdout, stderr, err := command(dir, args...)
		require.NoError(t, err, stderr)
		require.Empty(t, stderr)
		return stdout
	}

	require.ElementsMatch(t, []string{alice.String() + " " + alice.Addresses[0], bob.String() + " " + bob.Addresses[0]},
		strings.Split(strings.TrimSpace(succeed("peers", via)), "\n"))
	var profile p2p.Profile
	require.NoError(t, json.Unmarshal([]byte(succeed("resolve", bob.String(), via, "--json")), &profile))
	require.Equal(t, bob.Peer, profile.Peer)
	id := strings.TrimSpace(succeed("send", bob.String(), "hello", "there", via))

	require.NoError(t, bobsProcess.Process.Signal(syscall.SIGTERM))
	require.NoError(t, bobsProcess.Wait())
	agent, err := mailbox.OpenHome(filepath.Join(dir, "bob"), mailbox.HomeConfig{})
	require.NoError(t, err)
	defer agent.Close()
	m, err := agent.Message(t.Context(), 1)
	require.NoError(t, err)
	require.Equal(t, []any{id, alice.Peer, "hello there"}, []any{m.ID, m.From, m.Text()})

	// Mail that is kept but has not arrived prints its id, and fails.
	host := httptest.NewServer(newCarrier(t))
	defer host.Close()
	for want, carriers := range map[string][]string{"queued: ": nil, "no-shared-carrier: ": {host.URL}} {
		home := t.TempDir()
		sender, err := mailbox.OpenHome(home, mailbox.HomeConfig{Carriers: carriers})
		require.NoError(t, err)
		require.NoError(t, sender.Close())
		stdout, stderr, err := command(dir, "send", bob.String(), "hello", via, "--home", home)
		require.Error(t, err, want)
		require.NotEmpty(t, stdout)
		require.True(t, strings.HasPrefix(stderr, want), stderr)
	}

	stranger := testkit.Identity(t, "stranger").String()
	for want, args := range map[string][]string{
		"pillar-p2p: --home is empty": {"send", bob.String(), "hello", "--home", ""},
		"no-profile: ":                {"send", stranger, "hello", via},
		"unknown-peer: ":              {"send", "carol", "hello", via},
		"no-identity: ":               {"send", stranger, "hello", "--home", "nobody"},
		"no-peers: ":                  {"peers"},
		"pillar-p2p: give --listen":   {"run"},
		"pillar-p2p: --allow-network": {"peers", "--allow-network", "ten"},
	} {
		stdout, stderr, err := command(dir, args...)
		require.Error(t, err, want)
		require.Empty(t, stdout)
		require.True(t, strings.HasPrefix(stderr, want), "%v: %s", args, stderr)
	}
}
