//go:build unix

package mailbox_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/sqlitestore"
	"github.com/pillar-go/pillar/mailbox"
)

// The test binary starts itself as a carrier or a receiver when this is set.
const roleVariable = "MAILBOX_TEST_ROLE"

func TestMain(m *testing.M) {
	roles := map[string]func(dir string) error{"carrier": beCarrier, "receiver": beReceiver, "fragile": beFragile}
	if role := roles[os.Getenv(roleVariable)]; role != nil {
		go func() {
			_, _ = os.Stdin.Read(make([]byte, 1)) // It ends when the test does.
			os.Exit(0)
		}()
		fmt.Fprintln(os.Stderr, role(os.Args[1]))
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

func beCarrier(dir string) error {
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		return err
	}
	store, err := sqlitestore.Open(filepath.Join(dir, "carrier.db"))
	if err != nil {
		return err
	}
	server, err := carrier.NewServer(carrier.ServerConfig{Store: store, Limits: carrier.FleetLimits()})
	if err != nil {
		return err
	}
	return http.Serve(listener, server)
}

func roleCommand(tb testing.TB, role, dir string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], dir)
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+role), os.Stderr
	_, err := cmd.StdinPipe()
	require.NoError(tb, err)
	return cmd
}

// startRole returns a function that ends the process with SIGKILL.
func startRole(tb testing.TB, role, dir string, prepare func(*exec.Cmd)) (kill func()) {
	cmd := roleCommand(tb, role, dir)
	prepare(cmd)
	require.NoError(tb, cmd.Start())
	kill = sync.OnceFunc(func() {
		assert.NoError(tb, cmd.Process.Kill())
		assert.ErrorContains(tb, cmd.Wait(), "killed")
	})
	tb.Cleanup(kill)
	return kill
}

// carrierProcess keeps its port across restarts, because the test holds the socket.
type carrierProcess struct {
	url    string
	socket *os.File
	kill   func()
}

func startCarrier(tb testing.TB, dir string) *carrierProcess {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(tb, err)
	defer listener.Close()
	c := &carrierProcess{url: "http://" + listener.Addr().String()}
	c.socket, err = listener.File()
	require.NoError(tb, err)
	tb.Cleanup(func() { c.socket.Close() })
	c.start(tb, dir)
	return c
}

func (c *carrierProcess) start(tb testing.TB, dir string) {
	c.kill = startRole(tb, "carrier", dir, func(cmd *exec.Cmd) { cmd.ExtraFiles = []*os.File{c.socket} })
}

func openOn(tb testing.TB, dir string, carriers ...string) *mailbox.Agent {
	agent, err := mailbox.OpenHome(dir, mailbox.HomeConfig{Carriers: carriers})
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, agent.Close()) })
	return agent
}
