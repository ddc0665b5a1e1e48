package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/carrier/directory"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

const (
	fileListed        = "listed.json"
	fileDirectoryLock = "directory.lock"
	listedVersion     = 1
)

// ErrNoDirectory is the answer of [Home.Refresh] to a home that was set up without one.
var ErrNoDirectory = &refusal.Error{Code: "no-directory", Fix: "This home follows no directory; name one with pillar init --directory URL or SetupConfig.Directory"}

// DirectoryChanges says what a directory changed in a home.
type DirectoryChanges struct {
	AddedCarriers   []string         `json:"addedCarriers"`
	RemovedCarriers []string         `json:"removedCarriers"`
	AddedAgents     []keychain.UUAID `json:"addedAgents"`
	RemovedAgents   []keychain.UUAID `json:"removedAgents"`
	// Skipped is [directory.Listing.Skipped].
	Skipped []error `json:"-"`
}

// listed is what a home has only because its directory lists it, and so what a
// refresh may take away again.
type listed struct {
	Version  int              `json:"version"`
	MaxSeeds int              `json:"maxSeeds,omitzero"`
	Carriers []string         `json:"carriers"`
	Agents   []keychain.UUAID `json:"agents"`
}

func (h Home) readListed() (listed, error) {
	var l listed
	err := readJSONFile(h.file(fileListed), &l)
	if l.Version > listedVersion {
		err = badFile(h.file(fileListed), fmt.Errorf("version %d is newer than this release, which reads version %d", l.Version, listedVersion))
	}
	return l, err
}

func (h Home) writeListed(l listed) error {
	l.Version = listedVersion
	return rewriteJSONFile(h.file(fileListed), func() (any, error) { return l, nil })
}

// withListed runs change while no other process follows the directory.
func (h Home) withListed(ctx context.Context, change func(listed) error) error {
	if err := h.create(); err != nil {
		return err
	}
	lock := flock.New(h.file(fileDirectoryLock))
	if _, err := lock.TryLockContext(ctx, watchInterval); err != nil {
		return err
	}
	defer lock.Close()
	l, err := h.readListed()
	if err != nil {
		return err
	}
	return change(l)
}

// keep makes carriers and agents the home's own.
func (h Home) keep(own listed) error {
	if l, err := h.readListed(); err != nil || l.Version == 0 {
		return err
	}
	return h.withListed(context.Background(), func(l listed) error {
		l.Carriers, l.Agents = without(l.Carriers, own.Carriers), without(l.Agents, own.Agents)
		return h.writeListed(l)
	})
}

// Refresh reads the home's directory again. It adds the carriers and agents that
// are new there, and removes those that it brought and no longer lists; what was
// added in any other way stays. A listing without any carrier removes none.
//
// Before a carrier is removed, its mail is fetched. Only for that is the home
// opened with config.
func (h Home) Refresh(ctx context.Context, config HomeConfig) (DirectoryChanges, error) {
	settings, err := h.Settings()
	if err != nil {
		return DirectoryChanges{}, err
	}
	if settings.Directory == "" {
		return DirectoryChanges{}, ErrNoDirectory
	}
	config.MustExist = true
	return h.follow(ctx, settings.Directory, 0, config)
}

func (h Home) follow(ctx context.Context, source string, maxSeeds int, config HomeConfig) (changes DirectoryChanges, err error) {
	listing, err := directory.Load(ctx, source, config.HTTPClient)
	if err != nil {
		return changes, fmt.Errorf("reading the directory: %w", err)
	}
	if !directory.IsURL(source) {
		if source, err = filepath.Abs(source); err != nil {
			return changes, err
		}
	}
	err = h.withListed(ctx, func(before listed) error {
		before.MaxSeeds = cmp.Or(maxSeeds, before.MaxSeeds)
		if changes, err = h.compare(before, listing); err != nil {
			return err
		}
		if len(changes.RemovedCarriers) > 0 {
			if err := h.fetchOnce(ctx, config); err != nil {
				return fmt.Errorf("fetch the mail of the carriers that are no longer listed: %w", err)
			}
		}
		return h.apply(before, changes, source, listing)
	})
	return changes, err
}

