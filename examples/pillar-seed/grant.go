package main

import (
	"log/slog"
	"path/filepath"
	"time"

	"github.com/pillar-go/pillar/internal/userfile"
	"github.com/pillar-go/pillar/tier"
)

const (
	// installedGrantFile is the grant that the home's agent presents.
	installedGrantFile = "tier-grant.json"
	// earnedGrantFile is where an earned grant waits while another is installed.
	earnedGrantFile = "seed-grant.json"
)

// keepGrant installs an earned grant, unless that would destroy a current one
// which the operator got elsewhere.
func keepGrant(home string, earned *tier.Grant, logger *slog.Logger) error {
	path := filepath.Join(home, installedGrantFile)
	if installed, err := tier.Load(path); err == nil && !installed.Expired(time.Now()) {
		if installed.SeedRung() == "" || installed.Issuer() != earned.Issuer() {
			path = filepath.Join(home, earnedGrantFile)
		}
	}
	if err := userfile.Replace(path, earned.Bytes()); err != nil {
		return err
	}
	logger.Info("kept the seed's grant", "tier", earned.Tier(), "expires", earned.Expires(), "file", path)
	return nil
}
