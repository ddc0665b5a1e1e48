package jcs_test

import (
	"encoding/json/jsontext"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pillar-go/pillar/internal/vectors"
	"github.com/pillar-go/pillar/jcs"
)

type vector struct {
	vectors.Case
	Input     string `json:"input"`
	Canonical string `json:"canonical"`
	Error     string `json:"error"`
}

func TestVectors(t *testing.T) {
	cases, _ := vectors.Load[vector](t, "jcs.json")
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			got, err := jcs.Transform([]byte(c.Input))
			switch {
			case c.Error == "syntax", c.MustRefuse(), c.Error == "value" && overflows(c.Input):
				require.Error(t, err)
			case c.Error == "value": // Only signed documents refuse a fraction.
				require.NoError(t, err)
				require.JSONEq(t, c.Input, string(got))
			case err == nil || c.MustAccept():
				require.NoError(t, err)
				require.Equal(t, c.Canonical, string(got))
			}
		})
	}
}

func overflows(document string) bool {
	decoder := jsontext.NewDecoder(strings.NewReader(document))
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return false
		}
		if n, _ := strconv.ParseFloat(token.String(), 64); token.Kind() == jsontext.KindNumber && math.IsInf(n, 0) {
			return true
		}
	}
}

func TestRefusesWhatHasNoForm(t *testing.T) {
	for _, input := range []string{`"\ud800"`, `"\udc00\ud800"`, "\"\xff\"", `{"a":1,"\u0061":2}`, `[1e999]`, strings.Repeat("[", 1<<20)} {
		_, err := jcs.Transform([]byte(input))
		require.Error(t, err, "%.20q", input)
	}
}

// FuzzTransform compares with a second implementation of RFC 8785.
func FuzzTransform(f *testing.F) {
	cases, _ := vectors.Load[vector](f, "jcs.json")
	for _, c := range cases {
		f.Add(c.Input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		got, err := jcs.Transform([]byte(input))
		want := jsontext.Value(input)
		if want.Canonicalize() != nil || overflows(input) {
			require.Error(t, err)
			return
		}
		require.NoError(t, err)
		require.Equal(t, string(want), string(got))
	})
}

func ExampleTransform() {
	canonical, err := jcs.Transform([]byte(`{"b": 1.50, "a": [1e3, "\u00e9"]}`))
	fmt.Println(string(canonical), err)
	// Output: {"a":[1000,"é"],"b":1.5} <nil>
}
