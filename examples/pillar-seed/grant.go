package main

import (
	"log/slog"
	"path/filepath"
	"time"

	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/mailbox"
	"github.com/pillar-go/pillar/tier"
)

// keepGrant installs an earned grant. If that would destroy one which the operator
// got elsewhere, it is put beside that one instead.
func keepGrant(home mailbox.Home, earned *tier.Grant, logger *slog.Logger) error {
	logger = logger.With("tier", earned.Tier(), "expires", earned.Expires())
	if installed, err := home.Grant(); err == nil && supersedes(earned, installed) {
		logger.Info("installing the seed's grant")
		return home.InstallGrant(earned)
	}
	path := filepath.Join(string(home), "seed-grant.json")
	logger.Info("another grant is installed; saving the seed's beside it", "file", path)
	return userfile.Replace(path, earned.Bytes())
}

func supersedes(earned, installed *tier.Grant) bool {
	if installed == nil || installed.Expired(time.Now()) {
		return true
	}
	return installed.SeedRung() != "" && installed.Issuer() == earned.Issuer()
}
