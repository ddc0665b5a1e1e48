package main

import (
	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/agentcmd"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

func (a *app) peersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "peers",
		Short: "List, add or remove the peers of the address book",
		Long: `List, add or remove the peers of the address book, which is the home's fleet.json.

A peer in the book passes the policy "directory", and reaches the hook of
pillar-responder. Its name, if it has one, stands for its UUAID in every command.`,
		Example: `  pillar peers
  pillar peers add "$UUAID" "$PUBLIC_KEY" --name bob
  pillar peers remove bob`,
		Args: agentcmd.Args(0, 0),
		RunE: a.inFolder(func(_ *cobra.Command, home mailbox.Home, _ []string) error {
			contacts, err := agentcmd.Contacts(home)
			if err != nil {
				return err
			}
			return printList(a, contacts, func(c mailbox.Contact) []any { return row(c.UUAID, c.PublicKey, c.Name) })
		}),
	}
	var name string
	add := &cobra.Command{
		Use:   "add UUAID PUBLIC_KEY",
		Short: "Enter a peer, which no refresh removes, or rename one",
		Args:  agentcmd.Args(2, 2),
		RunE: a.inFolder(func(_ *cobra.Command, home mailbox.Home, args []string) error {
			peer, err := keychain.ParsePeer(args[0], args[1])
			if err != nil {
				return err
			}
			return home.AddContact(mailbox.Contact{Peer: peer, Name: name})
		}),
	}
	add.Flags().StringVar(&name, "name", "", "a short `name` for the peer")
	cmd.AddCommand(add, &cobra.Command{
		Use:   "remove PEER",
		Short: "Take a peer out of the book",
		Args:  agentcmd.Args(1, 1),
		RunE: a.inFolder(func(_ *cobra.Command, home mailbox.Home, args []string) error {
			id, err := agentcmd.UUAID(home, args[0])
			if err != nil {
				return err
			}
			book, err := home.AddressBook()
			if err != nil {
				return err
			}
			return book.Remove(id)
		}),
	})
	return cmd
}
