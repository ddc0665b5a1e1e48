package keychain

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json/v2"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/pillar-go/pillar/internal/vectors"
	"github.com/pillar-go/pillar/internal/wiretime"
	"github.com/pillar-go/pillar/refusal"
)

// Both fixtures hold this seed. They were written by Node's crypto module.
var fixtureSeed = bytes.Repeat([]byte{7}, SeedSize)

const fixturePassphrase = "correct horse"

func fixture(tb testing.TB, version int) string {
	data, err := os.ReadFile(fmt.Sprintf("testdata/version-%d.json", version))
	require.NoError(tb, err)
	return string(data)
}

type fileVector struct {
	vectors.Case
	File         string      `json:"file"`
	Passphrase   string      `json:"passphrase"`
	Error        string      `json:"error"`
	Seed         vectors.Hex `json:"seed"`
	UUAID        UUAID       `json:"uuaid"`
	PublicKey    PublicKey   `json:"publicKey"`
	CreatedAt    string      `json:"createdAt"`
	Reproducible bool        `json:"reproducible"`
}

func TestFileVectors(t *testing.T) {
	codes := map[string]string{
		"decrypt": ErrWrongPassphrase.Code, "uuaid-mismatch": ErrUUAIDMismatch.Code,
		"version": ErrUnknownVersion.Code, "malformed": ErrMalformed.Code,
	}
	blame := vectors.Blame{
		ErrUnknownVersion.Code:  {{Path: "version", Kind: '0'}},
		ErrUUAIDMismatch.Code:   vectors.Strings("uuaid"),
		ErrMalformed.Code:       vectors.Strings("uuaid"),
		ErrWrongPassphrase.Code: vectors.Strings("salt", "iv", "ciphertext", "tag"),
	}
	cases, _ := vectors.Load[fileVector](t, "keychains.json")
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			c.Reason = cmp.Or(codes[c.Error], c.Error)
			c.Throws = c.Named("version-2") // The case is older than that version.
			id, err := Parse([]byte(c.File), c.Passphrase)
			if !c.JudgeDocument(t, refusal.Code(err), c.File, blame) {
				return
			}
			require.EqualValues(t, c.Seed, id.Seed())
			require.Equal(t, Peer{c.UUAID, c.PublicKey}, id.Peer())
			require.Equal(t, c.CreatedAt, wiretime.Format(id.CreatedAt()))
			if c.Reproducible {
				requireReproduced(t, id, c.File, c.Passphrase)
			}
		})
	}
}

func requireReproduced(t *testing.T, id *Identity, text, passphrase string) {
	var original file
	require.NoError(t, json.Unmarshal([]byte(text), &original))
	salt, _ := hex.DecodeString(original.Salt)
	iv, _ := hex.DecodeString(original.IV)
	again, err := (&file{Version: original.Version, KDF: original.KDF}).encrypt(id, passphrase, salt, iv)
	require.NoError(t, err)
	require.Equal(t, text, string(again))
}

func TestFixtures(t *testing.T) {
	for version, passphrase := range map[int]string{1: "", 2: fixturePassphrase} {
		id, err := Parse([]byte(fixture(t, version)), passphrase)
		require.NoError(t, err)
		require.Equal(t, fixtureSeed, id.Seed())
		requireReproduced(t, id, fixture(t, version), passphrase)
		_, err = Parse([]byte(fixture(t, version)), "wrong")
		require.ErrorIs(t, err, ErrWrongPassphrase)
	}
}

func TestPassphraseIsStretched(t *testing.T) {
	if testing.Short() {
		t.Skip("scrypt at full cost is slow under the race detector")
	}
	id, _ := Generate()
	data, err := id.Export("secret")
	require.NoError(t, err)
	f, err := decodeFile(data)
	require.NoError(t, err)
	require.Equal(t, 2, f.Version)
	require.Equal(t, &scryptParams{Name: "scrypt", N: 131072, R: 8, P: 1}, f.KDF)
	opened, err := Parse(data, "secret")
	require.NoError(t, err)
	require.Equal(t, id.Seed(), opened.Seed())
}

func TestKDFBounds(t *testing.T) {
	for _, p := range []*scryptParams{
		nil, {"argon2", 1 << 14, 8, 1},
		{"scrypt", 1 << 13, 8, 1}, {"scrypt", 1 << 21, 1, 1}, {"scrypt", 20000, 8, 1}, {"scrypt", -1 << 63, 8, 1},
		{"scrypt", 1 << 14, 0, 1}, {"scrypt", 1 << 14, 33, 1}, {"scrypt", 1 << 14, 8, 0}, {"scrypt", 1 << 14, 8, 17},
		{"scrypt", 1 << 20, 5, 1},
	} {
		_, err := (&file{Version: versionScrypt, KDF: p}).cipher("secret", nil)
		require.ErrorIs(t, err, ErrMalformed, p)
	}
}

func TestSaveIsPrivateAndNeverOverwrites(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "keychain.json")
	_, err := Load(path, "")
	require.ErrorIs(t, err, fs.ErrNotExist)

	first, _ := Generate()
	second, _ := Generate()
	require.NoError(t, first.Save(path, ""))
	require.ErrorIs(t, second.Save(path, ""), fs.ErrExist)
	loaded, err := Load(path, "")
	require.NoError(t, err)
	require.Equal(t, first.Seed(), loaded.Seed())
	require.Equal(t, first.CreatedAt(), loaded.CreatedAt())

	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
	if info, _ := entries[0].Info(); runtime.GOOS != "windows" {
		require.EqualValues(t, 0o600, info.Mode().Perm())
	}
}

func TestHandEditedFiles(t *testing.T) {
	clean := fixture(t, 1)
	f, err := decodeFile([]byte(clean))
	require.NoError(t, err)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	edit := func(old, replacement string) string { return strings.ReplaceAll(clean, old, replacement) }

	for _, text := range []string{
		"\ufeff" + clean + "\n\n", utf16, edit("\n", " \r\n"), edit(`",`, ` ",`),
		edit(f.Salt, strings.ToUpper(f.Salt)), edit(f.CreatedAt, "last Tuesday"),
	} {
		id, err := Parse([]byte(text), "")
		require.NoError(t, err, text)
		require.Equal(t, fixtureSeed, id.Seed())
	}
	localID := UUAID(f.UUAID).LocalID()
	for text, message := range map[string]string{
		edit(f.Tag, f.Tag[:8]):                  `"tag" does not hold 16 bytes`,
		edit(`"version": 1,`, ``):               `"version" is missing`,
		edit(`"version": 1`, `"version": 0`):    "has version 0",
		`{"version": 3, "kdf": "future"}`:       "has version 3",
		edit(localID, strings.ToUpper(localID)): "local id is " + localID,
	} {
		_, err := Parse([]byte(text), "")
		require.ErrorContains(t, err, message)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(fixture(f, 1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		id, err := Parse(data, "")
		if err != nil {
			require.NotEmpty(t, refusal.Code(err))
			return
		}
		require.Equal(t, fixtureSeed, id.Seed())
		require.NoError(t, id.Peer().Validate())
	})
}
