//go:build unix

package hook

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// shell gives the command a process group of its own, which ends with ctx.
func shell(ctx context.Context, command string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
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

// tetherScript reads a process group's id, and kills that group when its stdin ends.
const tetherScript = `read group && { read never; kill -s KILL -- "-$group"; }`

// runTethered runs a command of [shell] so that it cannot outlive this process, even
// if that is killed: the next responder would run the same request beside it.
func runTethered(cmd *exec.Cmd) error {
	tether := exec.Command("/bin/sh", "-c", tetherScript)
	// In a group of its own, it is spared the signals for ours.
	tether.SysProcAttr, tether.Env = &syscall.SysProcAttr{Setpgid: true}, []string{}
	line, err := tether.StdinPipe()
	if err != nil {
		return err
	}
	if err := tether.Start(); err != nil {
		return err
	}
	defer func() {
		_ = tether.Process.Kill() // Either call fails only to say that it is dead.
		_ = tether.Wait()
	}()

	if err := cmd.Start(); err != nil {
		return err
	}
	fmt.Fprintln(line, cmd.Process.Pid)
	return cmd.Wait()
}
