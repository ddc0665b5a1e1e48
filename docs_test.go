package pillar_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/refusal"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func pages(t *testing.T) []string {
	t.Helper()
	docs, err := filepath.Glob("docs/*.md")
	require.NoError(t, err)
	return append(docs, "README.md", "CONTRIBUTING.md", "CHANGELOG.md")
}

var goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```$")

// Every Go block of the docs is a whole file. They are vetted in a module outside
// this one, as a user's would be, and those that are tests are run there.
func TestSnippetsWorkInAnotherModule(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles a module")
	}
	root, err := os.Getwd()
	require.NoError(t, err)
	dir := t.TempDir()
	write(t, filepath.Join(dir, "go.sum"), read(t, "go.sum"))
	write(t, filepath.Join(dir, "go.mod"), strings.Replace(read(t, "go.mod"), "module "+module, "module example.org/user", 1)+
		fmt.Sprintf("\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, root))

	var tests []string
	for _, page := range pages(t) {
		for i, block := range goBlock.FindAllStringSubmatch(read(t, page), -1) {
			if strings.Contains(block[1], module+"/carrier/p2p") {
				continue // That module compiles its own.
			}
			folder, name := fmt.Sprint(strings.ToLower(filepath.Base(page)), i), "snippet.go"
			if strings.Contains(block[1], "\nfunc Test") {
				name, tests = "snippet_test.go", append(tests, "./"+folder)
			}
			write(t, filepath.Join(dir, folder, name), block[1])
		}
	}
	require.NotEmpty(t, tests)
	goCommand(t, dir, "vet", "./...")
	goCommand(t, dir, append([]string{"test"}, tests...)...)
}

var (
	link      = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^a-z0-9 _-]`)
)

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(goBlock.ReplaceAllString(read(t, page), ""), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); !assert.NoError(t, err, page) || anchor == "" {
				continue
			}
			var anchors []string
			for _, title := range heading.FindAllStringSubmatch(read(t, target), -1) {
				anchors = append(anchors, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			assert.Contains(t, anchors, anchor, "%s links to %s", page, target)
		}
	}
}

func TestLimitsPageListsEveryRefusal(t *testing.T) {
	page := read(t, "docs/limits.md")
	for _, refused := range refusal.All() {
		status := ""
		if refused.Status != 0 {
			status = fmt.Sprintf(" | %d", refused.Status)
		}
		assert.Regexp(t, "\\| `"+refused.Code+"[^`]*`"+regexp.QuoteMeta(status), page, refused.Code)
	}
}
