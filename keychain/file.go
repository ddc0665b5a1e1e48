package keychain

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strings"

	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/refusal"
)

// Reasons for which a keychain file does not open.
var (
	ErrWrongPassphrase = &refusal.Error{Code: "wrong-passphrase", Fix: "The passphrase is wrong, or else the keychain file was altered; give the one that it was saved with"}
	ErrMalformed       = &refusal.Error{Code: "keychain-malformed", Fix: "This is not an intact keychain file; restore it from a backup"}
	ErrUnknownVersion  = &refusal.Error{Code: "keychain-version", Fix: "This release reads keychain versions 1 and 2; open the file with the release that wrote it"}
	ErrUUAIDMismatch   = &refusal.Error{Code: "keychain-uuaid-mismatch", Fix: "The keychain's key does not own the UUAID written beside it; restore the file from a backup"}
)

const (
	maxFileSize = 1 << 20
	saltSize    = 16
	ivSize      = 12
	tagSize     = 16
)

// file is keychain.json, with its members in the order that upstream writes.
type file struct {
	Version    int           `json:"version"`
	UUAID      string        `json:"uuaid"`
	CreatedAt  string        `json:"createdAt"`
	KDF        *scryptParams `json:"kdf,omitzero"`
	Salt       string        `json:"salt"`
	IV         string        `json:"iv"`
	Ciphertext string        `json:"ciphertext"`
	Tag        string        `json:"tag"`
	PublicKey  string        `json:"publicKeyHex"`
}

// Load opens the keychain file at path. If there is none, the error matches
// [io/fs.ErrNotExist].
func Load(path, passphrase string) (*Identity, error) {
	data, err := userfile.Read(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	id, err := Parse(data, passphrase)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return id, nil
}

// Parse opens the contents of a keychain file of version 1 or 2.
func Parse(data []byte, passphrase string) (*Identity, error) {
	f, err := decodeFile(userfile.Text(data))
	if err != nil {
		return nil, err
	}
	seed, err := f.decrypt(passphrase)
	if err != nil {
		return nil, err
	}
	id, err := FromSeed(seed)
	if err != nil {
		return nil, ErrMalformed.WithCause(err)
	}
	name := UUAID(strings.TrimSpace(f.UUAID))
	if !name.Valid() || !id.PublicKey().Owns(name) {
		return nil, ErrUUAIDMismatch.WithCause(fmt.Errorf("the key's local id is %s", id.PublicKey().LocalID()))
	}
	id.peer.UUAID = name
	// Nothing depends on the date, so a garbled one must not lock the owner out.
	if createdAt, ok := wiretime.Parse(strings.TrimSpace(f.CreatedAt)); ok {
		id.createdAt = createdAt
	}
	return id, nil
}

// decodeFile reads the version first, since another may have other members.
func decodeFile(data []byte) (*file, error) {
	var header struct {
		Version *int `json:"version"`
	}
	switch err := json.Unmarshal(data, &header); {
	case err != nil:
		return nil, ErrMalformed.WithCause(err)
	case header.Version == nil:
		return nil, ErrMalformed.WithCause(errors.New(`"version" is missing`))
	case *header.Version != versionHKDF && *header.Version != versionScrypt:
		return nil, ErrUnknownVersion.WithCause(fmt.Errorf("the file has version %d", *header.Version))
	}
	var f file
	if err := json.Unmarshal(data, &f); err != nil {
		return nil, ErrMalformed.WithCause(err)
	}
	return &f, nil
}

func (f *file) decrypt(passphrase string) ([]byte, error) {
	salt, saltErr := decodeMember("salt", f.Salt, saltSize, hex.DecodeString)
	iv, ivErr := decodeMember("iv", f.IV, ivSize, hex.DecodeString)
	tag, tagErr := decodeMember("tag", f.Tag, tagSize, hex.DecodeString)
	ciphertext, textErr := decodeMember("ciphertext", f.Ciphertext, SeedSize, base64.StdEncoding.DecodeString)

	if err := errors.Join(saltErr, ivErr, tagErr, textErr); err != nil {
		return nil, ErrMalformed.WithCause(err)
	}
	aead, err := f.cipher(passphrase, salt)
	if err != nil {
		return nil, err
	}
	seed, err := aead.Open(nil, iv, append(ciphertext, tag...), nil)
	if err != nil {
		return nil, ErrWrongPassphrase
	}
	return seed, nil
}

func decodeMember(name, text string, size int, decode func(string) ([]byte, error)) ([]byte, error) {
	value, err := decode(strings.TrimSpace(text))
	if err != nil || len(value) != size {
		return nil, fmt.Errorf("%q does not hold %d bytes", name, size)
	}
	return value, nil
}

// Save writes the identity to a new keychain file with mode 0600, whole or not
// at all. It never overwrites: if path exists, the error matches
// [io/fs.ErrExist].
func (id *Identity) Save(path, passphrase string) error {
	data, err := id.Export(passphrase)
	if err != nil {
		return err
	}
	return userfile.Create(path, data)
}

// Export returns the contents of a keychain file, for [Parse]. A passphrase is
// stretched with scrypt (version 2), which takes 128 MiB for a moment. An empty
// one gives version 1, and protects nothing.
func (id *Identity) Export(passphrase string) ([]byte, error) {
	f := file{Version: versionHKDF}
	if passphrase != "" {
		f = file{Version: versionScrypt, KDF: &scryptParams{Name: "scrypt", N: 1 << 17, R: 8, P: 1}}
	}
	salt, iv := make([]byte, saltSize), make([]byte, ivSize)
	rand.Read(salt)
	rand.Read(iv)
	return f.encrypt(id, passphrase, salt, iv)
}

func (f *file) encrypt(id *Identity, passphrase string, salt, iv []byte) ([]byte, error) {
	aead, err := f.cipher(passphrase, salt)
	if err != nil {
		return nil, err
	}
	sealed := aead.Seal(nil, iv, id.Seed(), nil)

	f.UUAID = id.UUAID().String()
	f.CreatedAt = wiretime.Format(id.createdAt)
	f.Salt = hex.EncodeToString(salt)
	f.IV = hex.EncodeToString(iv)
	f.Ciphertext = base64.StdEncoding.EncodeToString(sealed[:SeedSize])
	f.Tag = hex.EncodeToString(sealed[SeedSize:])
	f.PublicKey = id.PublicKey().String()
	return json.Marshal(f, jsontext.WithIndent("  "))
}
