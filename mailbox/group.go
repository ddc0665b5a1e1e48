package mailbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
)

// maxMembersWithKeys is the size up to which every message to a group repeats its
// members' keys. In a larger one only "create" and "add" carry them.
const maxMembersWithKeys = 32

// maxGroupBytes bounds a payload times its copies, which are written in one transaction.
const maxGroupBytes = 64 << 20

// CreateGroup starts a group of this agent and the given peers, and tells them.
// It fails as [Agent.SendGroup] does; the group exists if it has an id.
func (a *Agent) CreateGroup(ctx context.Context, name string, members ...keychain.Peer) (Group, error) {
	var random [8]byte
	rand.Read(random[:])
	group := Group{ID: fmt.Sprintf("grp-%x", random), Name: name, Members: []keychain.UUAID{a.sender().UUAID}}
	group, _ = group.with(members)
	id, err := a.tellGroup(ctx, groupMail{group: group, op: GroupCreate, newcomers: members, payload: Text(name)})
	if id == "" {
		return Group{}, err
	}
	return group, err
}

// SendGroup sends each other member its own copy of payload, which has to be an
// object, and returns the id that the copies share. Of the options it heeds
// [WithKey] and [WithoutFrom]. The copies' payloads may have 64 MiB together.
//
// All copies enter the outbox together. The error is that of a copy which was
// refused or whose recipient's key is unknown, or else [ErrQueued]; if there is an
// id, the other copies are on their way.
func (a *Agent) SendGroup(ctx context.Context, groupID string, payload any, options ...SendOption) (messageID string, err error) {
	group, err := a.ownGroup(ctx, groupID)
	if err != nil {
		return "", err
	}
	return a.tellGroup(ctx, groupMail{group: group, payload: payload, options: options})
}

// AddToGroup adds members and tells everyone.
func (a *Agent) AddToGroup(ctx context.Context, groupID string, members ...keychain.Peer) error {
	group, err := a.ownGroup(ctx, groupID)
	if err != nil {
		return err
	}
	group, added := group.with(members)
	_, err = a.tellGroup(ctx, groupMail{group: group, op: GroupAdd, newcomers: members, payload: Text(strings.Join(uuaidStrings(added), ","))})
	return err
}

// RenameGroup changes a group's name and tells everyone.
func (a *Agent) RenameGroup(ctx context.Context, groupID, name string) error {
	group, err := a.ownGroup(ctx, groupID)
	if err != nil {
		return err
	}
	group.Name = name
	_, err = a.tellGroup(ctx, groupMail{group: group, op: GroupRename, payload: Text(name)})
	return err
}

// LeaveGroup asks the other members to take this agent off their rosters.
func (a *Agent) LeaveGroup(ctx context.Context, groupID string) error {
	group, err := a.ownGroup(ctx, groupID)
	if err != nil {
		return err
	}
	_, err = a.tellGroup(ctx, groupMail{group: group, op: GroupLeave, payload: Text("")})
	return err
}

func (g Group) with(peers []keychain.Peer) (_ Group, added []keychain.UUAID) {
	for _, peer := range peers {
		if !slices.Contains(g.Members, peer.UUAID) {
			g.Members, added = append(g.Members, peer.UUAID), append(added, peer.UUAID)
		}
	}
	return g, added
}

// sender is whom this agent's own mail comes from.
func (a *Agent) sender() keychain.Peer { return a.senderUnder(a.delegation) }

func (a *Agent) ownGroup(ctx context.Context, id string) (Group, error) {
	found, err := view(ctx, a.box, func(tx *sqlitedb.Tx) ([]Group, error) { return readGroups(tx, &a.vault, id) })
	if err != nil {
		return Group{}, err
	}
	if id == "" || len(found) == 0 || !slices.Contains(found[0].Members, a.sender().UUAID) {
		return Group{}, ErrUnknownGroup.WithCause(fmt.Errorf("%.80q", id))
	}
	return found[0], nil
}

// groupMail is a message to a group as that will be afterwards.
type groupMail struct {
	group     Group
	op        GroupOp
	newcomers []keychain.Peer
	payload   any
	options   []SendOption
}

