package mailbox

import (
	"slices"
	"strings"

	"github.com/pillar-go/pillar/envelope"
)

// The kinds that mean something to an agent. Any other is the application's.
const (
	// KindMessage is the default of [Agent.Send].
	KindMessage = envelope.DefaultKind
	// KindRequest is the default of [Agent.Ask]. "request:<method>" is a request too.
	KindRequest = "request"
	KindAck     = "ack"
	KindReply   = "reply"
)

// Patterns for [Agent.Handle]. The narrowest that fits takes the mail.
const (
	// AnyRequest stands for "request" and every "request:<method>".
	AnyRequest = "request:*"
	// AnyKind stands for all mail, acks and replies included.
	AnyKind = "*"
)

func isRequest(kind string) bool {
	return kind == KindRequest || strings.HasPrefix(kind, KindRequest+":")
}

func isAnswer(kind string) bool { return kind == KindAck || kind == KindReply }

// patternsFor lists the patterns that fit a kind, narrowest first.
func patternsFor(kind string) []string {
	if isRequest(kind) {
		return []string{kind, AnyRequest, AnyKind}
	}
	return []string{kind, AnyKind}
}

// patterns are those that an agent has handlers for.
type patterns []string

// factHandledKinds tells a process without handlers what mail waits for one.
const factHandledKinds fact[patterns] = "handled-kinds"

func (p patterns) cover(kind string) bool {
	return slices.ContainsFunc(patternsFor(kind), func(pattern string) bool { return slices.Contains(p, pattern) })
}
