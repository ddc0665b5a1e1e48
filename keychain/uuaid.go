package keychain

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pillar-go/pillar/refusal"
)

const (
	scheme       = "uuaid"
	maxUUAIDSize = 256
)

// UUAID names an agent: "uuaid:<namespace>:<type>:<local id>".
//
// Only the local id is bound to a key, so one key owns any number of UUAIDs.
// Count budgets and blocks by [UUAID.LocalID]; grant trust by the whole name.
type UUAID string

// ParseUUAID reads a UUAID that a person typed or pasted. It drops surrounding
// space and puts the local id in lower case.
func ParseUUAID(text string) (UUAID, error) {
	text = strings.TrimSpace(text)
	if !UUAID(text).Valid() {
		return "", refusal.ErrBadUUAID.WithCause(fmt.Errorf("got %.80q", text))
	}
	localID := UUAID(text).LocalID()
	return UUAID(strings.TrimSuffix(text, localID) + strings.ToLower(localID)), nil
}

// Valid reports whether u has four segments, none of them empty, and is at
// most 256 bytes of printable text without spaces.
func (u UUAID) Valid() bool {
	namespace, objectType, localID := u.split()
	if namespace == "" || objectType == "" || localID == "" || len(u) > maxUUAIDSize {
		return false
	}
	return !strings.ContainsFunc(string(u), func(r rune) bool {
		return r == ' ' || r == utf8.RuneError || !unicode.IsPrint(r)
	})
}

// Namespace returns the second segment, or "" if u is not a UUAID.
func (u UUAID) Namespace() string {
	namespace, _, _ := u.split()
	return namespace
}

// Type returns the third segment, or "" if u is not a UUAID.
func (u UUAID) Type() string {
	_, objectType, _ := u.split()
	return objectType
}

// LocalID returns the last segment, or "" if u is not a UUAID.
func (u UUAID) LocalID() string {
	_, _, localID := u.split()
	return localID
}

// String returns u as a plain string.
func (u UUAID) String() string { return string(u) }

func (u UUAID) split() (namespace, objectType, localID string) {
	rest, ok := strings.CutPrefix(string(u), scheme+":")
	if !ok || strings.Count(rest, ":") != 2 {
		return "", "", ""
	}
	namespace, rest, _ = strings.Cut(rest, ":")
	objectType, localID, _ = strings.Cut(rest, ":")
	return namespace, objectType, localID
}
