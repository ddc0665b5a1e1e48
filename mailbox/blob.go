package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pillar-go/pillar/blob"
	"github.com/pillar-go/pillar/keychain"
)

// BlobOptions tune how an agent sends and fetches blobs.
type BlobOptions struct {
	// BytesPerSender is how much the agent fetches by itself for one key in any 24
	// hours. What is over that waits. Default 1 GiB; negative means no limit.
	BytesPerSender int64
	// TTL is how long the broker is asked to keep a blob. Default 24 hours.
	TTL time.Duration
	// Progress follows the transfer for the mail with the given id. It may be called
	// for several at once.
	Progress func(id string, done, total int64)
}

func (o BlobOptions) withDefaults() (BlobOptions, error) {
	if o.TTL < 0 {
		return o, errors.New("mailbox: Options.Blobs.TTL may not be negative")
	}
	o.BytesPerSender = cmp.Or(o.BytesPerSender, 1<<30)
	o.TTL = cmp.Or(o.TTL, blob.DefaultTTL)
	return o, nil
}

func (o BlobOptions) progressOf(id string) blob.Progress {
	if o.Progress == nil {
		return nil
	}
	return func(done, total int64) { o.Progress(id, done, total) }
}

// topicBlobs is woken when a download is added, or has had an attempt.
const topicBlobs topic = "blobs"

// Outbound blob mail is an entry with its parts and no envelope; the envelope of
// its latest reference is in resealed. Inbound, each reference is an entry of
// originRef, and the mail itself is appended once it has been fetched.
const blobSchema = `
-- Blob mail that is not acked yet, and references that are not fetched yet.
CREATE TABLE transfers (
	seq         INTEGER PRIMARY KEY,
	outbound    INTEGER NOT NULL,
	-- Transfers with the same line have their first attempts in order.
	line        TEXT NOT NULL,
	-- due is pushed ahead during an attempt, and NULL while in quarantine.
	due         INTEGER,
	attempts    INTEGER NOT NULL DEFAULT 0,
	reason      TEXT NOT NULL DEFAULT '',
	-- Inbound: the broker that is named, and the sender and id of the mail.
	broker      TEXT NOT NULL DEFAULT '',
	mail        TEXT NOT NULL DEFAULT '',
	-- Outbound: until when the latest reference may be given to a carrier, and when
	-- one that a carrier holds has to be replaced.
	fresh_until INTEGER NOT NULL DEFAULT 0,
	renew_at    INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX transfers_due ON transfers (outbound, due);
CREATE INDEX transfers_line ON transfers (outbound, line) WHERE line != '';
CREATE INDEX transfers_mail ON transfers (mail) WHERE mail != '';

CREATE TRIGGER transfer_dismissed AFTER INSERT ON dismissed BEGIN
	DELETE FROM transfers WHERE seq = new.seq;
END;
-- Any answer shows that the recipient has the mail.
CREATE TRIGGER transfer_answered AFTER INSERT ON answers WHEN new.seq IN (SELECT seq FROM transfers) BEGIN
	DELETE FROM transfers WHERE seq = new.seq;
END;
CREATE TRIGGER transfer_ended AFTER DELETE ON transfers WHEN old.outbound BEGIN
	DELETE FROM outbox WHERE seq = old.seq;
	DELETE FROM copies WHERE seq = old.seq;
END;

-- What has been fetched for each key in the last day.
CREATE TABLE fetched (seq INTEGER PRIMARY KEY, account TEXT NOT NULL, at INTEGER NOT NULL, size INTEGER NOT NULL);
CREATE INDEX fetched_at ON fetched (at);
CREATE INDEX fetched_account ON fetched (account, at);

-- What travels as a blob is written part by part, and gets its seq with its entry.
CREATE TABLE files (id INTEGER PRIMARY KEY AUTOINCREMENT, at INTEGER NOT NULL, seq INTEGER UNIQUE REFERENCES bodies ON DELETE CASCADE);
CREATE TABLE file_parts (file INTEGER REFERENCES files ON DELETE CASCADE, part INTEGER, sealed BLOB NOT NULL, PRIMARY KEY (file, part));
`

// useBlobs gives a new agent its blob client, which may be nil.
func (a *Agent) useBlobs(client *blob.Client) (err error) {
	if client == nil {
		// FetchBlob needs no broker of one's own.
		if client, err = blob.NewClient(blob.ClientConfig{Identity: a.id}); err != nil {
			return err
		}
		a.owned = append(a.owned, client.Close)
	}
	a.blobs, a.brokers = client, client.Brokers()
	a.uploads, a.downloads = make(chan struct{}, maxTransfers), make(chan struct{}, maxTransfers)
	a.options.Blobs, err = a.options.Blobs.withDefaults()
	return err
}

// carryBlobs runs the transfers of one direction under ctx, as many at once as there
// are places, and starts none after accepting has ended.
func (a *Agent) carryBlobs(ctx, accepting context.Context, outbound bool, places chan struct{}) {
	if len(a.brokers) > 0 {
		porter{a, outbound}.run(ctx, accepting, places)
	}
}

// newBlobClient uses the brokers of config, or else the stored ones.
func newBlobClient(id *keychain.Identity, config HomeConfig, stored Settings) (*blob.Client, error) {
	brokers := config.Brokers
	if len(brokers) == 0 {
		brokers = stored.Brokers
	}
	return blob.NewClient(blob.ClientConfig{
		Identity: id, Brokers: brokers, Registry: config.Registry, BadgeKeyID: config.BadgeKeyID, HTTPClient: config.HTTPClient,
	})
}

// normalizeBrokers spells each broker in one way, and lists it once.
func normalizeBrokers(given []string) (brokers []string, err error) {
	for i, text := range given {
		url, err := blob.ParseBroker(text)
		if err != nil {
			return nil, fmt.Errorf("broker %d: %w", i+1, err)
		}
		if !slices.Contains(brokers, url) {
			brokers = append(brokers, url)
		}
	}
	return brokers, nil
}
