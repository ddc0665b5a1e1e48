package printable_test

import (
	"fmt"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/printable"
)

func TestLinesKeepsLayoutOnly(t *testing.T) {
	require.Equal(t, "a\n\tb    c", printable.Lines("a\r\n\tb\r\u009b\u202e\u2028c"))
}

func FuzzCut(f *testing.F) {
	f.Add("é\x1b\xff\u202e😀😀", uint8(9))
	f.Fuzz(func(t *testing.T, text string, limit uint8) {
		cut := printable.Cut(text, int(limit))
		require.LessOrEqual(t, len(cut), int(limit))
		require.True(t, utf8.ValidString(cut))
		require.NotRegexp(t, `[\p{Cc}\x{202a}-\x{202e}]`, cut)
	})
}

func ExampleCut() {
	fmt.Println(printable.Cut("two\nlines, café", 15))
	// Output: two lines, caf
}
