package main

import (
	"bytes"
	"encoding/json/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/blob/broker"
	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/keychain"
)

func TestMain(m *testing.M) { testkit.Main(m, main) }

const patience = 3 * time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is a folder in which commands run, with a carrier and a broker.
type world struct {
	t               *testing.T
	dir             string
	carrier, broker string
}

// newWorld puts guard, if there is one, in front of the carrier.
func newWorld(t *testing.T, guard func(http.Handler) http.Handler) *world {
	w := &world{t: t, dir: t.TempDir()}
	store := must(sqlitestore.Open(sqlitestore.Memory))
	t.Cleanup(func() { _ = store.Close() })
	relay := must(carrier.NewServer(carrier.ServerConfig{Store: store, Limits: carrier.FleetLimits()}))
	blobs := must(broker.NewServer(broker.ServerConfig{Path: filepath.Join(w.dir, "broker.db"), Limits: broker.FleetLimits()}))
	var front http.Handler = relay
	if guard != nil {
		front = guard(relay)
	}
	w.carrier, w.broker = w.serve(front), w.serve(blobs)
	t.Cleanup(func() { _, _ = relay.Close(), blobs.Close() })
	return w
}

func (w *world) serve(handler http.Handler) string {
	server := httptest.NewServer(handler)
	w.t.Cleanup(server.Close)
	return server.URL
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) write(name string, content []byte) {
	require.NoError(w.t, os.WriteFile(w.path(name), content, 0o600))
}

// user is a home.
type user struct {
	*world
	keychain.Peer
	name, key string
}

func (w *world) user(name string, initArgs ...string) *user {
	u := &user{world: w, name: name}
	u.decode(&u.Peer, append([]string{"init", "--carrier", w.carrier, "--broker", w.broker}, initArgs...)...)
	return u
}

// as returns the flags that name the user in a role.
func (u *user) as(role string) []string {
	return []string{"--" + role, string(u.UUAID), "--" + role + "-pubkey", u.PublicKey.String()}
}

// process is a running command.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdout bytes.Buffer
	wait   func() error

	mu     sync.Mutex
	stderr strings.Builder
}

func (u *user) start(args ...string) *process {
	p := &process{t: u.t, cmd: testkit.Self(u.dir, append([]string{"--home", u.name}, args...)...)}
	p.cmd.Env = append(p.cmd.Env, "PILLAR_PASSPHRASE=", keyVariable+"="+u.key)
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, p
	require.NoError(u.t, p.cmd.Start())
	p.wait = sync.OnceValue(p.cmd.Wait)
	watchdog := time.AfterFunc(patience, p.kill)
	u.t.Cleanup(func() {
		watchdog.Stop()
		p.kill()
	})
	return p
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stderr.Write(data)
}

func (p *process) log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stderr.String()
}

func (p *process) await(text string) *process {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !strings.Contains(p.log(), text); time.Sleep(10 * time.Millisecond) {
		require.True(p.t, time.Now().Before(deadline), "no %q in:\n%s", text, p.log())
	}
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may have ended.
	_ = p.wait()
}

// succeeds returns the output of a command that exits with 0.
func (p *process) succeeds() string {
	p.t.Helper()
	require.NoError(p.t, p.wait(), p.log())
	return p.stdout.String()
}

// fails returns the last line of a command that exits with 1.
func (p *process) fails() string {
	p.t.Helper()
	require.EqualError(p.t, p.wait(), "exit status 1", p.log())
	lines := strings.Split(strings.TrimSpace(p.log()), "\n")
	return lines[len(lines)-1]
}

func (u *user) decode(result any, args ...string) {
	u.t.Helper()
	require.NoError(u.t, json.Unmarshal([]byte(u.start(append(args, "--json")...).succeeds()), result))
}

func (u *user) status(args ...string) (s status) {
	u.decode(&s, append([]string{"status"}, args...)...)
	return s
}
