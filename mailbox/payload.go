package mailbox

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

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

// payload is a JSON value whose members, if it is an object, can be added and
// taken out. What is left alone keeps its bytes.
type payload struct {
	// raw is nil once the members have changed.
	raw      []byte
	isObject bool
	members  []member
}

type member struct {
	name          string
	quoted, value []byte
}

func emptyObject() *payload { return &payload{isObject: true} }

// parsePayload is as lenient as a Node recipient.
func parsePayload(raw []byte) (*payload, error) {
	p := &payload{raw: raw}
	lenient := []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}
	if !jsontext.Value(raw).IsValid(lenient...) {
		return nil, refusal.ErrBadPayload
	}
	if p.isObject = jsontext.Value(raw).Kind() == '{'; !p.isObject {
		return p, nil
	}

	// The value is valid, so no read fails.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(raw), lenient...)
	next := func() []byte {
		value, _ := decoder.ReadValue()
		end := int(decoder.InputOffset())
		return raw[end-len(value) : end : end]
	}
	_, _ = decoder.ReadToken()
	for decoder.PeekKind() == '"' {
		quoted := next()
		p.members = append(p.members, member{name: unquote(quoted), quoted: quoted, value: next()})
	}
	return p, nil
}

// userPayload marshals what a caller wants to send.
func userPayload(value any) (*payload, error) {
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
	p, err := parsePayload(raw)
	if err != nil {
		return nil, err
	}
	for _, name := range reservedMembers {
		if p.get(name) != nil {
			return nil, ErrReservedMember.WithDetail(name)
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
func (p *payload) get(name string) []byte {
	for _, m := range slices.Backward(p.members) {
		if m.name == name {
			return m.value
		}
	}
	return nil
}

// take removes a member and returns its value.
func (p *payload) take(name string) []byte {
	value := p.get(name)
	if value != nil {
		p.raw, p.members = nil, slices.DeleteFunc(p.members, func(m member) bool { return m.name == name })
	}
	return value
}

// with returns a copy of an object with one more member.
func (p *payload) with(name string, value []byte) *payload {
	return &payload{isObject: true, members: append(slices.Clip(p.members), member{name, quote(name), value})}
}

func (p *payload) bytes() []byte {
	if p.raw != nil {
		return p.raw
	}
	out := []byte{'{'}
	for i, m := range p.members {
		if i > 0 {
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
