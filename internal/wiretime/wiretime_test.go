package wiretime_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/wiretime"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"2026-11-20":                  "2026-11-20T00:00:00.000Z",
		"2026-11-20T03:36:47-23:59":   "2026-11-21T03:35:47.000Z",
		"2026-11-20t03:36:47z":        "2026-11-20T03:36:47.000Z",
		"2026-11-20T03:36:47.384999Z": "2026-11-20T03:36:47.384Z",
	} {
		parsed, ok := wiretime.Parse(text)
		require.True(t, ok, text)
		require.Equal(t, want, wiretime.Format(parsed))
	}
	for _, text := range []string{
		"", "2026-02-30", "2026-11-20T03:36:47", "2026-11-20T3:36:47Z", "2026-11-20T03:36:47,3Z", " 2026-11-20",
		"2026-11-20T03:36:47+24:00", "2026-11-20T03:36:47-00:60",
	} {
		_, ok := wiretime.Parse(text)
		require.False(t, ok, text)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("2026-11-20T03:36:47.384-07:00")
	f.Fuzz(func(t *testing.T, text string) {
		// An offset can carry a time out of the years that have four digits.
		if parsed, ok := wiretime.Parse(text); ok && parsed.Year() >= 0 && parsed.Year() <= 9999 {
			again, _ := wiretime.Parse(wiretime.Format(parsed))
			require.Equal(t, parsed, again)
		}
	})
}

func Example() {
	parsed, ok := wiretime.Parse("2026-11-20T04:36:47+01:00")
	fmt.Println(wiretime.Format(parsed), ok)
	// Output: 2026-11-20T03:36:47.000Z true
}
