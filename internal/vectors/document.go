package vectors

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/pillar-go/pillar/refusal"
)

// Member is a place in a document, as a dotted path, and the JSON type that
// belongs there.
type Member struct {
	Path string
	Kind jsontext.Kind
}

// Strings returns the members with the given paths, all of which hold strings.
func Strings(paths ...string) []Member {
	members := make([]Member, len(paths))
	for i, path := range paths {
		members[i] = Member{Path: path, Kind: jsontext.KindString}
	}
	return members
}

// Blame maps a code, less its detail, to the members whose fault it reports.
type Blame map[string][]Member

// JudgeDocument is [Case.Judge] for a case about a signed document. Any refusal
// is right if the document repeats a member, or if a member that upstream's code
// blames is missing or of the wrong type.
func (c Case) JudgeDocument(tb testing.TB, code, document string, blame Blame) bool {
	tb.Helper()
	var parsed any
	err := json.Unmarshal([]byte(document), &parsed, jsontext.AllowInvalidUTF8(true))
	family, detail := splitCode(c.Reason)
	mistyped := slices.ContainsFunc(blame[family], func(m Member) bool { return !m.isIn(jsontext.Value(document)) })
	c.Throws = c.Throws || mistyped || errors.Is(err, jsontext.ErrDuplicateName)
	if detail != "" {
		c.Reason = c.Reason[:len(family)+1] + strings.TrimPrefix(new(refusal.Error).WithDetail(detail).Code, ":")
	}
	return c.Judge(tb, code)
}

// splitCode takes the fault after "delegation-invalid:" for part of the family.
func splitCode(code string) (family, detail string) {
	fault := strings.TrimPrefix(code, refusal.ErrDelegationInvalid.Code+":")
	end := strings.IndexAny(fault, ": ")
	if end < 0 {
		return code, ""
	}
	return code[:len(code)-len(fault)+end], fault[end+1:]
}

func (m Member) isIn(value jsontext.Value) bool {
	for name := range strings.SplitSeq(m.Path, ".") {
		var object map[string]jsontext.Value
		if json.Unmarshal(value, &object, jsontext.AllowInvalidUTF8(true)) != nil {
			return false
		}
		value = object[name]
	}
	return value.Kind() == m.Kind
}

// DelegationBlame is the [Blame] of a delegation document.
var DelegationBlame = Blame{
	"bad-version":             Strings("version"),
	"bad-principal-pubkey":    Strings("principalPublicKey"),
	"bad-delegate-pubkey":     Strings("delegatePublicKey"),
	"principal-uuaid-binding": Strings("principal"),
	"delegate-uuaid-binding":  Strings("delegate"),
	"bad-kinds":               {{Path: "kinds", Kind: jsontext.KindBeginArray}},
	"bad-time":                Strings("notBefore", "notAfter"),
	"empty-window":            Strings("notBefore", "notAfter"),
	"not-yet-valid":           Strings("notBefore"),
	"expired":                 Strings("notAfter"),
	"bad-signature-shape":     Strings("signature.alg", "signature.publicKey", "signature.signature"),
}