func (a *Agent) tellGroup(ctx context.Context, mail groupMail) (messageID string, err error) {
	header := &groupHeader{
		Version: 1, ID: mail.group.ID, Name: mail.group.Name, Members: mail.group.Members,
		MessageID: wiretime.NewID("gm", time.Now(), 6), Op: mail.op,
	}
	o := applyOptions(KindMessage, mail.options)
	if o.kind != KindMessage {
		return "", fmt.Errorf("mailbox: mail to a group has the kind %q", KindMessage)
	}
	if o.key != "" {
		o.key = header.ID + " " + o.key
		header.MessageID = "gm" + a.vault.deriveID("group", "", o.key)[len("env"):len("env-01234567-0123456789ab")]
	}
	if err := header.validate(); err != nil {
		return "", err
	}
	recipients, unknown, err := a.resolveMembers(ctx, mail)
	if err != nil {
		return "", err
	}
	if mail.op == GroupCreate || mail.op == GroupAdd || len(header.Members) <= maxMembersWithKeys {
		header.Keys = map[keychain.UUAID]string{a.sender().UUAID: a.sender().PublicKey.String()}
		for _, peer := range recipients {
			header.Keys[peer.UUAID] = peer.PublicKey.String()
		}
	}
	content, err := groupPayload(header, mail.payload, len(recipients))
	if err != nil {
		return "", err
	}

	var copies []*outgoing
	err = a.box.write(ctx, func(tx *sqlitedb.Tx) (err error) {
		if copies, err = a.enqueueCopies(tx, content, recipients, o); err != nil {
			return err
		}
		_, err = header.apply(tx, &a.vault, a.sender().UUAID)
		return err
	}, topicOutbox)
	if err != nil {
		return "", err
	}
	return header.MessageID, a.awaitCopies(ctx, copies, unknown)
}

// resolveMembers returns the other members, and those of them without a key.
func (a *Agent) resolveMembers(ctx context.Context, mail groupMail) (recipients []keychain.Peer, unknown []keychain.UUAID, err error) {
	for _, member := range mail.group.Members {
		if member == a.sender().UUAID {
			continue
		}
		if i := slices.IndexFunc(mail.newcomers, func(p keychain.Peer) bool { return p.UUAID == member }); i >= 0 {
			recipients = append(recipients, mail.newcomers[i])
			continue
		}
		switch peer, err := a.Lookup(ctx, member.String()); {
		case errors.Is(err, ErrUnknownPeer):
			unknown = append(unknown, member)
		case err != nil:
			return nil, nil, err
		case peer.UUAID != member || !peer.PublicKey.Strict():
			unknown = append(unknown, member) // Another member's bad hint must not silence the group.
		default:
			recipients = append(recipients, peer)
		}
	}
	return recipients, unknown, nil
}

// groupPayload returns what each of so many copies holds.
func groupPayload(header *groupHeader, value any, copies int) (*payload, error) {
	headerJSON, err := marshal(header)
	if err != nil {
		return nil, err
	}
	content, err := userPayload(value)
	if err != nil {
		return nil, err
	}
	if err := content.requireObject("mail to a group"); err != nil {
		return nil, err
	}
	if size := content.size(); size > maxGroupBytes/max(copies, 1) {
		return nil, tooLarge("%d copies of %d bytes are over the %d MiB that one message to a group may have; send each member its own",
			copies, size, maxGroupBytes>>20)
	}
	return content.with(memberGroup, headerJSON), nil
}

// enqueueCopies seals within the transaction, so that one copy at a time is in
// memory. It returns them without their bodies.
func (a *Agent) enqueueCopies(tx *sqlitedb.Tx, content *payload, recipients []keychain.Peer, o sendOptions) (copies []*outgoing, err error) {
	for _, to := range recipients {
		d, err := a.compose(to, nil, o)
		if err != nil {
			return nil, err
		}
		d.payload = content
		mail, err := a.seal(d)
		if err != nil {
			return nil, err
		}
		mail.inGroup = true
		if _, err := a.enqueue(tx, mail); err != nil {
			return nil, err
		}
		if !mail.travelsAsBlob() {
			mail.envelope, mail.payload = nil, nil
		}
		copies = append(copies, mail)
	}
	return copies, nil
}

func (a *Agent) awaitCopies(ctx context.Context, copies []*outgoing, unknown []keychain.UUAID) error {
	var failed error
	if len(unknown) > 0 {
		failed = ErrUnknownPeer.WithCause(fmt.Errorf("no copy went to %s", joinUUAIDs(unknown)))
	}
	for _, c := range copies {
		switch err := a.awaitAcceptance(ctx, c); {
		case errors.Is(err, ErrQueued):
			return cmp.Or(failed, err) // The rest would wait for the same carriers.
		case err != nil && failed == nil:
			failed = fmt.Errorf("%w (the copy for %s)", err, c.peer)
		}
	}
	return failed
}
