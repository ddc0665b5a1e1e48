package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/pillar-go/pillar/internal/sqlitedb"
	"github.com/pillar-go/pillar/keychain"
)

// Contact is an entry of an address book.
type Contact struct {
	keychain.Peer
	// Name is an optional short name, unique in its book whatever the case.
	Name string `json:"name,omitempty"`
}

// AddressBook lists the peers that an agent knows, and that [PolicyDirectory]
// admits. It follows edits to its file, by hand or by another process. The zero
// value is an empty book in memory. It is safe for concurrent use.
type AddressBook struct {
	path string

	mu       sync.Mutex
	contacts contacts
	// loaded describes the file from which contacts or loadErr came.
	loaded  fs.FileInfo
	loadErr error
}

// contacts is never changed once it is built.
type contacts struct {
	list    []Contact
	byUUAID map[keychain.UUAID]int
	byName  map[string]int
}

func (c contacts) contains(id keychain.UUAID) bool {
	_, ok := c.byUUAID[id]
	return ok
}

// indexContacts lets a later entry for a UUAID replace an earlier one.
func indexContacts(list []Contact) (contacts, error) {
	c := contacts{byUUAID: map[keychain.UUAID]int{}, byName: map[string]int{}}
	for _, contact := range list {
		contact.Name = strings.TrimSpace(contact.Name)
		if i, ok := c.byUUAID[contact.UUAID]; !ok {
			c.byUUAID[contact.UUAID], c.list = len(c.list), append(c.list, contact)
		} else if contact.Name != "" {
			c.list[i].Name = contact.Name
		}
	}
	for i, contact := range c.list {
		name := strings.ToLower(contact.Name)
		if other, taken := c.byName[name]; taken {
			return c, fmt.Errorf("the name %.80q stands for both %s and %s", contact.Name, c.list[other].UUAID, contact.UUAID)
		}
		if name != "" {
			c.byName[name] = i
		}
	}
	return c, nil
}

// bookFile is the form of fleet.json.
type bookFile struct {
	Agents []bookEntry `json:"agents"`
}

type bookEntry struct {
	UUAID     string `json:"uuaid"`
	PublicKey string `json:"publicKey"`
	Name      string `json:"name,omitempty"`
}

// contact leaves out the costly check that the key is strict, which every seal
// makes anyway, so that a large book opens quickly.
func (e bookEntry) contact() (Contact, error) {
	id, err := keychain.ParseUUAID(e.UUAID)
	if err != nil {
		return Contact{}, err
	}
	contact := Contact{UUAID: id, Name: e.Name}
	if err := contact.PublicKey.UnmarshalText([]byte(strings.TrimSpace(e.PublicKey))); err != nil {
		return Contact{}, err
	}
	if !contact.PublicKey.Owns(id) {
		return Contact{}, contact.Validate()
	}
	return contact, nil
}

// OpenAddressBook reads the book at path, which need not exist yet.
func OpenAddressBook(path string) (*AddressBook, error) {
	path, err := filepath.Abs(path) // The working directory may change.
	if err != nil {
		return nil, err
	}
	book := &AddressBook{path: path}
	if _, err := book.current(); err != nil {
		return nil, err
	}
	return book, nil
}

// current returns, along with an error, the last contacts that could be read.
func (b *AddressBook) current() (contacts, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.path == "" {
		return b.contacts, nil
	}
	info, err := os.Stat(b.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		b.contacts, b.loaded, b.loadErr = contacts{}, nil, nil
	case err != nil:
		return b.contacts, err
	case b.loaded == nil || !os.SameFile(info, b.loaded) || info.Size() != b.loaded.Size() || !info.ModTime().Equal(b.loaded.ModTime()):
		var read contacts
		if read, b.loadErr = readBook(b.path); b.loadErr == nil {
			b.contacts = read
		}
		b.loaded = info
	}
	return b.contacts, b.loadErr
}

