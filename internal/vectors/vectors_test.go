package vectors_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/vectors"
)

// verdict notes a failure instead of failing the test.
type verdict struct {
	testing.TB
	wrong bool
}

func (v *verdict) Errorf(string, ...any) { v.wrong = true }
func (v *verdict) FailNow()              {}

func TestJudgeDocument(t *testing.T) {
	refused := vectors.Case{Reason: "bad-version:2"}
	for _, c := range []struct {
		vector         vectors.Case
		document, code string
		wrong          bool
	}{
		{refused, `{"version":"2"}`, "bad-version:2", false},
		{refused, `{"version":"2"}`, "other", true},
		{refused, `{"version":2}`, "other", false},
		{refused, `{"version":2}`, "", true},
		{refused, `{"version":"2","a":1,"a":1}`, "other", false},
		{vectors.Case{OK: true}, `{}`, "other", true},
		{vectors.Case{OK: true, Name: "mutant-sig-padded"}, `{}`, "other", false},
		{vectors.Case{OK: true, Oddity: true}, `{}`, "other", false},
		{vectors.Case{OK: true, Oddity: true, Name: "time-date-only"}, `{}`, "other", true},
		{vectors.Case{OK: true, Oddity: true, Name: "duplicate-key"}, `{}`, "", true},
	} {
		got := &verdict{TB: t}
		c.vector.JudgeDocument(got, c.code, c.document, vectors.DelegationBlame)
		require.Equal(t, c.wrong, got.wrong, c)
	}
}

func TestAnotherSet(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "jcs.json"), []byte(`{"cases":[{"name":"other"}]}`), 0o600))
	t.Setenv("PILLAR_VECTORS", dir)
	cases, _ := vectors.Load[vectors.Case](t, "jcs.json")
	require.Equal(t, []vectors.Case{{Name: "other"}}, cases)
}

func ExampleCase_MustRefuse() {
	c := vectors.Case{Name: "five-segment-sender", OK: true, Oddity: true}
	fmt.Println(c.MustAccept(), c.MustRefuse())
	// Output: false true
}
