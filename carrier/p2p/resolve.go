package p2p

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/pillar-go/pillar/keychain"
)

// newerProfileWait is how long Resolve goes on asking once it has an answer, so that
// one silent peer does not hold it up.
const newerProfileWait = time.Second

// Resolve returns the newest profile that the network has of an agent, and never an
// older one than it has returned before. A profile outlasts its node by up to a day.
// The error is [ErrNoProfile], or [ErrNoPeers] if there was no one to ask.
func (n *Node) Resolve(ctx context.Context, id keychain.UUAID) (Profile, error) {
	id, err := keychain.ParseUUAID(id.String())
	if err != nil {
		return Profile{}, err
	}
	search, leave, ok := n.life.Enter(ctx)
	if !ok {
		return Profile{}, errClosed
	}
	defer leave()
	search, stop := context.WithCancel(search)
	defer stop()

	var newest Profile
	for p := range n.search(search, id) {
		if newest.UUAID == "" {
			defer time.AfterFunc(newerProfileWait, stop).Stop()
		}
		newest = p
	}
	switch {
	case ctx.Err() != nil:
		return Profile{}, ctx.Err()
	case newest.UUAID == "":
		return Profile{}, n.notFound(id)
	}
	newest.Addresses, newest.Carriers = slices.Clone(newest.Addresses), slices.Clone(newest.Carriers)
	return newest, nil
}

func (n *Node) notFound(id keychain.UUAID) error {
	if n.dht.RoutingTable().Size() == 0 {
		return ErrNoPeers
	}
	return ErrNoProfile.WithCause(errors.New(id.String()))
}

// search yields ever newer profiles, beginning with the one that is remembered.
func (n *Node) search(ctx context.Context, id keychain.UUAID) iter.Seq[Profile] {
	return func(yield func(Profile) bool) {
		last, ok := n.remembered(id)
		if ok && !yield(last) {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		records, err := n.dht.SearchValue(ctx, recordKey(id))
		if err != nil {
			return
		}
		for record := range records {
			p, err := openProfile(record, id, time.Now())
			if err != nil {
				continue
			}
			if p = n.remember(p); p.IssuedAt.After(last.IssuedAt) {
				if last = p; !yield(p) {
					return
				}
			}
		}
	}
}

func (n *Node) remembered(id keychain.UUAID) (Profile, bool) {
	if p, ok := n.profiles.Get(id); ok && time.Now().Before(p.ExpiresAt) {
		return p, true
	}
	return Profile{}, false
}

// remember returns the newer of p and what was remembered.
func (n *Node) remember(p Profile) Profile {
	n.profileMu.Lock()
	defer n.profileMu.Unlock()
	if known, ok := n.remembered(p.UUAID); ok && !p.IssuedAt.After(known.IssuedAt) {
		return known
	}
	n.profiles.Add(p.UUAID, p)
	return p
}