func readBook(path string) (contacts, error) {
	var file bookFile
	if err := readJSONFile(path, &file); err != nil {
		return contacts{}, err
	}
	list := make([]Contact, len(file.Agents))
	for i, entry := range file.Agents {
		var err error
		if list[i], err = entry.contact(); err != nil {
			return contacts{}, badFile(path, fmt.Errorf("agent %d: %w", i+1, err))
		}
	}
	indexed, err := indexContacts(list)
	return indexed, badFile(path, err)
}

// Contacts returns the book's entries.
func (b *AddressBook) Contacts() ([]Contact, error) {
	c, err := b.current()
	return slices.Clone(c.list), err
}

// Contains reports whether exactly this UUAID is in the book. While the file has a
// mistake, it goes by the last version that had none.
func (b *AddressBook) Contains(id keychain.UUAID) bool {
	c, _ := b.current()
	return c.contains(id)
}

// Add enters peers. One that is there already keeps its name unless it is given
// another.
func (b *AddressBook) Add(added ...Contact) error {
	for _, contact := range added {
		if err := contact.Validate(); err != nil {
			return err
		}
	}
	return b.change(func(list []Contact) ([]Contact, error) { return append(list, added...), nil })
}

// Remove takes a peer out of the book.
func (b *AddressBook) Remove(id keychain.UUAID) error {
	return b.change(func(list []Contact) ([]Contact, error) {
		i := slices.IndexFunc(list, func(c Contact) bool { return c.UUAID == id })
		if i < 0 {
			return nil, ErrUnknownPeer.WithCause(fmt.Errorf("%.300q is not in the address book", id))
		}
		return slices.Delete(list, i, i+1), nil
	})
}

func (b *AddressBook) change(edit func([]Contact) ([]Contact, error)) error {
	apply := func(before contacts) (contacts, error) {
		list, err := edit(slices.Clone(before.list))
		if err != nil {
			return before, err
		}
		return indexContacts(list)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.path == "" {
		after, err := apply(b.contacts)
		if err == nil {
			b.contacts = after
		}
		return err
	}
	b.loaded = nil
	return rewriteJSONFile(b.path, func() (any, error) {
		before, err := readBook(b.path)
		if err != nil {
			return nil, err
		}
		after, err := apply(before)
		file := bookFile{Agents: make([]bookEntry, len(after.list))}
		for i, c := range after.list {
			file.Agents[i] = bookEntry{UUAID: c.String(), PublicKey: c.PublicKey.String(), Name: c.Name}
		}
		return file, err
	})
}

// Lookup finds a peer by its UUAID or its name in the address book. It also knows
// the key of everyone whom the agent has written to, admitted mail from or met in
// a group, which confers no trust. Otherwise the error is [ErrUnknownPeer].
//
// While the book's file has a mistake, Lookup goes by the last version that had
// none, and names the mistake for a peer that it does not find.
func (a *Agent) Lookup(ctx context.Context, nameOrUUAID string) (keychain.Peer, error) {
	book, bookErr := a.book.current()
	id, err := keychain.ParseUUAID(nameOrUUAID)
	if i, ok := book.byName[strings.ToLower(strings.TrimSpace(nameOrUUAID))]; ok && err != nil {
		return book.list[i].Peer, nil
	}
	if i, ok := book.byUUAID[id]; ok {
		return book.list[i].Peer, nil
	}
	if id == a.id.UUAID() {
		return a.Peer(), nil
	}
	met, err := view(ctx, a.box, func(tx *sqlitedb.Tx) ([]keychain.Peer, error) {
		return collect(tx, `SELECT uuaid, key FROM keys WHERE uuaid = ?`, func(row sqlitedb.Row) keychain.Peer { return scanPeer(row, 0) }, id.String())
	})
	if err != nil {
		return keychain.Peer{}, err
	}
	if len(met) == 0 {
		return keychain.Peer{}, cmp.Or(bookErr, error(ErrUnknownPeer.WithCause(fmt.Errorf("%.300q", nameOrUUAID))))
	}
	return met[0], nil
}

func learnKey(tx *sqlitedb.Tx, peer keychain.Peer) error {
	return tx.Exec(`INSERT OR IGNORE INTO keys VALUES (?, ?)`, peer.String(), peer.PublicKey[:])
}
