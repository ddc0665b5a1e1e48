package mailbox

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
)

// Policy says whose mail reaches handlers. Other mail is quarantined. Under
// every policy, an allowed sender passes and a blocked one does not, and the first
// ack and the first reply to one's own request pass.
type Policy string

// The policies.
const (
	// PolicyOpen admits everyone. It is the default.
	PolicyOpen Policy = "open"
	// PolicyDirectory admits the senders in the address book.
	PolicyDirectory Policy = "directory"
	// PolicyAllowlist admits only the senders that were allowed.
	PolicyAllowlist Policy = "allowlist"
)

// The reasons for which authentic mail is quarantined. Other mail has a refusal
// code for a reason.
const (
	reasonBlocked    = "blocked"
	reasonNotInBook  = "not-in-address-book"
	reasonNotAllowed = "not-on-allowlist"
)

const factPolicy fact[Policy] = "policy"

// ParsePolicy reads a policy's name as a person typed it.
func ParsePolicy(name string) (Policy, error) {
	policy := Policy(strings.ToLower(strings.TrimSpace(name)))
	if policy != PolicyOpen && policy != PolicyDirectory && policy != PolicyAllowlist {
		return "", fmt.Errorf("%.80q is not a policy; choose open, directory or allowlist", name)
	}
	return policy, nil
}

// Trust is a mailbox's policy and its lists.
type Trust struct {
	Policy  Policy           `json:"policy"`
	Allowed []keychain.UUAID `json:"allowed"`
	Blocked []keychain.UUAID `json:"blocked"`
}

// Trust returns the policy and the lists. A change to them holds, in every
// process, for all mail that arrives after it.
func (b *Mailbox) Trust(ctx context.Context) (Trust, error) {
	scan := func(row sqlitedb.Row) keychain.UUAID { return keychain.UUAID(row.Text(0)) }
	return view(ctx, b, func(tx *sqlitedb.Tx) (trust Trust, err error) {
		if trust.Policy, err = factPolicy.get(tx); err != nil {
			return trust, err
		}
		trust.Policy = cmp.Or(trust.Policy, PolicyOpen)
		if trust.Allowed, err = collect(tx, `SELECT uuaid FROM allowed ORDER BY 1`, scan); err != nil {
			return trust, err
		}
		trust.Blocked, err = collect(tx, `SELECT uuaid FROM blocked ORDER BY 1`, scan)
		return trust, err
	})
}

// SetPolicy changes the policy.
func (b *Mailbox) SetPolicy(ctx context.Context, policy Policy) error {
	policy, err := ParsePolicy(string(policy))
	if err != nil {
		return err
	}
	return b.write(ctx, func(tx *sqlitedb.Tx) error { return factPolicy.set(tx, policy) })
}

const (
	unallowKey = `DELETE FROM allowed WHERE substr(uuaid, -length(?2) - 1) = ':' || ?2 OR uuaid = ?1`
	unblockKey = `DELETE FROM blocked WHERE local_id = ?2 OR uuaid = ?1`
)

// Allow admits exactly this UUAID under every policy, and unblocks its key.
func (b *Mailbox) Allow(ctx context.Context, sender keychain.UUAID) error {
	return b.changeLists(ctx, sender, unblockKey, `REPLACE INTO allowed SELECT ?1 WHERE ?2 != ''`)
}

// Block quarantines the mail of this UUAID's key, under any prefix and also
// when it signs as someone's delegate.
func (b *Mailbox) Block(ctx context.Context, sender keychain.UUAID) error {
	return b.changeLists(ctx, sender, unallowKey, `REPLACE INTO blocked VALUES (?2, ?1)`)
}

// Unlist takes this UUAID's key off both lists, and so leaves it to the policy.
func (b *Mailbox) Unlist(ctx context.Context, sender keychain.UUAID) error {
	return b.changeLists(ctx, sender, unallowKey, unblockKey)
}

func (b *Mailbox) changeLists(ctx context.Context, sender keychain.UUAID, statements ...string) error {
	sender, err := keychain.ParseUUAID(sender.String())
	if err != nil {
		return err
	}
	return b.write(ctx, func(tx *sqlitedb.Tx) error { return execAll(tx, statements, sender.String(), sender.LocalID()) })
}

// Passes reports whether a sender would be admitted if policy were the mailbox's.
// With it a handler can hold part of its work to a stricter policy.
func (a *Agent) Passes(ctx context.Context, sender keychain.UUAID, policy Policy) (bool, error) {
	s, err := view(ctx, a.box, func(tx *sqlitedb.Tx) (standing, error) {
		return readStanding(tx, author{sender: sender, signer: sender})
	})
	return err == nil && policy.gate(s, a.book.Contains(sender)) == "", err
}

// author is who answers for an envelope.
type author struct{ sender, signer keychain.UUAID }

// standing is what the lists say about an author.
type standing struct{ allowed, blocked bool }

func readStanding(tx *sqlitedb.Tx, who author) (s standing, err error) {
	if s.allowed, err = exists(tx, `SELECT 1 FROM allowed WHERE uuaid = ?`, who.sender.String()); err != nil {
		return s, err
	}
	s.blocked, err = exists(tx, `SELECT 1 FROM blocked WHERE local_id IN (?, ?)`, who.sender.LocalID(), who.signer.LocalID())
	return s, err
}

// gate returns why the policy keeps a sender out, or "".
func (p Policy) gate(s standing, inBook bool) string {
	switch {
	case s.blocked:
		return reasonBlocked
	case s.allowed || p == "" || p == PolicyOpen:
		return ""
	case p != PolicyDirectory:
		return reasonNotAllowed
	case !inBook:
		return reasonNotInBook
	}
	return ""
}
