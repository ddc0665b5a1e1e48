package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

// PassphraseVariable names the variable that unlocks a keychain. It is never a
// flag, which other users of the machine could read.
const PassphraseVariable = "PILLAR_PASSPHRASE"

// Passphrase returns the keychain's passphrase, which may be empty.
func Passphrase() string { return os.Getenv(PassphraseVariable) }

// Home is the --home flag.
type Home struct {
	flag string
	cmd  *cobra.Command
}

// HomeFlag gives a command and its subcommands --home.
func HomeFlag(cmd *cobra.Command) *Home {
	home := &Home{cmd: cmd}
	cmd.PersistentFlags().StringVar(&home.flag, "home", "", "the agent's `folder` (default $PILLAR_HOME, or else ~/.pillar)")
	return home
}

// Dir returns the chosen folder.
func (h *Home) Dir() (string, error) {
	// An unset shell variable must not make a script act as the default identity.
	if h.flag == "" && h.cmd.PersistentFlags().Changed("home") {
		return "", errors.New("--home is empty; name a folder, or leave the flag out")
	}
	if dir := cmp.Or(h.flag, os.Getenv("PILLAR_HOME")); dir != "" {
		return dir, nil
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("give --home or set PILLAR_HOME: %w", err)
	}
	return filepath.Join(user, ".pillar"), nil
}