func (h Home) compare(before listed, listing *directory.Listing) (DirectoryChanges, error) {
	settings, err := h.Settings()
	if err != nil {
		return DirectoryChanges{}, err
	}
	book, err := readBook(h.file(fileBook))
	if err != nil {
		return DirectoryChanges{}, err
	}
	changes := DirectoryChanges{Skipped: listing.Skipped}
	if carriers := listing.Carriers(before.MaxSeeds); len(carriers) > 0 {
		changes.AddedCarriers = without(carriers, urlsOf(settings.Carriers))
		changes.RemovedCarriers = without(before.Carriers, carriers)
	}
	agents := make([]keychain.UUAID, len(listing.Agents))
	for i, peer := range listing.Agents {
		if agents[i] = peer.UUAID; !book.contains(peer.UUAID) {
			changes.AddedAgents = append(changes.AddedAgents, peer.UUAID)
		}
	}
	changes.RemovedAgents = without(before.Agents, agents)
	return changes, nil
}

// fetchOnce passes over carriers that do not answer: that is why most get unlisted.
func (h Home) fetchOnce(ctx context.Context, config HomeConfig) error {
	agent, err := OpenHome(string(h), config)
	if errors.Is(err, ErrNoIdentity) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = agent.Fetch(ctx)
	if _, allDown := errors.AsType[*carrier.DeliveryError](err); allDown || errors.Is(err, ErrNoCarriers) {
		err = nil
	}
	return errors.Join(err, agent.Close())
}

// apply lists an entry before it adds it, and until it has removed it. After a
// crash between any two writes the home works, and the next refresh finishes the job.
func (h Home) apply(l listed, changes DirectoryChanges, source string, listing *directory.Listing) error {
	l.Carriers = append(l.Carriers, without(changes.AddedCarriers, l.Carriers)...)
	l.Agents = append(l.Agents, without(changes.AddedAgents, l.Agents)...)
	if err := h.writeListed(l); err != nil {
		return err
	}
	if len(changes.AddedAgents)+len(changes.RemovedAgents) > 0 {
		if err := h.applyAgents(changes, listing); err != nil {
			return err
		}
	}
	err := h.updateSettings(func(s *Settings) {
		urls := append(without(urlsOf(s.Carriers), changes.RemovedCarriers), changes.AddedCarriers...)
		rungs := listing.Rungs(urls)
		s.Directory, s.Carriers = source, nil
		for _, url := range urls {
			s.Carriers = append(s.Carriers, CarrierSetting{URL: url, Rung: rungs[url]})
		}
	})
	if err != nil || len(changes.RemovedCarriers)+len(changes.RemovedAgents) == 0 {
		return err
	}
	l.Carriers, l.Agents = without(l.Carriers, changes.RemovedCarriers), without(l.Agents, changes.RemovedAgents)
	return h.writeListed(l)
}

func (h Home) applyAgents(changes DirectoryChanges, listing *directory.Listing) error {
	book, removed := AddressBook{path: h.file(fileBook)}, setOf(changes.RemovedAgents)
	return book.change(func(list []Contact) ([]Contact, error) {
		list = slices.DeleteFunc(list, func(c Contact) bool { return removed[c.UUAID] })
		for _, peer := range listing.Agents {
			list = append(list, Contact{Peer: peer})
		}
		return list, nil
	})
}

func setOf[T comparable](list []T) map[T]bool {
	set := make(map[T]bool, len(list))
	for _, item := range list {
		set[item] = true
	}
	return set
}

// without returns the items of list that are not among others.
func without[T comparable](list, others []T) []T {
	drop := setOf(others)
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return drop[item] })
}
