// Package wiretime reads and writes the times in Pillar documents, and the
// ids that begin with one.
package wiretime

import (
	"crypto/rand"
	"encoding/hex"
	"strconv"
	"strings"
	"time"
)

// Format writes t as UTC with three decimals.
func Format(t time.Time) string {
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

// Parse reads RFC 3339, or a bare date as midnight UTC. The result is UTC, cut
// to the millisecond.
func Parse(text string) (time.Time, bool) {
	if len(text) == len(time.DateOnly) {
		text += "T00:00:00Z"
	}
	// Package time also takes a one-digit hour, a decimal comma and an offset of 24
	// hours or 60 minutes, which other peers refuse.
	if strings.IndexByte(text, ':') != len("2006-01-02T15") || strings.Contains(text, ",") || offsetOverflows(text) {
		return time.Time{}, false
	}
	t, err := time.Parse(time.RFC3339, strings.ToUpper(text))
	return Truncate(t), err == nil
}

func offsetOverflows(text string) bool {
	offset := text[len(text)-len("+07:00"):]
	return (offset[0] == '+' || offset[0] == '-') && (offset[1:3] > "23" || offset[4:] > "59")
}

// Truncate cuts t to the precision of the wire, so that the inclusive end of a
// window covers its whole millisecond.
func Truncate(t time.Time) time.Time {
	return t.UTC().Truncate(time.Millisecond)
}

// NewID returns "<prefix>-<Unix ms, base 36>-<random hex>".
func NewID(prefix string, now time.Time, randomBytes int) string {
	random := make([]byte, randomBytes)
	rand.Read(random)
	return prefix + "-" + strconv.FormatInt(now.UnixMilli(), 36) + "-" + hex.EncodeToString(random)
}
