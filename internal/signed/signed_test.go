package signed_test

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/testkit"
	"github.com/pillar-go/pillar/internal/vectors"
	"github.com/pillar-go/pillar/jcs"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

func canonical(data []byte, without ...string) (string, error) {
	doc, err := signed.Parse(data)
	if err != nil {
		return "", err
	}
	text, err := doc.Canonical(without...)
	return string(text), err
}

type jcsVector struct {
	vectors.Case
	Input     string `json:"input"`
	Canonical string `json:"canonical"`
	Error     string `json:"error"`
}

func TestVectors(t *testing.T) {
	cases, _ := vectors.Load[jcsVector](t, "jcs.json")
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			got, err := canonical([]byte(c.Input))
			switch {
			case c.Error == "syntax", c.MustRefuse(), c.Error == "" && depth(c.Input) > 64:
				require.ErrorIs(t, err, refusal.ErrBadJSON)
			case c.Error == "value":
				require.ErrorIs(t, err, refusal.ErrBadCanonical)
			case err == nil || c.MustAccept():
				require.NoError(t, err)
				require.Equal(t, c.Canonical, got)
			}
		})
	}
}

func depth(document string) (deepest int) {
	decoder := jsontext.NewDecoder(strings.NewReader(document))
	for {
		if _, err := decoder.ReadToken(); err != nil {
			return deepest
		}
		deepest = max(deepest, decoder.StackDepth())
	}
}

var (
	// The last four sort in one way as UTF-8 and in another as UTF-16.
	texts   = rapid.StringOfN(rapid.RuneFrom([]rune("ab !\"\\/<\n\x00\x1f\x7fé\u2028\ue000\ufffd\uffff😀")), 0, 3, -1)
	spaces  = rapid.SampledFrom([]string{"", "", " ", "\r\n\t"})
	scalars = rapid.OneOf(
		rapid.SampledFrom([]string{"null", "true", "false", "-0", "-0.0", "0e-99999", "1.50e1", "9007199254740993"}),
		rapid.StringMatching(`-?[1-9][0-9]{0,18}(\.0)?([eE]\+?[0-9]{1,2})?`),
		rapid.StringMatching(`[1-9][0-9]{19,39}`),
	)
)

func spell(t *rapid.T, text string) string {
	if rapid.IntRange(0, 3).Draw(t, "escape") < 3 {
		quoted, _ := jsontext.AppendQuote(nil, text)
		return string(quoted)
	}
	var escaped []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		escaped = fmt.Appendf(escaped, `\u%04X`, unit)
	}
	return `"` + string(escaped) + `"`
}

func drawValue(t *rapid.T, depth int) string {
	var items []string
	space, shape := spaces.Draw(t, "space"), rapid.IntRange(0, 4).Draw(t, "shape")
	switch {
	case shape == 3:
		return space + spell(t, texts.Draw(t, "text"))
	case shape == 4 || depth == 0:
		return scalars.Draw(t, "scalar") + space
	case shape == 2:
		for range rapid.IntRange(0, 3).Draw(t, "length") {
			items = append(items, drawValue(t, depth-1))
		}
		return "[" + strings.Join(items, ",") + space + "]"
	}
	for _, name := range rapid.SliceOfNDistinct(texts, 0, 5, rapid.ID).Draw(t, "names") {
		items = append(items, spell(t, name)+space+":"+drawValue(t, depth-1))
	}
	return "{" + space + strings.Join(items, ",") + "}"
}

func TestCanonicalAgreesWithJCS(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members := spell(t, texts.Draw(t, "name")) + ":" + drawValue(t, 4) + `,"z":` + drawValue(t, 2)
		want, err := jcs.Transform([]byte("{" + members + "}"))
		require.NoError(t, err)
		got, err := canonical([]byte("{"+spell(t, "sig")+`:"",`+members+"}"), "sig")
		require.NoError(t, err)
		require.Equal(t, string(want), got)
	})
}

