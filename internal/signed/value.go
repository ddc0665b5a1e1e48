package signed

import (
	"bytes"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
)

// Value is a parsed JSON value. A nil Value stands for a missing member, and
// its methods report "not there", so lookups can be chained.
type Value struct {
	raw []byte
	// members are those of an object, in canonical order.
	members []member
	// fractional is set if a number in the value fails isWhole.
	fractional bool
}

type member struct {
	name  []byte
	value Value
}

func sortedMembers(members []member) []member {
	members = slices.Clone(members)
	slices.SortFunc(members, func(a, b member) int { return compareNames(a.name, b.name) })
	return members
}

// Get returns the member with exactly this name, or nil.
func (v *Value) Get(name string) *Value {
	if v == nil {
		return nil
	}
	for i := range v.members {
		if string(v.members[i].name) == name {
			return &v.members[i].value
		}
	}
	return nil
}

// Raw returns the value's text as it arrived.
func (v *Value) Raw() []byte {
	if v == nil {
		return nil
	}
	return v.raw
}

func (v *Value) kind() jsontext.Kind { return jsontext.Value(v.Raw()).Kind() }

// IsObject reports whether v is an object.
func (v *Value) IsObject() bool { return v.kind() == jsontext.KindBeginObject }

// IsArray reports whether v is an array.
func (v *Value) IsArray() bool { return v.kind() == jsontext.KindBeginArray }

// IsString reports whether v is a string.
func (v *Value) IsString() bool { return v.kind() == jsontext.KindString }

// IsTrue reports whether v is the literal true.
func (v *Value) IsTrue() bool { return v.kind() == jsontext.KindTrue }

// Bytes returns the content of a string, or nil for any other value. It may
// point into the document.
func (v *Value) Bytes() []byte {
	if !v.IsString() {
		return nil
	}
	return unquote(v.raw)
}

// Text returns the content of a string, or "" for any other value.
func (v *Value) Text() string { return string(v.Bytes()) }

// Is reports whether v is the string text.
func (v *Value) Is(text string) bool { return v.IsString() && string(v.Bytes()) == text }

// Describe returns v as it is echoed in a refusal code.
func (v *Value) Describe() string {
	switch {
	case v == nil:
		return "undefined"
	case v.IsString():
		return v.Text()
	}
	return string(v.raw)
}

// Int returns a whole number of at most 2^53, however it is spelled.
func (v *Value) Int() (int64, bool) {
	if v.kind() != jsontext.KindNumber || v.fractional {
		return 0, false
	}
	f, _ := strconv.ParseFloat(string(v.raw), 64) // Parse has vouched for it.
	return int64(f), math.Abs(f) <= 1<<53
}

// Time returns the time in a string.
func (v *Value) Time() (time.Time, bool) { return wiretime.Parse(v.Text()) }

// Hex fills dst from a string of exactly twice as many hex digits.
func (v *Value) Hex(dst []byte) bool {
	digits := v.Bytes()
	if len(digits) != hex.EncodedLen(len(dst)) {
		return false
	}
	_, err := hex.Decode(dst, digits)
	return err == nil
}

// PublicKey returns the key in a string of 64 hex digits, strict or not.
func (v *Value) PublicKey() (key keychain.PublicKey, ok bool) {
	ok = v.Hex(key[:])
	return key, ok
}

// Decode unmarshals v into out, matching member names by exact case.
func (v *Value) Decode(out any) error { return json.Unmarshal(v.Raw(), out) }

func unquote(quoted []byte) []byte {
	if !hasEscape(quoted) {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // Parse has vouched for it.
	return text
}

func hasEscape(quoted []byte) bool { return bytes.IndexByte(quoted, '\\') >= 0 }
