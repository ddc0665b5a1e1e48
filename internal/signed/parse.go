// Package signed reads, signs and verifies Pillar's signed JSON documents.
//
// A signature is Ed25519 over the RFC 8785 form of a document without its
// signature member. It is checked against the document that arrived, unknown
// members included: [Parse] it, [Value.Verify] it, and only then
// [Value.Decode] it.
package signed

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/pillar-go/pillar/refusal"
)

const maxDepth = 64

var (
	errTooDeep      = errors.New("nested deeper than 64 levels")
	errTrailingData = errors.New("more text follows the JSON value")
)

// parser reads a document in one pass. Parsers are pooled for the sake of the
// decoder's table of member names and the scratch stack.
type parser struct {
	decoder jsontext.Decoder
	input   bytes.Buffer
	data    []byte
	// open holds the members of every object that has not ended yet.
	open []member
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

// Parse reads one JSON value. Repeated member names, lone surrogates, invalid
// UTF-8 and nesting deeper than 64 are [refusal.ErrBadJSON]. The result points
// into data.
func Parse(data []byte) (*Value, error) {
	p := parsers.Get().(*parser)
	defer p.release()
	p.reset(data)

	value, err := p.value(true)
	if err != nil {
		return nil, refusal.ErrBadJSON.WithCause(err)
	}
	if _, err := p.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, refusal.ErrBadJSON.WithCause(errTrailingData)
	}
	return &value, nil
}

// reset goes through a bytes.Buffer, which the decoder reads without copying.
func (p *parser) reset(data []byte) {
	p.data = data
	p.input = *bytes.NewBuffer(data)
	p.decoder.Reset(&p.input)
}

func (p *parser) release() {
	p.reset(nil)
	if cap(p.open) > 256 {
		return // Do not let one huge document pin its memory.
	}
	clear(p.open[:cap(p.open)])
	p.open = p.open[:0]
	parsers.Put(p)
}

// value reads the next value. Objects inside arrays are checked but not
// indexed, since nothing looks their members up.
func (p *parser) value(index bool) (Value, error) {
	kind := p.decoder.PeekKind()
	if kind == jsontext.KindBeginObject || kind == jsontext.KindBeginArray {
		return p.container(index && kind == jsontext.KindBeginObject)
	}
	raw, err := p.scalar()
	return Value{raw: raw, fractional: kind == jsontext.KindNumber && !isWhole(raw)}, err
}

func (p *parser) scalar() ([]byte, error) {
	raw, err := p.decoder.ReadValue()
	end := int(p.decoder.InputOffset())
	return p.data[end-len(raw) : end : end], err
}

func (p *parser) container(index bool) (Value, error) {
	opening, err := p.decoder.ReadToken()
	if err != nil {
		return Value{}, err
	}
	if p.decoder.StackDepth() > maxDepth {
		return Value{}, errTooDeep
	}
	isObject := opening.Kind() == jsontext.KindBeginObject
	start, first := int(p.decoder.InputOffset())-1, len(p.open)

	var container Value
	for p.more() {
		var quotedName []byte
		if isObject {
			if quotedName, err = p.scalar(); err != nil {
				return Value{}, err
			}
		}
		item, err := p.value(index)
		if err != nil {
			return Value{}, err
		}
		container.fractional = container.fractional || item.fractional
		if index {
			p.push(member{name: unquote(quotedName), value: item})
		}
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return Value{}, err
	}

	end := int(p.decoder.InputOffset())
	container.raw = p.data[start:end:end]
	container.members = sortedMembers(p.open[first:])
	p.open = p.open[:first]
	return container, nil
}

// push doubles the stack, where append would copy a huge one five times over.
func (p *parser) push(m member) {
	if len(p.open) == cap(p.open) {
		p.open = slices.Grow(p.open, len(p.open)+1)
	}
	p.open = append(p.open, m)
}

// more reports whether the open container goes on. On a syntax error it says
// no, and reading the closing token reports the error.
func (p *parser) more() bool {
	kind := p.decoder.PeekKind()
	return kind != jsontext.KindEndObject && kind != jsontext.KindEndArray && kind != jsontext.KindInvalid
}
