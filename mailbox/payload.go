package mailbox

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"slices"

	"github.com/pillar-go/pillar/refusal"
)

// The members of a payload that belong to Pillar.
const (
	memberFrom     = "_from"
	memberValue    = "_value"
	memberError    = "_error"
	memberDeadline = "_deadline"
	memberGroup    = "_group"

	defaultReplyMember = "inReplyTo"
)

var reservedMembers = []string{memberFrom, memberValue, memberError, memberDeadline, memberGroup}

// Text is the payload {"text": ...}, which every Pillar program can show.
type Text string

// MarshalJSON writes the object.
func (t Text) MarshalJSON() ([]byte, error) {
	return marshal(struct {
		Text string `json:"text"`
	}{string(t)})
}

// UnmarshalJSON reads the object.
func (t *Text) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &struct {
		Text *string `json:"text"`
	}{(*string)(t)})
}

// maxIndexed is how many members are remembered. A wider object is read again for
// each look, since its index would be many times its size.
const maxIndexed = 1024

// payload is a JSON value whose members, if it is an object, can be added and
// taken out. What is left alone keeps its bytes.
type payload struct {
	raw      []byte
	isObject bool
	// index has the members of raw, unless that is wide.
	index []member
	wide  bool

	taken []string
	added []member
}

type member struct{ name, quoted, value []byte }

func (m member) is(name string) bool { return string(m.name) == name }

func emptyObject() *payload { return &payload{raw: []byte("{}"), isObject: true} }

// lenient is as lenient as a Node recipient.
var lenient = []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}

func parsePayload(raw []byte) (*payload, error) {
	if !jsontext.Value(raw).IsValid(lenient...) {
		return nil, refusal.ErrBadPayload
	}
	p := &payload{raw: raw, isObject: jsontext.Value(raw).Kind() == '{'}
	if !p.isObject {
		return p, nil
	}
	for m := range p.scan {
		if p.wide = len(p.index) == maxIndexed; p.wide {
			p.index = nil
			break
		}
		p.index = append(p.index, m)
	}
	return p, nil
}

// scan yields the members of raw. That is a valid object, so no read fails.
func (p *payload) scan(yield func(member) bool) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(p.raw), lenient...)
	next := func() []byte {
		value, _ := decoder.ReadValue()
		end := int(decoder.InputOffset())
		return p.raw[end-len(value) : end : end]
	}
	_, _ = decoder.ReadToken()
	for decoder.PeekKind() == '"' {
		quoted := next()
		name := quoted[1 : len(quoted)-1]
		if bytes.IndexByte(name, '\\') >= 0 {
			name = []byte(unquote(quoted))
		}
		if !yield(member{name: name, quoted: quoted, value: next()}) {
			return
		}
	}
}

// members yields the members that the payload has now, in order.
func (p *payload) members(yield func(member) bool) {
	offer := func(m member) bool { return slices.ContainsFunc(p.taken, m.is) || yield(m) }
	if p.wide {
		for m := range p.scan {
			if !offer(m) {
				return
			}
		}
	}
	for _, list := range [...][]member{p.index, p.added} {
		for _, m := range list {
			if !offer(m) {
				return
			}
		}
	}
}

// userPayload marshals what a caller wants to send.
func userPayload(value any) (*payload, error) {
	if text, ok := value.(Text); ok { // Its MarshalJSON would cost three more copies.
		if err := checkBlobSize(len(text)); err != nil {
			return nil, err
		}
		return emptyObject().with("text", quote(string(text))), nil
	}
	raw, verbatim := value.(json.RawMessage)
	if value == nil || verbatim && len(raw) == 0 {
		return emptyObject(), nil
	}
	if !verbatim {
		var err error
		if raw, err = marshal(value); err != nil {
			return nil, refusal.ErrBadPayload.WithCause(err)
		}
	}
	if err := checkBlobSize(len(raw)); err != nil {
		return nil, err
	}
	p, err := parsePayload(raw)
	if err != nil {
		return nil, err
	}
	for m := range p.members {
		if slices.ContainsFunc(reservedMembers, m.is) {
			return nil, ErrReservedMember.WithDetail(string(m.name))
		}
	}
	return p, nil
}

// marshal is json.Marshal without the escapes for HTML, which only cost room.
func marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// unquote returns the text of a JSON string, or "" for any other value.
func unquote(value []byte) string {
	if len(value) == 0 || value[0] != '"' {
		return ""
	}
	text, _ := jsontext.AppendUnquote(nil, value) // Invalid UTF-8 is replaced.
	return string(text)
}

func quote(text string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, text) // Invalid UTF-8 is replaced.
	return quoted
}

// get returns the value of the last member with this name, as JavaScript would.
func (p *payload) get(name string) (value []byte) {
	for m := range p.members {
		if m.is(name) {
			value = m.value
		}
	}
	return value
}

// take removes a member and returns its value.
func (p *payload) take(name string) []byte {
	value := p.get(name)
	if value != nil {
		p.taken = append(slices.Clip(p.taken), name)
	}
	return value
}

// with returns a copy of an object with one more member.
func (p *payload) with(name string, value []byte) *payload {
	more := *p
	more.added = append(slices.Clip(p.added), member{[]byte(name), quote(name), value})
	return &more
}

// pieces returns, without a copy, the JSON of a payload from which nothing was taken.
func (p *payload) pieces() [][]byte {
	if len(p.added) == 0 {
		return [][]byte{p.raw}
	}
	pieces := [][]byte{p.raw[:bytes.LastIndexByte(p.raw, '}')]}
	for i, m := range p.added {
		if i > 0 || p.wide || len(p.index) > 0 {
			pieces = append(pieces, []byte(","))
		}
		pieces = append(pieces, m.quoted, []byte(":"), m.value)
	}
	return append(pieces, []byte("}"))
}

func (p *payload) size() (size int) {
	for _, piece := range p.pieces() {
		size += len(piece)
	}
	return size
}

func (p *payload) bytes() []byte {
	if len(p.added) == 0 {
		return p.raw
	}
	return bytes.Join(p.pieces(), nil)
}

// consume returns the JSON of a payload to which nothing was added. It overwrites
// what was parsed, and so is the payload's last use.
func (p *payload) consume() []byte {
	if len(p.taken) == 0 {
		return p.raw
	}
	out := append(p.raw[:0], '{')
	for m := range p.members {
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(append(append(out, m.quoted...), ':'), m.value...)
	}
	return append(out, '}')
}

func (p *payload) requireObject(what string) error {
	if !p.isObject {
		return refusal.ErrBadPayload.WithCause(fmt.Errorf("%s needs a payload that is a JSON object", what))
	}
	return nil
}
