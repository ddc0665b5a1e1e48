package testkit

import (
	"os"
	"os/exec"
	"testing"
)

const runMainVariable = "RUN_MAIN"

// Main is the TestMain of a command whose test binary stands in for it, which
// saves linking it again. See [Self].
func Main(m *testing.M, main func()) {
	if os.Getenv(runMainVariable) != "" {
		main()
	}
	os.Exit(m.Run())
}

// Self returns the command that [Main] stands in for, to be run in dir.
func Self(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), runMainVariable+"=1")
	return cmd
}
