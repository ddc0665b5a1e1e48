package soak_test

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/testkit"
)

// database is a PostgreSQL cluster of the test's own, behind a proxy that keeps its
// address the same across restarts.
type database struct {
	t             *testing.T
	programs, dir string
	owner         *syscall.Credential
	proxy         *testkit.Proxy
	process       *os.Process
	exited        chan struct{}
}

func newDatabase(t *testing.T) *database {
	d := &database{t: t, programs: testkit.Env(t, "PILLAR_TEST_POSTGRES_BIN", "source .ci/postgres.sh"), dir: t.TempDir()}
	d.proxy = testkit.NewProxy(t, "")
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root.
		account, err := user.Lookup("postgres")
		require.NoError(t, err)
		uid, err := strconv.Atoi(account.Uid)
		require.NoError(t, err)
		gid, err := strconv.Atoi(account.Gid)
		require.NoError(t, err)
		d.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		require.NoError(t, os.Chown(d.dir, uid, gid))
		require.NoError(t, os.Chmod(filepath.Dir(d.dir), 0o711))
	}
	output, err := d.command("initdb", "-D", d.dir, "--no-sync", "--locale=C", "--username=pillar", "--auth=trust").CombinedOutput()
	require.NoError(t, err, "%s", output)
	d.start()
	t.Cleanup(d.crash)
	return d
}

func (d *database) url() string {
	return "postgres://pillar@" + d.proxy.Addr + "/postgres?sslmode=disable"
}

func (d *database) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(d.programs, program), args...)
	cmd.Dir, cmd.SysProcAttr = d.dir, &syscall.SysProcAttr{Credential: d.owner, Pdeathsig: syscall.SIGQUIT}
	return cmd
}

// start tries again if someone else takes the free port first.
func (d *database) start() {
	var log bytes.Buffer
	for range 3 {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(d.t, err)
		port := strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
		require.NoError(d.t, free.Close())

		// Only a power cut would tell fsync from none, and recovery would spend seconds
		// on syncing every file.
		cmd := d.command("postgres", "-D", d.dir, "-h", "127.0.0.1", "-p", port, "-k", "", "-c", "fsync=off")
		cmd.Stderr = &log
		require.NoError(d.t, cmd.Start())
		exited := make(chan struct{})
		go func() {
			_ = cmd.Wait() // It only ever ends badly.
			close(exited)
		}()
		d.process, d.exited = cmd.Process, exited
		if d.awaitReady() {
			d.proxy.Point(free.Addr().String())
			return
		}
	}
	d.t.Fatalf("PostgreSQL does not start:\n%s", &log)
}

func (d *database) awaitReady() bool {
	for {
		select {
		case <-d.exited:
			return false
		case <-time.After(20 * time.Millisecond):
		}
		state, _ := os.ReadFile(filepath.Join(d.dir, "postmaster.pid")) // It is not there at first.
		if bytes.HasPrefix(state, []byte(strconv.Itoa(d.process.Pid)+"\n")) && bytes.Contains(state, []byte("\nready")) {
			return true
		}
	}
}

// crash ends every process of the cluster at once, with nothing flushed, so that the
// next start has to recover from the log. SIGKILL would leave the backends running.
func (d *database) crash() {
	_ = d.process.Signal(syscall.SIGQUIT) // It may have ended already.
	<-d.exited
	d.proxy.Point("")
}
