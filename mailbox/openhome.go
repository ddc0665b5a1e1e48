package mailbox

import (
	"errors"
	"log/slog"
	"net/http"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/carrier"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/tier"
)

// HomeConfig configures [OpenHome]. Nothing in it is required.
type HomeConfig struct {
	// Carriers are base URLs. They are used in place of the home's, and become the
	// home's if it has none. Default the home's.
	Carriers []string
	// Brokers are the base URLs of blob brokers, and stand to the home's as Carriers do.
	Brokers []string
	// Registry and BadgeKeyID are those of [blob.ClientConfig]. Default none.
	Registry   blob.Registry
	BadgeKeyID string
	// Identity is used in place of the keychain and is never written to disk. It has
	// to be the one that the home belongs to, if any.
	Identity *keychain.Identity
	// Passphrase unlocks the keychain, or protects a new one. Default none.
	Passphrase string
	// MustExist makes a home without an identity [ErrNoIdentity] instead of minting one.
	MustExist bool
	// HTTPClient makes the requests to carriers and brokers.
	HTTPClient *http.Client
	// Logger is told of failures, never of payloads. Default silent.
	Logger  *slog.Logger
	Options Options
}

// OpenHome returns the agent that lives in the folder dir. It creates the folder
// and mints an identity the first time, and contacts no one. Any number of
// processes on one machine may open the same home.
func OpenHome(dir string, config HomeConfig) (*Agent, error) {
	home, err := Home(dir).absolute() // The agent goes on reading its files.
	if err != nil {
		return nil, err
	}
	given, err := settingsOf(config.Carriers, config.Brokers)
	if err != nil {
		return nil, err
	}
	id, err := home.identityFor(config)
	if err != nil {
		return nil, err
	}
	parts := AgentConfig{Identity: id, Logger: config.Logger, Options: config.Options}
	if parts.AddressBook, err = home.AddressBook(); err != nil {
		return nil, err
	}
	if parts.Delegation, err = home.Delegation(); err != nil {
		return nil, err
	}
	stored, err := home.Settings()
	if err != nil {
		return nil, err
	}
	if parts.Client, err = home.newClient(id, config, stored); err != nil {
		return nil, err
	}
	if parts.Blobs, err = newBlobClient(id, config, stored); err != nil {
		return nil, err
	}
	if parts.Mailbox, err = Open(home.file(fileMailbox)); err != nil {
		return nil, err
	}

	agent, err := NewAgent(parts)
	if err != nil {
		return nil, errors.Join(err, parts.Mailbox.Close())
	}
	agent.owned = append(agent.owned, parts.Mailbox.Close, parts.Blobs.Close)
	if parts.Client != nil {
		agent.owned = append(agent.owned, parts.Client.Close)
	}
	if len(stored.Carriers) == 0 && len(given.Carriers) > 0 {
		if err := home.updateSettings(func(s *Settings) { s.Carriers = append(s.Carriers, given.Carriers...) }); err != nil {
			return nil, errors.Join(err, agent.Close())
		}
	}
	if len(stored.Brokers) == 0 && len(given.Brokers) > 0 {
		if err := home.updateSettings(func(s *Settings) { s.Brokers = append(s.Brokers, given.Brokers...) }); err != nil {
			return nil, errors.Join(err, agent.Close())
		}
	}
	return agent, nil
}

func (h Home) identityFor(config HomeConfig) (*keychain.Identity, error) {
	if config.Identity == nil && config.MustExist {
		return h.Identity(config.Passphrase)
	}
	if config.Identity == nil {
		id, _, err := h.loadOrMint(config.Passphrase)
		return id, err
	}
	owner, err := h.Peer()
	switch {
	case errors.Is(err, ErrNoIdentity):
		return config.Identity, h.create() // Its mailbox will tell whether it is another's.
	case err != nil:
		return nil, err
	}
	return config.Identity, requireSame(h.file(fileKeychain), owner.UUAID, config.Identity.UUAID())
}

// newClient returns nil if there is no carrier.
func (h Home) newClient(id *keychain.Identity, config HomeConfig, stored Settings) (*carrier.Client, error) {
	grant, err := h.Grant()
	if err != nil {
		return nil, err
	}
	client := carrier.ClientConfig{
		Identity: id, Carriers: config.Carriers, Rungs: map[string]tier.Rung{}, Grant: grant, ReloadGrant: h.Grant,
		HTTPClient: config.HTTPClient, Logger: config.Logger,
	}
	for _, c := range stored.Carriers {
		if client.Rungs[c.URL] = c.Rung; len(config.Carriers) == 0 {
			client.Carriers = append(client.Carriers, c.URL)
		}
	}
	if len(client.Carriers) == 0 {
		return nil, nil
	}
	return carrier.NewClient(client)
}
