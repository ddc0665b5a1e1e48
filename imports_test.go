package pillar_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/pillar-go/pillar"

// layers are the top-level packages. Each may import only those before it.
var layers = []string{"refusal", "jcs", "keychain", "e2e", "delegation", "tier", "envelope", "carrier", "blob", "mailbox", "escrow", "vda", "examples"}

// confined maps a heavy library to the only packages that may link it, the
// commands aside.
var confined = map[string][]string{
	"github.com/jackc/pgx":            {"carrier/pgstore", "internal/pgtest"},
	"github.com/ethereum/go-ethereum": {"escrow/evm", "escrow/evm/evmtest"},
	"golang.org/x/oauth2":             {"carrier/push/fcm"},
	"github.com/spf13/cobra":          nil,
	"github.com/prometheus/":          nil,
}

func goCommand(t *testing.T, dir string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, output, &stderr)
	return string(output)
}

func layerOf(path string) int {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, module+"/"), "/")
	return slices.Index(layers, top)
}

func TestImports(t *testing.T) {
	listing := goCommand(t, ".", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")
	require.Contains(t, listing, module+"/carrier ")
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		name, linked := strings.TrimPrefix(fields[0], module+"/"), fields[1:]
		for _, dependency := range linked {
			assert.NotContains(t, dependency, "libp2p", name)
			if strings.HasPrefix(name, "examples") {
				continue
			}
			if own := layerOf(fields[0]); own >= 0 && strings.HasPrefix(dependency, module) {
				assert.LessOrEqual(t, layerOf(dependency), own, "%s links %s", name, dependency)
			}
			if name == "carrier" {
				assert.NotContains(t, dependency, "sqlite", "carrier links a database driver")
			}
			for library, allowed := range confined {
				if strings.HasPrefix(dependency, library) {
					assert.Contains(t, allowed, name, "%s links %s", name, dependency)
				}
			}
		}
	}
}
