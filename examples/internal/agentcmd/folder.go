package agentcmd

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

// RequireHome fails with [mailbox.ErrNoIdentity] unless an agent lives in home.
func RequireHome(home mailbox.Home) error {
	if _, err := home.Peer(); !errors.Is(err, mailbox.ErrNoIdentity) {
		return nil
	}
	// A program that brings its own identity leaves only a mailbox.
	box, err := home.OpenMailbox()
	if err != nil {
		return err
	}
	return box.Close()
}

// UUAID reads a UUAID, or a name from the home's address book. It needs no passphrase.
func UUAID(home mailbox.Home, nameOrUUAID string) (keychain.UUAID, error) {
	ids, err := UUAIDs(home, nameOrUUAID)
	if err != nil {
		return "", err
	}
	return ids[0], nil
}

// UUAIDs is [UUAID] for several, and reads the book once at most.
func UUAIDs(home mailbox.Home, namesOrUUAIDs ...string) ([]keychain.UUAID, error) {
	byName := sync.OnceValues(func() (map[string]keychain.UUAID, error) {
		contacts, err := Contacts(home)
		named := make(map[string]keychain.UUAID, len(contacts))
		for _, contact := range contacts {
			named[strings.ToLower(contact.Name)] = contact.UUAID // The book's own rule for equal names.
		}
		delete(named, "")
		return named, err
	})
	ids := make([]keychain.UUAID, len(namesOrUUAIDs))
	for i, text := range namesOrUUAIDs {
		var malformed error
		if ids[i], malformed = keychain.ParseUUAID(text); malformed == nil {
			continue
		}
		named, err := byName()
		switch ids[i] = named[strings.ToLower(strings.TrimSpace(text))]; {
		case err != nil:
			return nil, err
		case ids[i] == "" && strings.Contains(text, ":"):
			return nil, malformed
		case ids[i] == "":
			return nil, mailbox.ErrUnknownPeer.WithCause(fmt.Errorf("%.300q is neither a UUAID nor a name in the address book", text))
		}
	}
	return ids, nil
}

// Contacts returns the home's address book.
func Contacts(home mailbox.Home) ([]mailbox.Contact, error) {
	book, err := home.AddressBook()
	if err != nil {
		return nil, err
	}
	return book.Contacts()
}