func TestWholeNumbers(t *testing.T) {
	for numbers, whole := range map[string]bool{
		"-0 0.0e99999 10e-1 0.05E+2 18446744073709551616 1e308 1.7976931348623158e308":       true,
		"0.5 15e-1 2e-324 1e-99999 1.00000000000000001 1.7976931348623159e308 1e309 1e99999": false,
		"1.2345678901234567891e39": true,
		"1.2345678901234567891e40": false,
	} {
		for number := range strings.FieldsSeq(numbers) {
			_, err := canonical([]byte(number))
			require.Equal(t, whole, err == nil, number)
		}
	}
}

func TestWholeNumbersAgreeWithExactArithmetic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.StringMatching(`-?(0|[1-9][01]{0,8})(\.[005]{1,8})?([eE][+-]?(0?[0-9]|30[0-9]))?`).Draw(t, "number")
		exact, _ := new(big.Rat).SetString(number)
		rounded, _ := exact.Float64()
		_, err := canonical([]byte(number))
		require.Equal(t, exact.IsInt() && !math.IsInf(rounded, 0), err == nil)
	})
}

func FuzzParse(f *testing.F) {
	cases, _ := vectors.Load[jcsVector](f, "jcs.json")
	for _, c := range cases {
		f.Add([]byte(c.Input))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		original := bytes.Clone(data)
		got, err := canonical(data)
		require.Equal(t, original, data)
		require.Equal(t, !jsontext.Value(data).IsValid() || depth(string(data)) > 64, refusal.Code(err) == "bad-json")
		if err == nil {
			want, err := jcs.Transform(data)
			require.NoError(t, err)
			require.Equal(t, string(want), got)
		}
	})
}

type note struct {
	Text string `json:"text"`
}

func TestSignatureCoversWhatArrived(t *testing.T) {
	alice := testkit.Identity(t, "alice")
	bare, err := signed.Sign(alice, note{"hello"}, "sig")
	require.NoError(t, err)
	block, err := signed.SignBlock(alice, note{"hello"}, "sig")
	require.NoError(t, err)

	for start, want := range map[string]error{
		`{ `:            nil,
		`{"TEXT":"hi",`: refusal.ErrBadSignature,
		`{"n":0.5,`:     refusal.ErrBadCanonical,
	} {
		doc, err := signed.Parse(append([]byte(start), bare[1:]...))
		require.NoError(t, err)
		require.ErrorIs(t, doc.Verify("sig", alice.PublicKey()), want)
		require.Error(t, doc.Verify("sig", testkit.Identity(t, "bob").PublicKey()))

		doc, err = signed.Parse(append([]byte(start), block[1:]...))
		require.NoError(t, err)
		key, err := doc.VerifyBlock("sig")
		require.ErrorIs(t, err, want)
		require.Equal(t, want == nil, key == alice.PublicKey())
	}
}

func TestSignRefusesWhatCannotBeVerified(t *testing.T) {
	for _, document := range []string{`{}`, `[1]`, `{"sig":1}`, `{"n":0.5}`, `{"a":1,"a":1}`} {
		_, err := signed.Sign(testkit.Identity(t, "alice"), jsontext.Value(document), "sig")
		require.Error(t, err, document)
	}
}

func TestLookups(t *testing.T) {
	doc, err := signed.Parse([]byte(`{"n":1.2e1,"big":1e17,"s":"\u0041b","S":"other"}`))
	require.NoError(t, err)
	n, ok := doc.Get("n").Int()
	require.True(t, ok && n == 12)
	for _, name := range []string{"big", "s", "missing"} {
		_, ok = doc.Get(name).Int()
		require.False(t, ok, name)
	}
	var one [1]byte
	require.True(t, doc.Get("s").Hex(one[:]) && one[0] == 0xab)
	require.False(t, doc.Get("missing").Get("deeper").Is(""))
}

func Example() {
	alice, _ := keychain.Generate()
	data, _ := signed.Sign(alice, note{Text: "hello"}, "sig")

	doc, _ := signed.Parse(data)
	fmt.Println(doc.Verify("sig", alice.PublicKey()), doc.Get("text").Text())
	// Output: <nil> hello
}
