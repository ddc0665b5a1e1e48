package vda

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strings"

	"github.com/pillar-go/pillar/escrow"
)

// decodeTyped reads JSON that nobody signed, and names the member at fault. Names
// match in any case, or else a "Reference" would be dropped without a word.
func decodeTyped(data []byte, out any) error {
	err := json.Unmarshal(data, out, asTyped, json.MatchCaseInsensitiveNames(true))
	fault, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err
	case fault.Err != nil:
		return fmt.Errorf("%s: %w", fault.JSONPointer.LastToken(), fault.Err)
	}
	return fmt.Errorf("%s: need a JSON %s", fault.JSONPointer.LastToken(), fault.GoType.Kind())
}

// asTyped reads amounts and hashes more freely than their own methods, which are
// meant for signed bytes.
var asTyped = json.WithUnmarshalers(json.JoinUnmarshalers(
	json.UnmarshalFunc(func(data []byte, amount *escrow.Amount) (err error) {
		if *amount, err = escrow.ParseAmount(textOf(data)); err != nil {
			return fmt.Errorf("need a whole number of the smallest unit, in digits only; got %.40s", data)
		}
		return nil
	}),
	json.UnmarshalFunc(func(data []byte, hash *Hash) error {
		digits := strings.TrimPrefix(strings.TrimPrefix(fold(textOf(data)), "sha256:"), "0x")
		return hash.UnmarshalText([]byte(digits))
	}),
))

// textOf returns a JSON string's content, and any other value as it is written.
func textOf(data []byte) string {
	if text, err := jsontext.AppendUnquote(nil, data); err == nil {
		return string(text)
	}
	return string(data)
}
