package mailbox

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
)

const (
	maxGroupMembers = 256
	maxGroupName    = 100
)

var groupIDPattern = regexp.MustCompile(`^grp-[0-9a-f]{16}$`)

// Group is a list of agents that each get their own copy of a message. Every
// member keeps its own roster, and any member can add to it.
type Group struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Members includes this agent until it leaves.
	Members []keychain.UUAID `json:"members"`
}

// GroupOp is a change to a group.
type GroupOp string

// The changes to a group.
const (
	GroupCreate GroupOp = "create"
	GroupRename GroupOp = "rename"
	GroupAdd    GroupOp = "add"
	GroupLeave  GroupOp = "leave"
)

// GroupTag says which group a message went to.
type GroupTag struct {
	ID string `json:"id"`
	// Name is what the sender calls the group.
	Name string `json:"name"`
	// MessageID is the same in every member's copy.
	MessageID string `json:"messageId"`
	// Op is set if the message announces a change.
	Op GroupOp `json:"op,omitempty"`
}

// groupHeader is the member "_group", version 1.
type groupHeader struct {
	Version   int                       `json:"v"`
	ID        string                    `json:"id"`
	Name      string                    `json:"name"`
	Members   []keychain.UUAID          `json:"members"`
	MessageID string                    `json:"msgId"`
	Keys      map[keychain.UUAID]string `json:"keys,omitempty"`
	Op        GroupOp                   `json:"op,omitempty"`
}

// parseGroupHeader returns nil for anything but a sound header of version 1.
func parseGroupHeader(p *payload) *groupHeader {
	value := p.get(memberGroup)
	if value == nil {
		return nil
	}
	var h groupHeader
	if json.Unmarshal(value, &h) != nil || h.validate() != nil {
		return nil
	}
	return &h
}

func (h *groupHeader) validate() error {
	switch {
	case h.Version != 1 || !groupIDPattern.MatchString(h.ID):
		return ErrUnknownGroup
	case utf8.RuneCountInString(h.Name) > maxGroupName:
		return fmt.Errorf("mailbox: a group's name has at most %d characters", maxGroupName)
	case len(h.Members) > maxGroupMembers:
		return fmt.Errorf("mailbox: a group has at most %d members", maxGroupMembers)
	case slices.ContainsFunc(h.Members, func(member keychain.UUAID) bool { return !member.Valid() }):
		return fmt.Errorf("mailbox: a member of group %s is no UUAID", h.ID)
	}
	return nil
}

func (h *groupHeader) tag() *GroupTag {
	return &GroupTag{ID: h.ID, Name: h.Name, MessageID: h.MessageID, Op: h.Op}
}

// apply changes the stored roster as a header from sender says, and reports
// whether sender had the right.
func (h *groupHeader) apply(tx *sqlitedb.Tx, v *vault, sender keychain.UUAID) (isMember bool, err error) {
	stored, err := readGroups(tx, v, h.ID)
	if err != nil {
		return false, err
	}
	group, roster := Group{Name: h.Name}, h.Members
	if len(stored) > 0 {
		group, roster = stored[0], stored[0].Members
	}
	if !slices.Contains(roster, sender) {
		return false, nil
	}
	if h.Op != GroupLeave || len(stored) == 0 {
		for _, member := range h.Members {
			if len(group.Members) < maxGroupMembers && !slices.Contains(group.Members, member) {
				group.Members = append(group.Members, member)
			}
		}
	}
	switch h.Op {
	case GroupLeave:
		group.Members = slices.DeleteFunc(group.Members, func(member keychain.UUAID) bool { return member == sender })
	case GroupCreate, GroupRename:
		group.Name = h.Name
	}
	for _, member := range group.Members {
		if err := h.learnHint(tx, member); err != nil {
			return false, err
		}
	}
	return true, tx.Exec(`REPLACE INTO rosters VALUES (?, ?, ?)`, h.ID, v.sealText(group.Name, h.ID), joinUUAIDs(group.Members))
}

func (h *groupHeader) learnHint(tx *sqlitedb.Tx, member keychain.UUAID) error {
	var key keychain.PublicKey
	if key.UnmarshalText([]byte(h.Keys[member])) != nil || !key.Owns(member) {
		return nil
	}
	return learnKey(tx, keychain.Peer{UUAID: member, PublicKey: key})
}

func applyGroupMail(tx *sqlitedb.Tx, v *vault, in *arrival) error {
	header := parseGroupHeader(in.content)
	if header == nil || in.kind != KindMessage {
		return nil
	}
	if isMember, err := header.apply(tx, v, in.peer.UUAID); !isMember {
		return err
	}
	return tx.Exec(`UPDATE bodies SET in_group = 1 WHERE seq = ?`, in.seq)
}

// joinUUAIDs relies on a UUAID having no space in it.
func joinUUAIDs(members []keychain.UUAID) string {
	return strings.Join(uuaidStrings(members), " ")
}

func uuaidStrings(members []keychain.UUAID) []string {
	texts := make([]string, len(members))
	for i, member := range members {
		texts[i] = member.String()
	}
	return texts
}

// readGroups returns the group with this id, or all for "".
func readGroups(tx *sqlitedb.Tx, v *vault, id string) ([]Group, error) {
	query := `SELECT id, name, members FROM rosters WHERE id = ?`
	if id == "" {
		query = `SELECT id, name, members FROM rosters WHERE id > ?`
	}
	return collect(tx, query, func(row sqlitedb.Row) Group {
		group := Group{ID: row.Text(0), Name: v.openText(row.Bytes(1), row.Text(0))}
		for member := range strings.FieldsSeq(row.Text(2)) {
			group.Members = append(group.Members, keychain.UUAID(member))
		}
		return group
	}, id)
}

// Groups returns the groups that the mailbox knows of, by name. Whoever passes
// the policy can start one, so only an id tells two apart.
func (b *Mailbox) Groups(ctx context.Context) ([]Group, error) {
	groups, err := view(ctx, b, func(tx *sqlitedb.Tx) ([]Group, error) { return readGroups(tx, b.vault.Load(), "") })
	slices.SortFunc(groups, func(x, y Group) int { return cmp.Or(cmp.Compare(x.Name, y.Name), cmp.Compare(x.ID, y.ID)) })
	return groups, err
}
