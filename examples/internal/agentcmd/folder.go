package agentcmd

import (
	"errors"
	"fmt"
	"strings"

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
	id, err := keychain.ParseUUAID(nameOrUUAID)
	if err == nil {
		return id, nil
	}
	contacts, bookErr := Contacts(home)
	if bookErr != nil {
		return "", bookErr
	}
	for _, contact := range contacts {
		if contact.Name != "" && strings.EqualFold(contact.Name, strings.TrimSpace(nameOrUUAID)) {
			return contact.UUAID, nil
		}
	}
	if strings.Contains(nameOrUUAID, ":") {
		return "", err
	}
	return "", mailbox.ErrUnknownPeer.WithCause(fmt.Errorf("%.300q is neither a UUAID nor a name in the address book", nameOrUUAID))
}

// Contacts returns the home's address book.
func Contacts(home mailbox.Home) ([]mailbox.Contact, error) {
	book, err := home.AddressBook()
	if err != nil {
		return nil, err
	}
	return book.Contacts()
}
