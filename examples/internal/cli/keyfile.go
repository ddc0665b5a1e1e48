package cli

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/pillar-go/pillar/keychain"
)

// ServerIdentity opens the keychain file at path with [Passphrase]. If there is
// none it mints one there, and says so.
func ServerIdentity(path string, logger *slog.Logger) (*keychain.Identity, error) {
	id, err := keychain.Load(path, Passphrase())
	if !errors.Is(err, fs.ErrNotExist) {
		return id, err
	}
	if id, err = keychain.Generate(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if err := id.Save(path, Passphrase()); err != nil {
		return nil, err
	}
	logger.Warn("minted a new identity; back its file up", "file", path, "uuaid", id.UUAID())
	return id, nil
}
