package carrier

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

type jsonRow struct {
	Seq      int64           `json:"seq"`
	Envelope json.RawMessage `json:"envelope"`
}

// The strings are long runs of what the scanner looks for, so that every kind of
// escape falls across the end of its buffer.
func TestScannerAgreesWithAJSONDecoder(t *testing.T) {
	run := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(rapid.SampledFrom([]string{`\`, `"`, `]`, `}`, `,`, "x"}).Draw(t, "text"),
			rapid.SampledFrom([]int{1, 2, 3, 16381, 32767}).Draw(t, "count"))
	})
	rapid.Check(t, func(t *rapid.T) {
		want := []jsonRow{}
		for i, runs := range rapid.SliceOfN(rapid.SliceOfN(run, 0, 3), 0, 3).Draw(t, "rows") {
			value, err := json.Marshal(map[string][]string{"seq": {strings.Join(runs, "")}})
			require.NoError(t, err)
			want = append(want, jsonRow{Seq: int64(i + 1), Envelope: value})
		}
		rows, err := json.Marshal(want)
		require.NoError(t, err)

		got := []jsonRow{}
		page := ` { "now" : 1, "other": {"envelopes":[1]},` + "\n" + `"envelopes" : ` + string(rows) + `}`
		require.NoError(t, scanPage(strings.NewReader(page), func(mail Mail) bool {
			got = append(got, jsonRow{Seq: mail.Seq, Envelope: mail.Raw})
			return true
		}))
		require.Equal(t, want, got)

		for _, row := range want {
			var last Mail
			err := glanceAt(row.Seq)(strings.NewReader(page), func(mail Mail) bool {
				last = mail
				return true
			})
			require.Equal(t, Mail{Seq: row.Seq, Raw: row.Envelope[:min(len(row.Envelope), markBytes)]}, last)
			require.Equal(t, len(row.Envelope) >= markBytes, err != nil)
		}
	})
}

func FuzzScanPage(f *testing.F) {
	f.Add([]byte(`{"envelopes":[{"seq":1,"envelope":{"a":["\\\"}"]}},7,{"seq":1e3}],"now":1}`))
	f.Add([]byte(`{"envelopes":[,,:]`))
	f.Fuzz(func(t *testing.T, page []byte) {
		rows := 0
		err := scanPage(bytes.NewReader(page), func(mail Mail) bool {
			rows++
			require.True(t, bytes.Contains(page, mail.Raw))
			require.True(t, mail.Seq >= 0 && mail.Seq <= MaxSeq)
			return true
		})
		require.LessOrEqual(t, rows, len(page))
		_ = glanceAt(1)(bytes.NewReader(page), func(mail Mail) bool {
			require.True(t, bytes.Contains(page, mail.Raw))
			return true
		})
		require.True(t, err != nil || bytes.Contains(page, []byte("envelopes")))
	})
}
