// Package printable keeps other people's text from acting as anything but
// text in a terminal, a log or a refusal code.
package printable

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line turns line breaks, control characters and direction overrides into
// spaces.
func Line(text string) string {
	return strings.Map(func(r rune) rune {
		if active(r) {
			return ' '
		}
		return r
	}, text)
}

// Lines is [Line] for text that may keep its newlines and tabs.
func Lines(text string) string {
	return strings.Map(func(r rune) rune {
		if active(r) && r != '\n' && r != '\t' {
			return ' '
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}

// Cut is [Line] held to limit bytes, without splitting a character.
func Cut(text string, limit int) string {
	text = Line(text[:min(len(text), limit+utf8.UTFMax)])
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "")
}

func active(r rune) bool {
	if r <= unicode.MaxLatin1 {
		return unicode.IsControl(r)
	}
	return unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}
