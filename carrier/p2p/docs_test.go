package p2p

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The root module's test of the docs leaves this page out, as it has no libp2p.
func TestSnippetsWorkInAnotherModule(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles a module")
	}
	read := func(path string) string {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(data)
	}
	here, err := os.Getwd()
	require.NoError(t, err)
	const module = "github.com/pillar-go/pillar/carrier/p2p"
	ours := strings.NewReplacer("module "+module, "module example.org/user", "=> ../..", fmt.Sprintf("=> %q", filepath.Join(here, "../..")))
	files := map[string]string{
		"go.mod": ours.Replace(read("go.mod")) + fmt.Sprintf("\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, here),
		"go.sum": read("go.sum"),
	}
	blocks := regexp.MustCompile("(?ms)^```go\n(.*?)^```$").FindAllStringSubmatch(read("../../docs/p2p.md"), -1)
	require.NotEmpty(t, blocks)
	for i, block := range blocks {
		files[fmt.Sprintf("block%d/snippet.go", i)] = block[1]
	}

	build := exec.CommandContext(t.Context(), "go", "build", "./...")
	build.Dir = t.TempDir()
	for name, text := range files {
		path := filepath.Join(build.Dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	output, err := build.CombinedOutput()
	require.NoError(t, err, string(output))
}
