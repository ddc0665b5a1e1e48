package vda

import (
	"cmp"
	"crypto/sha256"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"slices"
	"time"

	"github.com/pillar-go/pillar/escrow"
	"github.com/pillar-go/pillar/internal/signed"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/keychain"
	"github.com/pillar-go/pillar/refusal"
)

const (
	directoryVersion = "pillar-vda-directory/1"
	maxRecords       = 50_000
)

// Action is what a [Record] does.
type Action string

const (
	// Add gives a verifier, new or not, one more key.
	Add Action = "add"
	// Rotate gives a verifier a key in place of all that it has. What those signed
	// up to the record's time stays good.
	Rotate Action = "rotate"
	// Revoke voids all that a key has ever signed, since a thief can sign with any
	// date.
	Revoke Action = "revoke"
)

// Record is one entry of a [Directory].
type Record struct {
	Action Action `json:"action"`
	// Verifier is the name that a quorum counts: up to 128 letters, digits and
	// "._:@-", kept in lower case.
	Verifier string             `json:"verifier"`
	Key      keychain.PublicKey `json:"key"`
	// At is when the record was made. The default is now.
	At time.Time `json:"at"`
}

type storedRecord struct {
	Action   Action             `json:"action"`
	Verifier string             `json:"verifier"`
	Key      keychain.PublicKey `json:"key"`
	At       string             `json:"at"`
}

type directoryFile struct {
	Version string         `json:"version"`
	ID      Hash           `json:"directoryId"`
	Records []storedRecord `json:"records"`
}

// Directory is an append-only list of verifiers' keys: all that it takes to check
// a document. It is not signed, so get it, or its [Directory.ID], from a source
// that you trust.
//
// The zero value is empty. A directory never changes, and is safe for concurrent
// use.
type Directory struct {
	id      Hash
	records []storedRecord
	keys    map[keychain.PublicKey]*listing
}

type listing struct {
	verifier         string
	retired, revoked bool
	retiredAt        time.Time
}

// ParseDirectory reads what [Directory.Bytes] wrote.
func ParseDirectory(data []byte) (*Directory, error) {
	if len(data) > MaxDocumentSize {
		return nil, because(ErrBadDirectory, "it is over %d bytes", MaxDocumentSize)
	}
	// The version goes first, since another's members would only confuse.
	var labelled struct {
		Version string `json:"version"`
	}
	if json.Unmarshal(data, &labelled, jsontext.AllowDuplicateNames(true)) == nil && labelled.Version != directoryVersion {
		return nil, because(ErrBadDirectory, "need version %s, got %.64q", directoryVersion, labelled.Version)
	}
	var file directoryFile
	if err := decodeAtMost[storedRecord](maxRecords, "records", data, &file, json.RejectUnknownMembers(true)); err != nil {
		return nil, ErrBadDirectory.WithCause(err)
	}
	d, err := replay(file.Records)
	if err != nil {
		return nil, err
	}
	if d.ID() != file.ID {
		return nil, because(ErrBadDirectory, "directoryId is not the hash of the records")
	}
	return d, nil
}

// Append returns a directory with more records, and leaves d as it is.
func (d *Directory) Append(records ...Record) (*Directory, error) {
	all := slices.Clone(d.records)
	for _, r := range records {
		if r.Action != Revoke && !r.Key.Strict() {
			return nil, ErrBadDirectory.WithCause(refusal.ErrWeakPublicKey)
		}
		all = append(all, storedRecord{r.Action, fold(r.Verifier), r.Key, wiretime.Format(cmp.Or(r.At, time.Now()))})
	}
	return replay(all)
}

var verifierName = regexp.MustCompile(`^[a-z0-9._:@-]{1,128}$`)

func replay(records []storedRecord) (*Directory, error) {
	if len(records) > maxRecords {
		return nil, because(ErrBadDirectory, "it has over %d records", maxRecords)
	}
	d := &Directory{records: records, keys: make(map[keychain.PublicKey]*listing, len(records))}
	current := map[string][]*listing{}
	for i, r := range records {
		if err := d.apply(r, current); err != nil {
			return nil, because(ErrBadDirectory, "record %d: %w", i+1, err)
		}
	}
	canonical, err := signed.Canonical(records)
	d.id = escrow.HashOf(canonical)
	return d, err
}

