package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/vda"
)

func TestMain(m *testing.M) { testkit.Main(m, main) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// folder is where processes of the command run.
type folder struct {
	t   *testing.T
	dir string
}

// newFolder has a home for each name, and keys.json with the verifier vera.
func newFolder(t *testing.T, homes ...string) folder {
	f := folder{t, t.TempDir()}
	for _, name := range append(homes, "vera") {
		require.NoError(t, os.Mkdir(f.path(name), 0o700))
		require.NoError(t, testkit.Identity(t, name).Save(f.path(name+"/keychain.json"), ""))
	}
	f.run("keys add vera --home vera --keys keys.json")
	return f
}

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }
func (f folder) read(name string) []byte { return must(os.ReadFile(f.path(name))) }

func (f folder) write(name string, data []byte) {
	require.NoError(f.t, os.WriteFile(f.path(name), data, 0o600))
}

func (f folder) writeClaim(name string, claim vda.Claim) {
	f.write(name, must(vda.MarshalClaim(claim)))
}

// try runs a line that may end in "> file", with no home unless the line names one.
func (f folder) try(line string) (stdout, stderr string, err error) {
	line, target, redirected := strings.Cut(line, " > ")
	var out, errOut bytes.Buffer
	cmd := testkit.Self(f.dir, strings.Fields(line)...)
	cmd.Env = append(cmd.Env, "PILLAR_HOME=nowhere", "PILLAR_PASSPHRASE=", nodeVariable+"=", "GORACE=atexit_sleep_ms=0")
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err = cmd.Run(); redirected {
		f.write(target, out.Bytes())
	}
	return out.String(), errOut.String(), err
}

func (f folder) run(line string) string {
	f.t.Helper()
	stdout, stderr, err := f.try(line)
	require.NoError(f.t, err, "%s\n%s", line, stderr)
	return stdout
}

func (f folder) fails(line, complaint string) string {
	f.t.Helper()
	stdout, stderr, err := f.try(line)
	require.Error(f.t, err, line)
	require.Contains(f.t, stderr, complaint, line)
	return stdout
}

// elsewhere returns a folder that holds nothing but copies of the files.
func (f folder) elsewhere(files ...string) folder {
	other := folder{f.t, f.t.TempDir()}
	for _, name := range files {
		other.write(name, f.read(name))
	}
	return other
}
