package mailbox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/pillar-go/pillar/keychain"
)

// SetupConfig configures [Home.SetUp]. Nothing in it is required.
type SetupConfig struct {
	// Passphrase unlocks the keychain, or protects a new one. Default none.
	Passphrase string
	// Carriers and Brokers are base URLs that are added to the home's.
	Carriers, Brokers []string
	// Directory is the URL or the path of a directory.json. Its carriers and agents
	// take the place of those that any earlier directory brought.
	Directory string
	// MaxSeeds is how many of its seeds are taken, best first. Zero means the
	// home's earlier choice or else 8, and a negative number none.
	MaxSeeds int
	// HTTPClient makes the requests to the directory and the carriers.
	HTTPClient *http.Client
}

// Setup is the result of [Home.SetUp].
type Setup struct {
	Identity *keychain.Identity
	// Minted is set if the identity is new.
	Minted bool
	// Changes is what the directory changed.
	Changes DirectoryChanges
}

// SetUp gives the home an identity, carriers and an address book. It mints an
// identity only if the home has never had any, and adopts a keychain.json that
// upstream's Node package wrote.
//
// It writes nothing until all its input has proved sound, and mints the identity
// last, so that a new home is either whole or has none. It can be repeated.
func (h Home) SetUp(ctx context.Context, config SetupConfig) (Setup, error) {
	given, err := settingsOf(config.Carriers, config.Brokers)
	if err != nil {
		return Setup{}, err
	}
	id, err := h.identityIfAny(config.Passphrase)
	if err != nil {
		return Setup{}, err
	}
	if err := h.checkEditedFiles(); err != nil {
		return Setup{}, err
	}

	setup := Setup{Identity: id}
	if config.Directory != "" {
		opening := HomeConfig{Identity: id, MustExist: true, HTTPClient: config.HTTPClient}
		if setup.Changes, err = h.follow(ctx, config.Directory, config.MaxSeeds, opening); err != nil {
			return Setup{}, err
		}
	}
	if len(given.Carriers)+len(given.Brokers) > 0 {
		if err := h.addServers(given); err != nil {
			return Setup{}, err
		}
	}
	if id == nil {
		setup.Identity, setup.Minted, err = h.loadOrMint(config.Passphrase)
	}
	return setup, err
}

// identityIfAny returns nil for a home that has never had one.
func (h Home) identityIfAny(passphrase string) (*keychain.Identity, error) {
	id, err := h.Identity(passphrase)
	if !errors.Is(err, ErrNoIdentity) {
		return id, err
	}
	if owner, err := h.mailboxOwner(); err != nil || owner == "" {
		return nil, err
	}
	id, _, err = h.loadOrMint(passphrase)
	return id, err
}

func (h Home) checkEditedFiles() error {
	if _, err := h.Settings(); err != nil {
		return err
	}
	if _, err := h.AddressBook(); err != nil {
		return err
	}
	_, err := h.readListed()
	return err
}

// AddCarriers adds carriers that the home keeps whatever its directory says.
func (h Home) AddCarriers(urls ...string) error {
	given, err := settingsOf(urls, nil)
	if err != nil {
		return err
	}
	return h.addServers(given)
}

func (h Home) addServers(given Settings) error {
	err := h.updateSettings(func(s *Settings) {
		s.Carriers, s.Brokers = append(s.Carriers, given.Carriers...), append(s.Brokers, given.Brokers...)
	})
	if err != nil {
		return err
	}
	return h.keep(listed{Carriers: urlsOf(given.Carriers)})
}

// RemoveCarrier takes a carrier off the home's list. Mail that it alone holds is
// not fetched any more.
func (h Home) RemoveCarrier(url string) error {
	given, err := settingsOf([]string{url}, nil)
	if err != nil {
		return err
	}
	stored, err := h.Settings()
	if err != nil {
		return err
	}
	isIt := func(c CarrierSetting) bool { return c.URL == given.Carriers[0].URL }
	if !slices.ContainsFunc(stored.Carriers, isIt) {
		return fmt.Errorf("%s is not one of the home's carriers", given.Carriers[0].URL)
	}
	return h.updateSettings(func(s *Settings) { s.Carriers = slices.DeleteFunc(s.Carriers, isIt) })
}

// AddContact enters a peer that the address book keeps whatever the home's
// directory says.
func (h Home) AddContact(contact Contact) error {
	book, err := h.AddressBook()
	if err != nil {
		return err
	}
	if err := book.Add(contact); err != nil {
		return err
	}
	return h.keep(listed{Agents: []keychain.UUAID{contact.UUAID}})
}

func urlsOf(carriers []CarrierSetting) []string {
	urls := make([]string, len(carriers))
	for i, c := range carriers {
		urls[i] = c.URL
	}
	return urls
}