// apply keeps in current each verifier's keys since its last rotation.
func (d *Directory) apply(r storedRecord, current map[string][]*listing) error {
	at, ok := wiretime.Parse(r.At)
	listed := d.keys[r.Key]
	switch {
	case !ok:
		return errors.New("at is not a time")
	case r.Key == keychain.PublicKey{}:
		return errors.New("key is missing")
	case !verifierName.MatchString(r.Verifier):
		return fmt.Errorf(`a verifier's name is 1 to 128 of a-z, 0-9 and "._:@-", got %.64q`, r.Verifier)
	case r.Action == Revoke && (listed == nil || listed.verifier != r.Verifier || listed.revoked):
		return fmt.Errorf("%s has no key %s to revoke", r.Verifier, r.Key)
	case r.Action == Revoke:
		listed.revoked = true
		return nil
	case r.Action != Add && r.Action != Rotate:
		return fmt.Errorf("need add, rotate or revoke, got %.64q", r.Action)
	case listed != nil:
		return fmt.Errorf("the key is already listed for %s", listed.verifier)
	case r.Action == Rotate && current[r.Verifier] == nil:
		return fmt.Errorf("%s has no key to rotate", r.Verifier)
	case r.Action == Rotate:
		for _, old := range current[r.Verifier] {
			old.retired, old.retiredAt = true, at
		}
		current[r.Verifier] = nil
	}
	d.keys[r.Key] = &listing{verifier: r.Verifier}
	current[r.Verifier] = append(current[r.Verifier], d.keys[r.Key])
	return nil
}

// Signer returns the name of the verifier that signed document. If this directory
// does not accept the key, it returns [ErrUnknownVerifier], [ErrKeyRetired] or
// [ErrKeyRevoked].
func (d *Directory) Signer(document Document) (string, error) {
	key, signedAt := document.Key(), document.SignedAt()
	switch listed := d.keys[key]; {
	case listed == nil:
		return "", because(ErrUnknownVerifier, "key %s", key)
	case listed.revoked:
		return "", because(ErrKeyRevoked, "key %s of %s", key, listed.verifier)
	case listed.retired && signedAt.After(listed.retiredAt):
		return "", because(ErrKeyRetired, "key %s of %s ended at %s", key, listed.verifier, wiretime.Format(listed.retiredAt))
	default:
		return listed.verifier, nil
	}
}

// Records returns the entries, oldest first.
func (d *Directory) Records() []Record {
	records := make([]Record, len(d.records))
	for i, r := range d.records {
		at, _ := wiretime.Parse(r.At) // apply has checked it.
		records[i] = Record{Action: r.Action, Verifier: r.Verifier, Key: r.Key, At: at}
	}
	return records
}

// ID returns the directoryId: the hash of the records' canonical JSON.
func (d *Directory) ID() Hash { return cmp.Or(d.id, escrow.HashOf([]byte("[]"))) }

// Extends reports whether d is the directory with that id, or that directory with
// records appended.
func (d *Directory) Extends(earlier Hash) bool {
	prefix := sha256.New()
	prefix.Write([]byte("["))
	for i := 0; ; i++ {
		closed, _ := prefix.(hash.Cloner).Clone() // SHA-256 can always be cloned.
		closed.Write([]byte("]"))
		if found := Hash(closed.Sum(nil)) == earlier; found || i == len(d.records) {
			return found
		}
		if i > 0 {
			prefix.Write([]byte(","))
		}
		canonical, _ := signed.Canonical(d.records[i]) // It holds only checked ASCII.
		prefix.Write(canonical)
	}
}

// Bytes returns the directory as a JSON file.
func (d *Directory) Bytes() []byte {
	data, _ := json.Marshal(directoryFile{directoryVersion, d.ID(), d.records}, jsontext.WithIndent("  "))
	return append(data, '\n')
}
