//go:build unix

package hook

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"syscall"
)

const (
	// tetherScript reads a process group's id, and kills that group when its stdin ends.
	tetherScript = `read group && { read never; kill -s KILL -- "-$group"; }`
	// launchScript names its group to the tether before the command begins, so that
	// there is no moment at which a kill would leave that running.
	launchScript = `echo $$ >&3 && exec /bin/sh -c "$1" 3>&-`
)

// shell gives the command a process group of its own, which ends with ctx. It is for
// [runTethered].
func shell(ctx context.Context, command string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", launchScript, "sh", command)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error {
		err := syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		if errors.Is(err, syscall.ESRCH) {
			return os.ErrProcessDone // Any other error would fail a hook that has just succeeded.
		}
		return err
	}
	return cmd
}

// runTethered runs a command of [shell] so that it cannot outlive this process, even
// if that is killed: the next responder would run the same request beside it.
func runTethered(cmd *exec.Cmd) error {
	tetherEnd, line, err := os.Pipe()
	if err != nil {
		return err
	}
	defer tetherEnd.Close()
	defer line.Close()

	tether := exec.Command("/bin/sh", "-c", tetherScript)
	// In a group of its own, it is spared the signals for ours.
	tether.SysProcAttr, tether.Env, tether.Stdin = &syscall.SysProcAttr{Setpgid: true}, []string{}, tetherEnd
	if err := tether.Start(); err != nil {
		return err
	}
	defer func() {
		_ = tether.Process.Kill() // Either call fails only to say that it is dead.
		_ = tether.Wait()
	}()

	cmd.ExtraFiles = []*os.File{line}
	return cmd.Run()
}
