package mailbox

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/pillar-go/pillar/delegation"
	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/tier"
)

// The files of a home.
const (
	fileKeychain   = "keychain.json"
	fileMailbox    = "ledger.db"
	fileBook       = "fleet.json"
	fileSettings   = "settings.json"
	fileGrant      = "tier-grant.json"
	fileDelegation = "delegation.json"
)

// Home is the path of the folder in which an agent lives. [OpenHome] makes an
// agent of it; its own methods are for setting it up and looking after it, and
// mostly need no passphrase.
type Home string

func (h Home) file(name string) string { return filepath.Join(string(h), name) }

var errEmptyPath = errors.New("mailbox: the path of the home is empty")

func (h Home) absolute() (Home, error) {
	if h == "" {
		return "", errEmptyPath
	}
	dir, err := filepath.Abs(string(h))
	return Home(dir), err
}

func (h Home) create() error {
	if h == "" {
		return errEmptyPath
	}
	return os.MkdirAll(string(h), 0o700)
}

// loadOrMint returns the home's identity, and mints one only if the home has never
// had any.
func (h Home) loadOrMint(passphrase string) (id *keychain.Identity, minted bool, err error) {
	if id, err = h.Identity(passphrase); !errors.Is(err, ErrNoIdentity) {
		return id, false, err
	}
	owner, err := h.mailboxOwner()
	if err != nil {
		return nil, false, err
	}
	if owner == "" {
		if id, err = h.mint(passphrase); !errors.Is(err, fs.ErrExist) {
			return id, err == nil, err
		}
	}
	// Another process has just minted it, or else the key is kept somewhere else.
	if id, err = h.Identity(passphrase); errors.Is(err, ErrNoIdentity) {
		err = ErrIdentityMismatch.WithCause(fmt.Errorf("%s holds the mail of %s, but not its %s", h, owner, fileKeychain))
	}
	return id, false, err
}

func (h Home) mint(passphrase string) (*keychain.Identity, error) {
	id, err := keychain.Generate()
	if err = errors.Join(err, h.create()); err != nil {
		return nil, err
	}
	if err := id.Save(h.file(fileKeychain), passphrase); err != nil {
		return nil, err
	}
	return id, nil
}

func (h Home) mailboxOwner() (keychain.UUAID, error) {
	if _, err := os.Stat(h.file(fileMailbox)); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	box, err := Open(h.file(fileMailbox))
	if err != nil {
		return "", err
	}
	defer box.Close()
	return view(context.Background(), box, factOwner.get)
}

// Identity unlocks the home's keychain. Without one the error is [ErrNoIdentity].
func (h Home) Identity(passphrase string) (*keychain.Identity, error) {
	id, err := keychain.Load(h.file(fileKeychain), passphrase)
	return id, h.explainMissing(err)
}

func (h Home) explainMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return ErrNoIdentity.WithCause(errors.New(string(h)))
	}
	return err
}

// Peer returns the public half of the home's keychain without unlocking it.
func (h Home) Peer() (keychain.Peer, error) {
	data, err := userfile.Read(h.file(fileKeychain), maxHomeFileSize)
	if err != nil {
		return keychain.Peer{}, h.explainMissing(err)
	}
	var public struct {
		UUAID string `json:"uuaid"`
		Key   string `json:"publicKeyHex"`
	}
	if err := json.Unmarshal(data, &public); err != nil {
		return keychain.Peer{}, keychain.ErrMalformed.WithCause(err)
	}
	peer, err := keychain.ParsePeer(public.UUAID, public.Key)
	if err != nil {
		return keychain.Peer{}, keychain.ErrMalformed.WithCause(err)
	}
	return peer, nil
}

// OpenMailbox opens the ledger of a home that has been initialised. The caller
// closes it.
func (h Home) OpenMailbox() (*Mailbox, error) {
	if _, err := os.Stat(h.file(fileMailbox)); err != nil {
		if _, err := os.Stat(h.file(fileKeychain)); err != nil {
			return nil, h.explainMissing(err)
		}
	}
	return Open(h.file(fileMailbox))
}

// AddressBook opens the home's fleet.json.
func (h Home) AddressBook() (*AddressBook, error) { return OpenAddressBook(h.file(fileBook)) }

// Grant returns the installed tier grant, or nil.
func (h Home) Grant() (*tier.Grant, error) { return loadInstalled(h.file(fileGrant), tier.Load) }

// Delegation returns the installed delegation, or nil.
func (h Home) Delegation() (*delegation.Delegation, error) {
	return loadInstalled(h.file(fileDelegation), delegation.Load)
}

func loadInstalled[T any](path string, load func(string) (*T, error)) (*T, error) {
	document, err := load(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, ErrBadFile.WithCause(err) // It names the file.
	}
	return document, nil
}

// InstallGrant has the home's agents present grant within a minute, in place of
// any earlier one. It has to be unexpired, and held by the home's identity or by
// the principal of its delegation. nil removes the grant.
func (h Home) InstallGrant(grant *tier.Grant) error {
	if grant == nil {
		return h.uninstall(fileGrant)
	}
	if grant.Expired(time.Now()) {
		return tier.ErrExpired
	}
	acting, err := h.Delegation()
	if err != nil {
		return err
	}
	if acting == nil || acting.Principal().UUAID != grant.Holder() {
		if err := h.requireOwner("the grant", grant.Holder()); err != nil {
			return err
		}
	}
	return userfile.Replace(h.file(fileGrant), grant.Bytes())
}

// InstallDelegation has agents that are opened from now on send in the name of its
// principal. It has to be unexpired, and issued to the home's identity. nil
// removes the delegation.
func (h Home) InstallDelegation(d *delegation.Delegation) error {
	if d == nil {
		return h.uninstall(fileDelegation)
	}
	if err := d.Check(time.Now()); errors.Is(err, delegation.ErrExpired) {
		return err
	}
	if err := h.requireOwner("the delegation", d.Delegate().UUAID); err != nil {
		return err
	}
	return userfile.Replace(h.file(fileDelegation), d.Bytes())
}

func (h Home) uninstall(name string) error {
	if err := os.Remove(h.file(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (h Home) requireOwner(what string, named keychain.UUAID) error {
	owner, err := h.Peer()
	if errors.Is(err, ErrNoIdentity) {
		// The home of an identity that is supplied has only its mailbox to tell.
		if owner.UUAID, _ = h.mailboxOwner(); owner.UUAID != "" {
			err = nil
		}
	}
	if err != nil {
		return err
	}
	return requireSame(what, named, owner.UUAID)
}
