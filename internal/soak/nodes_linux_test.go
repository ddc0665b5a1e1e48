package soak_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/pillar-go/pillar/internal/soak"
	"github.com/pillar-go/pillar/internal/testkit"
)

// carrierNode is a pillar-carrier behind a proxy.
type carrierNode struct {
	t                *testing.T
	program, dir, db string
	proxy            *testkit.Proxy
	server           *testkit.Server
}

func newCarrier(t *testing.T, program, db string) *carrierNode {
	c := &carrierNode{t: t, program: program, dir: t.TempDir(), db: db, proxy: testkit.NewProxy(t, "")}
	c.start()
	return c
}

func (c *carrierNode) start() {
	cmd := exec.Command(c.program, "--port", "0", "--db", c.db, "--limits", "fleet", "--metrics", "127.0.0.1:0")
	cmd.Dir, cmd.SysProcAttr = c.dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	c.server = testkit.StartServer(c.t, cmd)
	c.proxy.Point(strings.TrimPrefix(c.server.URL, "http://"))
}

func (c *carrierNode) kill() {
	require.NoError(c.t, c.server.Process.Kill())
	c.server.Kill()
	c.proxy.Point("")
}

func (c *carrierNode) vitals() vitals {
	metrics := testkit.Metrics(c.t, c.server.Log())
	return measure(c.t, c.server.Process, c.dir, int(metrics["go_goroutines"]), uint64(metrics["go_memstats_next_gc_bytes"]))
}

// agentNode is the test binary, running as an agent.
type agentNode struct {
	t      *testing.T
	name   string
	config agentConfig
	tally  *soak.Tally
	lives  int

	process *os.Process
	orders  io.WriteCloser
	ended   chan error
	log     bytes.Buffer
	pulse   atomic.Pointer[pulse]
}

func (a *agentNode) start() {
	a.lives++
	a.config.Process, a.config.Seed = fmt.Sprint(a.name, ".", a.lives), a.config.Seed+1
	config, err := json.Marshal(a.config)
	require.NoError(a.t, err)
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), agentVariable+"="+string(config)), &a.log
	a.orders, err = cmd.StdinPipe()
	require.NoError(a.t, err)
	reports, err := cmd.StdoutPipe()
	require.NoError(a.t, err)
	require.NoError(a.t, cmd.Start())

	a.pulse.Store(nil)
	ended := make(chan error, 1)
	a.process, a.ended = cmd.Process, ended
	go func() {
		a.follow(json.NewDecoder(reports))
		ended <- cmd.Wait()
		close(ended)
	}()
	require.Eventually(a.t, func() bool { return a.pulse.Load() != nil }, patience, 10*time.Millisecond, "%s does not start", a.name)
}

func (a *agentNode) follow(reports *json.Decoder) {
	for {
		var r report
		switch err := reports.Decode(&r); {
		case err != nil:
			return
		case r.Event != nil:
			a.tally.Add(*r.Event)
		case r.Pulse != nil:
			a.pulse.Store(r.Pulse)
		default:
			a.t.Errorf("%s: %s", a.name, r.Problem)
		}
	}
}

func (a *agentNode) order(order string) {
	_, err := fmt.Fprintln(a.orders, order)
	require.NoError(a.t, err, "%s has died", a.name)
}

// kill returns once all that the agent reported is in the tally.
func (a *agentNode) kill() {
	_ = a.process.Kill() // If it has died by itself, the next line says so.
	if err := <-a.ended; err != nil && err.Error() != "signal: killed" {
		a.t.Errorf("%s ended with %v", a.name, err)
	}
}

func (a *agentNode) vitals() vitals {
	last := a.pulse.Load()
	return measure(a.t, a.process, a.config.Home, last.Goroutines, last.HeapGoal)
}

// vitals are what has to stay flat. HeapGoal is twice the live heap, or 4 MiB.
type vitals struct {
	Goroutines, OpenFiles, FilesOnDisk, HeapGoalMiB, ResidentMiB int
}

func measure(t *testing.T, process *os.Process, dir string, goroutines int, heapGoal uint64) vitals {
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", process.Pid))
	require.NoError(t, err)
	onDisk, err := os.ReadDir(dir)
	require.NoError(t, err)
	memory, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", process.Pid))
	require.NoError(t, err)
	var size, resident int
	_, err = fmt.Sscan(string(memory), &size, &resident)
	require.NoError(t, err)
	return vitals{goroutines, len(open), len(onDisk), int(heapGoal >> 20), resident * os.Getpagesize() >> 20}
}

// fillDisk makes a process's writes fail past the given offset in any file, until
// mend is called.
func fillDisk(t *testing.T, process *os.Process, offset uint64) (mend func()) {
	var before unix.Rlimit
	require.NoError(t, unix.Prlimit(process.Pid, unix.RLIMIT_FSIZE, nil, &before))
	require.NoError(t, unix.Prlimit(process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: offset, Max: before.Max}, nil))
	return func() {
		if process.Signal(syscall.Signal(0)) == nil { // The same step may have killed it.
			require.NoError(t, unix.Prlimit(process.Pid, unix.RLIMIT_FSIZE, &before, nil))
		}
	}
}
