// Package agentcmd holds what the commands share that act as the agent of a home:
// opening it, naming a peer, and reading and printing mail.
package agentcmd

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/pillar-go/pillar/examples/internal/cli"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/mailbox"
)

// Home is the home that --home or PILLAR_HOME names, and PILLAR_PASSPHRASE unlocks.
type Home struct{ flag *cli.Home }

// HomeFlag gives a command and its subcommands --home.
func HomeFlag(cmd *cobra.Command) *Home { return &Home{cli.HomeFlag(cmd)} }

// Folder returns the home without unlocking it. It may not exist.
func (h *Home) Folder() (mailbox.Home, error) {
	dir, err := h.flag.Dir()
	return mailbox.Home(dir), err
}

// Identity unlocks the home's keychain.
func (h *Home) Identity() (*keychain.Identity, error) {
	folder, err := h.Folder()
	if err != nil {
		return nil, err
	}
	return folder.Identity(cli.Passphrase())
}

// Open returns the home's agent, which the caller closes. It mints no identity, so
// that a mistyped --home is an error.
func (h *Home) Open(config mailbox.HomeConfig) (*mailbox.Agent, error) {
	folder, err := h.Folder()
	if err != nil {
		return nil, err
	}
	config.Passphrase, config.MustExist = cli.Passphrase(), true
	agent, err := mailbox.OpenHome(string(folder), config)
	return agent, Explain(err)
}

// Use opens the home's agent for as long as use runs.
func (h *Home) Use(use func(*mailbox.Agent) error) error {
	agent, err := h.Open(mailbox.HomeConfig{})
	if err != nil {
		return err
	}
	return Explain(errors.Join(use(agent), agent.Close()))
}

// Recipient is the --to-pubkey flag.
type Recipient struct{ key string }

// RecipientFlag gives a command --to-pubkey.
func RecipientFlag(cmd *cobra.Command) *Recipient {
	r := &Recipient{}
	cmd.Flags().StringVar(&r.key, "to-pubkey", "", "the recipient's public key in `hex`, needed once for a peer outside the address book")
	return r
}

// Resolve is [Resolve] with the flag's key.
func (r *Recipient) Resolve(ctx context.Context, agent *mailbox.Agent, nameOrUUAID string) (keychain.Peer, error) {
	return Resolve(ctx, agent, nameOrUUAID, r.key)
}

// Resolve returns the peer that a user named. With a key, that has to own the
// UUAID. Without one, the address book or earlier mail has to know the peer.
func Resolve(ctx context.Context, agent *mailbox.Agent, nameOrUUAID, keyHex string) (keychain.Peer, error) {
	if keyHex == "" {
		return agent.Lookup(ctx, nameOrUUAID)
	}
	if known, err := agent.Lookup(ctx, nameOrUUAID); err == nil {
		nameOrUUAID = known.String()
	}
	return keychain.ParsePeer(nameOrUUAID, keyHex)
}
