package hook

import (
	"context"
	"os/exec"
	"strconv"
)

// shell uses PowerShell, because cmd.exe would run what a variable holds.
func shell(ctx context.Context, command string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "powershell", "-NoProfile", "-NonInteractive", "-Command", command)
	cmd.Cancel = func() error { return exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(cmd.Process.Pid)).Run() }
	return cmd
}

// runTethered has no tether here: a hook outlives a process that is killed.
func runTethered(cmd *exec.Cmd) error { return cmd.Run() }
