package signed

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"

	"github.com/pillar-go/pillar/internal/scratch"
	"github.com/pillar-go/pillar/refusal"
)

// Canonical marshals document and returns its canonical form.
func Canonical(document any) ([]byte, error) {
	value, err := marshal(document)
	if err != nil {
		return nil, err
	}
	return value.Canonical()
}

func marshal(document any) (*Value, error) {
	data, err := json.Marshal(document)
	if err != nil {
		return nil, refusal.ErrBadJSON.WithCause(err)
	}
	return Parse(data)
}

// Canonical returns the RFC 8785 form of v without the named top-level members.
// A fraction anywhere in v is [refusal.ErrBadCanonical].
func (v *Value) Canonical(without ...string) ([]byte, error) {
	return v.AppendCanonical(make([]byte, 0, len(v.Raw())), without...)
}

// UseCanonical lends [Value.Canonical] to use, which must not keep it.
func (v *Value) UseCanonical(use func(canonical []byte), without ...string) (err error) {
	scratch.With(len(v.Raw()), func(buffer []byte) {
		if buffer, err = v.AppendCanonical(buffer, without...); err == nil {
			use(buffer)
		}
	})
	return err
}

// AppendCanonical is [Value.Canonical] into a buffer of the caller's.
//
// Objects and strings without escapes are most of every real document, and need
// only be copied in order. The rest is read again.
func (v *Value) AppendCanonical(dst []byte, without ...string) ([]byte, error) {
	switch {
	case v == nil || v.fractional:
		return nil, refusal.ErrBadCanonical
	case !v.IsObject():
		return appendLeaf(dst, v.raw)
	}
	dst = append(dst, '{')
	start := len(dst)
	for i := range v.members {
		m := &v.members[i]
		if slices.Contains(without, string(m.name)) {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst, _ = jsontext.AppendQuote(dst, m.name) // Parse has ruled out invalid UTF-8.
		var err error
		if dst, err = m.value.AppendCanonical(append(dst, ':')); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

// compareNames orders UTF-8 names by their UTF-16 code units. That is the order
// of their bytes, except that U+E000 to U+FFFF, which begin with 0xEE or 0xEF,
// follow the surrogate pairs.
func compareNames(a, b []byte) int {
	rank := func(c byte) byte {
		if c == 0xEE || c == 0xEF {
			return c + 0x10
		}
		return c
	}
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return cmp.Compare(rank(a[i]), rank(b[i]))
		}
	}
	return cmp.Compare(len(a), len(b))
}

// rfc8785 makes the JSON library write what package jcs does, without building a
// tree: a stranger chooses this input. Parse has already refused repeated names.
var rfc8785 = json.JoinOptions(jsontext.CanonicalizeRawInts(true), jsontext.CanonicalizeRawFloats(true),
	jsontext.ReorderRawObjects(true), jsontext.AllowDuplicateNames(true))

func appendLeaf(dst, raw []byte) ([]byte, error) {
	if raw[0] == '"' && !hasEscape(raw) {
		return append(dst, raw...), nil
	}
	dst, err := jsontext.AppendFormat(dst, raw, rfc8785)
	if err != nil {
		return nil, refusal.ErrBadCanonical.WithCause(err)
	}
	return dst, nil
}
