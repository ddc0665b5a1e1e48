package signed

import (
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/pillar-go/pillar/jcs"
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

// AppendCanonical is [Value.Canonical] into a buffer of the caller's.
//
// Strings without escapes and objects with plain ASCII names are most of every
// real document, and need only be copied in order. The rest goes through
// package jcs, which would cost more than the signature if it did all the work.
func (v *Value) AppendCanonical(dst []byte, without ...string) ([]byte, error) {
	switch {
	case v == nil || v.fractional:
		return nil, refusal.ErrBadCanonical
	case v.IsString() && !hasEscape(v.raw):
		return append(dst, v.raw...), nil
	case !v.IsObject():
		return appendTransformed(dst, v.raw)
	case !slices.ContainsFunc(v.members, hasOddName):
		return v.appendObject(dst, without, func(value *Value, dst []byte) ([]byte, error) {
			return value.AppendCanonical(dst)
		})
	}
	object, _ := v.appendObject(nil, without, func(value *Value, dst []byte) ([]byte, error) {
		return append(dst, value.raw...), nil
	})
	return appendTransformed(dst, object)
}

func (v *Value) appendObject(dst []byte, without []string, appendValue func(*Value, []byte) ([]byte, error)) ([]byte, error) {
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
		dst = append(append(dst, m.quotedName...), ':')
		var err error
		if dst, err = appendValue(&m.value, dst); err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

// hasOddName reports whether a name may need respelling, or may sort otherwise
// in UTF-16 than in bytes.
func hasOddName(m member) bool {
	return slices.ContainsFunc(m.quotedName, func(c byte) bool { return c == '\\' || c >= utf8.RuneSelf })
}

func appendTransformed(dst, raw []byte) ([]byte, error) {
	canonical, err := jcs.Transform(raw)
	if err != nil {
		return nil, refusal.ErrBadCanonical.WithCause(err)
	}
	return append(dst, canonical...), nil
}
